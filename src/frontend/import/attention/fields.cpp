#include "frontend/import/attention/fields.h"

#include <cfloat>
#include <cmath>

#include "frontend/import/field_reader.h"

namespace lanewise {
namespace {

Status readExtents(FieldReader& reader, AttentionFields& fields) {
  fields.batch = LW_TRY(reader.extent("batch", 1, true));
  fields.heads = LW_TRY(reader.extent("heads", 1));
  fields.kvHeads = LW_TRY(reader.extent("kv_heads", fields.heads));
  fields.queries = LW_TRY(reader.extent("queries", std::nullopt, true));
  fields.size = LW_TRY(reader.extent("size", std::nullopt));
  fields.valueSize = LW_TRY(reader.extent("value_size", fields.size));
  if (fields.heads % fields.kvHeads != 0) {
    return badInput("heads must be a multiple of kv_heads, but they are {} and {}", fields.heads,
                    fields.kvHeads);
  }
  if (!fields.isPaged) {
    fields.keys = LW_TRY(reader.extent("keys", fields.queries, true));
    return {};
  }
  fields.pages = LW_TRY(reader.extent("pages", std::nullopt));
  fields.pageSize = LW_TRY(reader.extent("page_size", 16));
  fields.tableWidth = LW_TRY(reader.extent("table_width", std::nullopt, true));
  fields.block = LW_TRY(reader.extent("block", 1));
  return {};
}

Status readScores(FieldReader& reader, AttentionFields& fields) {
  fields.scale =
      LW_TRY(reader.real("scale")).value_or(1 / std::sqrt(static_cast<double>(fields.size)));
  fields.causal = LW_TRY(reader.flag("causal"));
  if (const int64_t window = LW_TRY(reader.extent("window", 0)); window > 0) fields.window = window;
  fields.softcap = LW_TRY(reader.real("softcap"));
  if (fields.softcap && !(*fields.softcap >= FLT_MIN))
    return badInput("softcap must be above 0, not {}", *fields.softcap);
  fields.sinks = LW_TRY(reader.type("sinks", 16, "f32"));
  fields.lse = LW_TRY(reader.flag("lse"));
  if (fields.isPaged) return {};
  fields.mask = LW_TRY(reader.type("mask", 1, "i1"));
  fields.maskAxes = LW_TRY(reader.some("mask_axes", "bhqk", "bhqk"));
  fields.lengthFirst = LW_TRY(reader.some("length_first", "qkv", ""));
  return {};
}

}  // namespace

Result<AttentionFields> parseAttentionFields(std::string_view problem) {
  FieldReader reader = LW_TRY(FieldReader::of(problem));
  AttentionFields fields{.isPaged = reader.kind() == "paged_attention"};
  LW_TRY(readExtents(reader, fields));
  LW_TRY(readScores(reader, fields));
  fields.type = LW_TRY(reader.type("type", 16)).value_or(ElementType::F16);
  fields.cache = LW_TRY(reader.type("cache", 8)).value_or(fields.type);
  fields.result = LW_TRY(reader.type("result", 16)).value_or(fields.type);
  LW_TRY(reader.finish());
  return fields;
}

}  // namespace lanewise

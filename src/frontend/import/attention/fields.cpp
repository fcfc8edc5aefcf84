#include "frontend/import/attention/fields.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include <cfloat>
#include <cmath>
#include <map>

#include "bundle/packed_layout.h"
#include "frontend/limits.h"

namespace lanewise {
namespace {

/// Each field is taken out as it is read, so those that are left are unknown.
class FieldReader {
 public:
  Status add(llvm::StringRef word) {
    const auto [name, value] = word.split('=');
    if (given_.emplace(name.trim().str(), value.trim().str()).second) return {};
    return badInput("attention is given {} twice", name.trim().str());
  }

  std::optional<std::string> text(const std::string& name) {
    known_.push_back(name);
    auto entry = given_.extract(name);
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  }

  Result<bool> flag(const std::string& name) {
    const std::optional<std::string> value = text(name);
    if (value && !value->empty())
      return badInput("{} takes no value, but is given '{}'", name, *value);
    return value.has_value();
  }

  /// With no `otherwise`, it must be given. One that may be dynamic may be 0 too.
  Result<int64_t> extent(const std::string& name, std::optional<int64_t> otherwise,
                         bool mayBeDynamic = false) {
    const std::optional<std::string> value = text(name);
    if (!value && otherwise) return *otherwise;
    if (!value) {
      return badInput("attention needs {}", name)
          .note("try attention:heads=8,queries=512,size=128,causal");
    }
    if (mayBeDynamic && *value == "?") return kDynamicExtent;
    const int64_t least = mayBeDynamic ? 0 : 1;
    int64_t number = 0;
    if (llvm::StringRef(*value).getAsInteger(10, number) || number < least ||
        number > kMaxAxisExtent) {
      return badInput("{} must be a whole number from {} to {}{}, not '{}'", name, least,
                      kMaxAxisExtent, mayBeDynamic ? ", or ?" : "", *value);
    }
    return number;
  }

  Result<std::optional<double>> real(const std::string& name) {
    const std::optional<std::string> value = text(name);
    double number = 0;
    if (value && (llvm::StringRef(*value).getAsDouble(number) || !(std::abs(number) <= FLT_MAX)))
      return badInput("{} must be a finite number, not '{}'", name, *value);
    return value ? std::optional(number) : std::nullopt;
  }

  /// A float of `leastBits` to 32 bits, or an i1 if `leastBits` is 1. With no value, it is `bare`.
  Result<std::optional<ElementType>> type(const std::string& name, int leastBits,
                                          std::string_view bare = "") {
    const std::optional<std::string> value = text(name);
    if (!value) return std::nullopt;
    const ElementType type = LW_TRY(parseElementType(value->empty() ? bare : *value));
    if ((isFloat(type) && bitsOf(type) >= leastBits && bitsOf(type) <= 32) ||
        (type == ElementType::I1 && leastBits == 1))
      return type;
    return badInput("{} must be f16, bf16{} or f32, not {}", name,
                    leastBits == 1   ? ", i1"
                    : leastBits == 8 ? ", an 8-bit float"
                                     : "",
                    nameOf(type));
  }

  /// Some of `letters`, in their order.
  Result<std::string> some(const std::string& name, std::string_view letters,
                           std::string otherwise) {
    const std::string value = text(name).value_or(std::move(otherwise));
    std::string ordered(letters);
    std::erase_if(ordered, [&](char letter) { return value.find(letter) == std::string::npos; });
    if (ordered == value) return value;
    return badInput("{} takes some of the letters {}, in that order, not '{}'", name, letters,
                    value);
  }

  [[nodiscard]] Status finish() const {
    if (given_.empty()) return {};
    return badInput("attention has no field '{}'", given_.begin()->first)
        .note("the fields are {}", fmt::join(known_, ", "));
  }

 private:
  std::map<std::string, std::string> given_;
  std::vector<std::string> known_;
};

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
  const auto [kind, list] = llvm::StringRef(problem).split(':');
  FieldReader reader;
  for (const llvm::StringRef word : llvm::split(list, ',')) {
    if (!word.trim().empty()) LW_TRY(reader.add(word));
  }
  AttentionFields fields{.isPaged = kind.trim() == "paged_attention"};
  LW_TRY(readExtents(reader, fields));
  LW_TRY(readScores(reader, fields));
  fields.type = LW_TRY(reader.type("type", 16)).value_or(ElementType::F16);
  fields.cache = LW_TRY(reader.type("cache", 8)).value_or(fields.type);
  fields.result = LW_TRY(reader.type("result", 16)).value_or(fields.type);
  LW_TRY(reader.finish());
  return fields;
}

}  // namespace lanewise

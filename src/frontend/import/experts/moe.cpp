// A mixture of experts, in which each token t has chosen `top` experts j:
//
//   route the pairs (t, j) into blocks of one expert
//   gate and up: one product, whose lhs gathers the tokens' rows; then the activation
//   down: a second product
//   add up each token's rows, times their weights, in the order of j
#include <cmath>

#include "frontend/import/experts/routing.h"
#include "frontend/import/experts/shorthand.h"
#include "frontend/import/field_reader.h"
#include "frontend/import/product_text.h"
#include "frontend/limits.h"

namespace lanewise {
namespace {

using enum ElementType;

/// Up to so many pairs are routed by comparing each with every other.
constexpr int64_t kMostCompared = 4096;
/// What is taken for a dynamic number of tokens, unless `expect` is given.
constexpr int64_t kUsualTokens = 1024;

struct MoeFields {
  int64_t tokens = 0, experts = 1, top = 1, hidden = 1, width = 1;
  int64_t block = 1, chunk = 0;
  ElementType type = F16, result = F16, ids = I32, factors = F32;
  std::optional<Quantisation> ofGateUp, ofDown;
};

Status chooseRouting(FieldReader& reader, MoeFields& fields) {
  const bool isDynamic = fields.tokens == kDynamicExtent;
  const int64_t tokens = LW_TRY(reader.extent("expect", isDynamic ? kUsualTokens : fields.tokens));
  const int64_t pairs = std::max(tokens, fields.tokens) * fields.top;
  if (pairs > kMaxAxisExtent / 2 || fields.experts > 1 << 16)
    return badInput("a moe has at most {} experts, and {} tokens times top", 1 << 16,
                    kMaxAxisExtent / 2);
  // So few pairs seldom share an expert, and sorting them would take longer than it saves.
  const bool areFew = tokens <= 1 || 8 * pairs <= fields.experts;
  fields.block =
      LW_TRY(reader.extent("block", areFew ? 1 : usualBlock(double(pairs) / fields.experts)));
  const auto root = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(pairs))));
  fields.chunk = LW_TRY(reader.extent("chunk", pairs <= kMostCompared ? 0 : root));
  if (std::max(fields.block, fields.chunk) <= 1 << 14) return {};
  return badInput("block and chunk must be at most {}", 1 << 14);
}

Result<MoeFields> parse(std::string_view problem, const std::string& format) {
  FieldReader reader = LW_TRY(FieldReader::of(problem));
  const size_t slash = format.find('/');
  MoeFields fields{.ofGateUp = LW_TRY(parseExpertFormat(format.substr(0, slash)))};
  fields.ofDown = slash == std::string::npos ? fields.ofGateUp
                                             : LW_TRY(parseExpertFormat(format.substr(slash + 1)));
  fields.tokens = LW_TRY(reader.extent("tokens", std::nullopt, true));
  fields.experts = LW_TRY(reader.extent("experts", std::nullopt));
  fields.top = LW_TRY(reader.extent("top", std::nullopt));
  fields.hidden = LW_TRY(reader.extent("hidden", std::nullopt));
  fields.width = LW_TRY(reader.extent("width", std::nullopt));
  fields.type =
      LW_TRY(reader.type("type", 16)).value_or(fields.ofGateUp ? fields.ofGateUp->usualLhs : F16);
  fields.result = LW_TRY(reader.type("result", 16)).value_or(fields.type);
  fields.factors = LW_TRY(reader.type("expert_weights", 16)).value_or(F32);
  fields.ids = LW_TRY(parseElementType(reader.text("expert_ids").value_or("i32")));
  if (fields.ids != I32 && fields.ids != I64)
    return badInput("expert_ids must be i32 or i64, not {}", nameOf(fields.ids));
  LW_TRY(chooseRouting(reader, fields));
  LW_TRY(reader.finish());
  return fields;
}

/// Gives p, the pairs, and b their extents. Each expert wastes less than one block.
void countBlocks(TextFunction& function, const MoeFields& fields) {
  if (fields.tokens == kDynamicExtent) {
    function.derive('p', fmt::format("t * {}", fields.top), "t");
    function.derive(
        'b',
        fields.block == 1 ? "p" : fmt::format("p floordiv {} + {}", fields.block, fields.experts),
        "p");
    return;
  }
  const int64_t pairs = fields.tokens * fields.top;
  function.setExtent('p', pairs);
  function.setExtent('b',
                     std::min(pairs, (pairs + fields.experts * (fields.block - 1)) / fields.block));
}

/// Written out, the sum is elementwise, and so reads whole vectors of each row.
TextTensor weightedSum(TextFunction& function, const MoeFields& fields, const TextTensor& outputs,
                       const TextTensor& slots, const TextTensor& factors) {
  constexpr int64_t kMostWrittenOut = 16;
  const auto term = [&](TextBody& at, const std::string& choice) {
    const std::string pair = fmt::format("t * {} + {}", fields.top, choice);
    const TextScalar slot = at.read(slots, pair);
    const TextScalar output =
        takeSlot(function, outputs, fields.block == 1 ? at.index(pair) : slot).to(F32);
    const TextScalar weighted = output * at.read(factors, "t, " + choice).to(F32);
    return slot.is("sge", 0).select(weighted, weighted.like(0));
  };
  if (fields.top > kMostWrittenOut) {
    const TextTensor sums =
        function.sum("sums", "tn", 'j', [&](TextBody& at) { return term(at, "j"); });
    return function.each("result", "tn",
                         [&](TextBody& at) { return at.read(sums).to(fields.result); });
  }
  return function.each("result", "tn", [&](TextBody& at) {
    TextScalar sum = term(at, "0");
    for (int64_t choice = 1; choice < fields.top; ++choice)
      sum = sum + term(at, std::to_string(choice));
    return sum.to(fields.result);
  });
}

}  // namespace

Result<std::string> moeToMlir(std::string_view problem, const std::string& weights,
                              const std::string& activation) {
  const MoeFields fields = LW_TRY(parse(problem, weights));
  TextFunction function({{'t', fields.tokens},
                         {'j', fields.top},
                         {'e', fields.experts},
                         {'m', fields.block},
                         {'n', 2 * fields.width},
                         {'k', fields.hidden},
                         {'w', fields.width}});
  const TextTensor x = function.argument("x", "tk", fields.type);
  const TextTensor ids = function.argument("expert_ids", "tj", fields.ids,
                                           fmt::format("lanewise.below = {}", fields.experts));
  const TextTensor factors = function.argument("expert_weights", "tj", fields.factors);
  countBlocks(function, fields);

  const TextTensor experts = function.each("expert_of_pair", "p", [&](TextBody& at) {
    const TextScalar pair = at.index("p"), token = quotient(pair, fields.top);
    const TextScalar id =
        function.lookUp(ids, {token, pair - token * static_cast<double>(fields.top)});
    return id.apply("arith.minui", id.like(static_cast<double>(fields.experts))).to(I32);
  });
  const Routing routing = route(function, experts, fields.chunk);
  const TextTensor rows = function.each("rows", "bmk", [&](TextBody& at) {
    return function.lookUp(x, {quotient(at.read(routing.pairs), fields.top), at.index("k")});
  });
  const TextTensor both = LW_TRY(multiplyBlocks(
      function, rows, {"gate_up", fields.type, fields.ofGateUp}, routing.blocks, F32));
  TextBody at("bmw");
  const auto column = [&](int64_t first) {
    return function.lookUp(both,
                           {at.index("b"), at.index("m"), at.index(fmt::format("w + {}", first))});
  };
  const TextScalar gate = LW_TRY(activate(column(0), activation.empty() ? "silu" : activation));
  const TextScalar up = column(fields.width);
  const TextTensor inner = function.map("activated", (gate * up).to(fields.type));

  function.setExtent('n', fields.hidden);
  function.setExtent('k', fields.width);
  const TextTensor outputs = LW_TRY(multiplyBlocks(
      function, inner, {"down", fields.type, fields.ofDown}, routing.blocks, fields.type));
  for (const TextTensor& late : {ids, factors}) function.putLast(late);
  return function.finish("moe", weightedSum(function, fields, outputs, routing.slots, factors));
}

}  // namespace lanewise

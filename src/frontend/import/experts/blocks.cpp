#include "frontend/import/experts/blocks.h"

#include <cmath>

#include "frontend/import/quantised/linear.h"
#include "frontend/import/quantised/stored_matrix.h"

namespace lanewise {

using enum ElementType;

Result<std::optional<Quantisation>> parseExpertFormat(const std::string& format) {
  if (format.empty()) return std::nullopt;
  const Quantisation parsed = LW_TRY(parseQuantisation(format, QuantisedRole::Weights));
  if (parsed.order == GroupOrder::Plain) return parsed;
  return badInput("experts cannot be in act-order, as each would need the activations in its own");
}

// Half of each expert's last block is wasted, but each block costs as much as some 20 rows more, to
// load the weights. That makes the square root of 40 times the rows best. While reading the weights
// takes most of the time, an expert should have just one block.
int64_t usualBlock(double rows) {
  constexpr double kMostInOne = 96;
  const double wanted = std::max(0.9 * std::sqrt(40 * rows), std::min(1.5 * rows + 4, kMostInOne));
  for (const int64_t block : {16, 32, 64, 96, 128, 192}) {
    if (static_cast<double>(block) >= (rows <= 8 ? 0 : wanted)) return block;
  }
  return 256;
}

Result<TextTensor> multiplyBlocks(TextFunction& function, const TextTensor& lhs,
                                  const ExpertWeights& weights, const Blocks& blocks,
                                  ElementType result) {
  std::optional<StoredMatrix> stored;
  TextTensor rhs;
  if (weights.quantisation) {
    LW_TRY(
        checkWeightExtents(function.extentOf('n'), function.extentOf('k'), *weights.quantisation));
    function.stackArguments({{weights.name + "_", 'e', blocks.expert}});
    stored.emplace(function, *weights.quantisation, 'n').declare();
    rhs = function.each(weights.name + "_values", "bnk",
                        [&](TextBody& at) { return stored->value(at, weights.type); });
  } else {
    function.stackArguments({{"", 'e', blocks.expert}});
    rhs = function.argument(weights.name, weights.isKByN ? "kn" : "nk", weights.type);
  }
  function.stackArguments(std::nullopt);
  const TextTensor sums = function.sum(weights.name + "_sums", "bmn", 'k', [&](TextBody& at) {
    const TextScalar left = at.read(lhs, "b, m, k").to(F32);
    return left * at.read(rhs).to(F32);
  });
  return function.each(weights.name + "_product", "bmn", [&](TextBody& at) {
    const TextScalar sum = stored ? stored->scaleSum(at.read(sums)) : at.read(sums);
    return at.read(blocks.isUsed).select(sum, sum.like(0)).to(result);
  });
}

TextScalar takeSlot(TextFunction& function, const TextTensor& product, const TextScalar& slot) {
  const int64_t height = function.extentOf('m');
  const TextScalar real = greater(slot, slot.like(0)), block = quotient(real, height);
  const TextScalar row = real - block * static_cast<double>(height);
  return function.lookUp(product, {function.within(block, 'b'), row, slot.body->index("n")});
}

}  // namespace lanewise

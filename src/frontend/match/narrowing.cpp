#include "frontend/match/narrowing.h"

#include "frontend/import/microscaling.h"
#include "kernels/whole_numbers.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// How far back through the ops each question looks.
constexpr int kLookBack = 8;

int widthOf(Value value) { return value.getType().getIntOrFloatBitWidth(); }

/// The same number with the extensions left out, also those under a choice of two values.
Value withoutExtensions(KernelBuilder& kernel, Value value, int lookBack = kLookBack) {
  while (auto extension = value.getDefiningOp<ExtFOp>()) {
    if (isExponentOnly(extension.getIn().getType())) break;
    value = extension.getIn();
  }
  auto select = value.getDefiningOp<SelectOp>();
  if (!select || lookBack == 0) return value;
  Value sides[] = {withoutExtensions(kernel, select.getTrueValue(), lookBack - 1),
                   withoutExtensions(kernel, select.getFalseValue(), lookBack - 1)};
  // Rounding a constant folds only if it is exact.
  for (const int i : {0, 1}) {
    if (!matchPattern(sides[i], m_Constant()) || widthOf(sides[i]) <= widthOf(sides[1 - i]))
      continue;
    const Value rounded = kernel.convert(sides[i], sides[1 - i].getType());
    if (matchPattern(rounded, m_Constant())) sides[i] = rounded;
  }
  if (sides[0].getType() != sides[1].getType() || sides[0].getType() == value.getType())
    return value;
  return SelectOp::create(kernel.ops(), select.getCondition(), sides[0], sides[1]);
}

/// Also says whether the result is an unsigned i8.
std::pair<Value, bool> narrowInteger(KernelBuilder& kernel, Value value) {
  const WholeRange range = rangeOf(value);
  const auto as = [&](int bits) {
    return kernel.convert(value, kernel.ops().getIntegerType(bits));
  };
  if (range.within(WholeRange::ofSigned(8))) return {as(8), false};
  if (range.within(WholeRange::ofUnsigned(8))) return {as(8), true};
  for (const int bits : {16, 32}) {
    if (range.within(WholeRange::ofSigned(bits))) return {as(bits), false};
  }
  return {value, false};
}

bool isSmallWholeNumber(Value value) { return std::isfinite(rangeOf(value).most); }

/// A small whole number fits either 16-bit type, as a float of 4 or 6 bits does, so it follows the
/// other side.
Value suitTo(KernelBuilder& kernel, Value value, Value other) {
  const Type type = widthOf(other) == 16 ? other.getType() : kernel.ops().getF16Type();
  if (isSubByteFloat(value.getType())) return kernel.convert(value, type);
  if (widthOf(value) <= 16 || !isSmallWholeNumber(value)) return value;
  if (widthOf(other) > 16 && !isSmallWholeNumber(other)) return value;
  Operation* op = value.getDefiningOp();
  if (isa<SIToFPOp>(op)) return SIToFPOp::create(kernel.ops(), type, op->getOperand(0));
  if (isa<UIToFPOp>(op)) return UIToFPOp::create(kernel.ops(), type, op->getOperand(0));
  return kernel.convert(value, type);
}

}  // namespace

void yieldNarrowest(KernelBuilder& kernel, Value lhs, Value rhs) {
  lw::ContractionOp contraction = kernel.contraction();
  const bool isFloat = isa<FloatType>(lhs.getType());
  Region* regions[] = {&contraction.getLhs(), &contraction.getRhs()};
  Value values[] = {lhs, rhs};
  bool isUnsigned[] = {false, false};
  for (const int side : {0, 1}) {
    kernel.enter(*regions[side]);
    Value& value = values[side];
    if (!value) {
      value = kernel.constant(kernel.ops().getOneAttr(values[0].getType()));
    } else if (isFloat) {
      value = withoutExtensions(kernel, value);
    } else {
      std::tie(value, isUnsigned[side]) = narrowInteger(kernel, value);
    }
  }
  for (const int side : {0, 1}) {
    kernel.enter(*regions[side]);
    lw::YieldOp::create(kernel.ops(),
                        isFloat ? suitTo(kernel, values[side], values[1 - side]) : values[side]);
  }
  contraction.setLhsUnsigned(isUnsigned[0]);
  contraction.setRhsUnsigned(isUnsigned[1]);
}

}  // namespace lanewise::frontend

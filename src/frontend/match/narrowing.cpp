#include "frontend/match/narrowing.h"

#include "frontend/import/microscaling.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// How far back through the ops each question looks.
constexpr int kLookBack = 8;

/// Bounds of a whole number. Doubles cannot overflow, and are exact for any that is small.
struct Range {
  double least, most;

  static Range ofSigned(int bits) { return {-std::exp2(bits - 1), std::exp2(bits - 1) - 1}; }
  static Range ofUnsigned(int bits) { return {0, std::exp2(bits) - 1}; }
  [[nodiscard]] bool within(const Range& other) const {
    return least >= other.least && most <= other.most;
  }
};

constexpr Range kAnything = {-INFINITY, INFINITY};

int widthOf(Value value) { return value.getType().getIntOrFloatBitWidth(); }

Range rangeOf(Value value, int lookBack = kLookBack);

Range rangeOfResult(Operation* op, int lookBack) {
  const auto operand = [&](int i) { return rangeOf(op->getOperand(i), lookBack); };
  const auto unsignedOperand = [&](int i) {
    const Range range = operand(i);
    return range.least >= 0 ? range : Range::ofUnsigned(widthOf(op->getOperand(i)));
  };
  if (isa<ExtSIOp, TruncIOp, SIToFPOp, ExtFOp>(op)) return operand(0);
  if (isa<ExtUIOp, UIToFPOp>(op)) return unsignedOperand(0);
  if (isa<AndIOp>(op)) return {0, std::min(unsignedOperand(0).most, unsignedOperand(1).most)};
  if (isa<ShRUIOp, ShRSIOp>(op)) {
    const Range x = isa<ShRUIOp>(op) ? unsignedOperand(0) : operand(0);
    const double scale = std::exp2(-std::clamp(operand(1).least, 0.0, 64.0));
    return {std::min(std::floor(x.least * scale), 0.0), std::max(std::floor(x.most * scale), 0.0)};
  }
  if (isa<SelectOp>(op)) {
    const Range x = operand(1), y = operand(2);
    return {std::min(x.least, y.least), std::max(x.most, y.most)};
  }
  if (!isa<AddIOp, AddFOp, SubIOp, SubFOp>(op)) return kAnything;
  const Range x = operand(0), y = operand(1);
  if (isa<AddIOp, AddFOp>(op)) return {x.least + y.least, x.most + y.most};
  return {x.least - y.most, x.most - y.least};
}

/// An integer is taken as signed. A float has a range only if it is a whole number that every
/// 16-bit float holds.
Range rangeOf(Value value, int lookBack) {
  const bool isFloat = isa<FloatType>(value.getType());
  Range range = kAnything;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant))) {
    range.least = range.most = constant.signedRoundToDouble();
  } else if (APFloat real(0.0); matchPattern(value, m_ConstantFloat(&real))) {
    if (real.isInteger()) range.least = range.most = real.convertToDouble();
  } else if (lookBack > 0 && value.getDefiningOp()) {
    range = rangeOfResult(value.getDefiningOp(), lookBack - 1);
  }
  const Range exact = isFloat ? Range{-256, 256} : Range::ofSigned(widthOf(value));
  if (isFloat && widthOf(value) < 16) return kAnything;
  // Past 2^53 the bounds themselves are rounded.
  if (range.within(exact) && range.within(Range::ofSigned(50))) return range;
  return isFloat ? kAnything : exact;
}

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
  const Range range = rangeOf(value);
  const auto as = [&](int bits) {
    return kernel.convert(value, kernel.ops().getIntegerType(bits));
  };
  if (range.within(Range::ofSigned(8))) return {as(8), false};
  if (range.within(Range::ofUnsigned(8))) return {as(8), true};
  for (const int bits : {16, 32}) {
    if (range.within(Range::ofSigned(bits))) return {as(bits), false};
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

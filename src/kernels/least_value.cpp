#include "kernels/least_value.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include "dialect/rows.h"

namespace lanewise {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// How far back through the ops it looks.
constexpr int kLookBack = 10;

std::optional<double> constantOf(Value value) {
  if (APInt whole; matchPattern(value, m_ConstantInt(&whole))) return whole.signedRoundToDouble();
  APFloat real(0.0);
  return matchPattern(value, m_ConstantFloat(&real)) ? std::optional(real.convertToDouble())
                                                     : std::nullopt;
}

double roundedDown(double value, Type type) {
  APFloat number(value);
  bool inexact = false;
  number.convert(cast<FloatType>(type).getFloatSemantics(), APFloat::rmTowardNegative, &inexact);
  return number.convertToDouble();
}

double leastOf(Value value, int lookBack) {
  if (const std::optional<double> constant = constantOf(value)) return *constant;
  Operation* op = value.getDefiningOp();
  if (!op || lookBack == 0 || value.getType().getIntOrFloatBitWidth() < 16) return -INFINITY;
  const auto least = [&](int operand) { return leastOf(op->getOperand(operand), lookBack - 1); };
  if (isa<math::AbsFOp, math::ExpOp, math::Exp2Op>(op)) return 0;
  if (isa<math::FPowIOp, math::PowFOp>(op) && constantOf(op->getOperand(1)) == 2) return 0;
  if (isa<MulFOp>(op) && op->getOperand(0) == op->getOperand(1)) return 0;
  if (isa<lw::FoldOp, lw::FoldSegmentOp>(op)) return least(0) >= 0 ? 0 : -INFINITY;
  double exact = -INFINITY;
  if (isa<ExtFOp, TruncFOp>(op)) exact = least(0);
  if (isa<AddFOp>(op)) exact = least(0) + least(1);
  if (isa<MulFOp, DivFOp>(op)) {
    const double x = least(0), y = least(1);
    const double divisor = constantOf(op->getOperand(1)).value_or(INFINITY);
    if (x >= 0 && y > 0) exact = isa<MulFOp>(op) ? x * y : x / divisor;
  }
  if (isa<MaximumFOp>(op)) exact = std::max(least(0), least(1));
  if (isa<math::SqrtOp>(op)) exact = std::sqrt(std::max(least(0), 0.0));
  return roundedDown(exact, value.getType());
}

}  // namespace

double leastOf(Value value) { return leastOf(value, kLookBack); }

}  // namespace lanewise

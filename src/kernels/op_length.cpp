#include "kernels/op_length.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include "dialect/dialect.h"

namespace lanewise {

namespace arith = mlir::arith;

double lengthOf(mlir::Operation* op) {
  constexpr double kHardwareFunction = 5, kFunction = 14, kErf = 22, kRoundingToBf16 = 5;
  if (isa<arith::ConstantOp, lw::ReadOp, lw::ViewOp, lw::WriteOp, lw::YieldOp>(op)) return 0;
  auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
  if (fast && fast.getFastMathFlagsAttr() &&
      bitEnumContainsAll(fast.getFastMathFlagsAttr().getValue(), arith::FastMathFlags::afn))
    return kHardwareFunction;
  const bool isLong = isa<arith::DivFOp, lw::LookupOp>(op) ||
                      (isa<mlir::math::MathDialect>(op->getDialect()) &&
                       !isa<mlir::math::AbsFOp, mlir::math::FmaOp, mlir::math::FPowIOp>(op));
  const bool isWide =
      op->getNumResults() > 0 && op->getResult(0).getType().getIntOrFloatBitWidth() > 32;
  const double length = isa<mlir::math::ErfOp>(op) ? kErf : isLong ? kFunction : 1;
  if (op->getNumResults() > 0 && op->getResult(0).getType().isBF16())
    return length + kRoundingToBf16;
  return length * (isWide ? 2 : 1);
}

}  // namespace lanewise

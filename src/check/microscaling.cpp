#include "check/microscaling.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include "check/bounds.h"

namespace lanewise::check {
namespace {

using namespace mlir;

Value convert(Builder& b, Value x, Type type) {
  if (x.getType() == type) return x;
  if (isa<Float8E8M0FNUType>(type)) {
    const Value size = math::AbsFOp::create(b, convert(b, x, b.getF32Type()));
    const Value bits = arith::BitcastOp::create(b, b.getI32Type(), size);
    const Value exponent = arith::ShRUIOp::create(b, bits, constant(b, b.getI32Type(), 23));
    return arith::BitcastOp::create(b, type, arith::TruncIOp::create(b, b.getI8Type(), exponent));
  }
  if (x.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, type, x);
  return arith::TruncFOp::create(b, type, x);
}

}  // namespace

void expandMicroscaling(func::FuncOp function) {
  function.walk([](Operation* op) {
    const bool scales = isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op);
    if (!scales && !isa<arith::ExtFOp, arith::TruncFOp>(op)) return;
    const Type type = op->getResult(0).getType();
    if (!scales && !isa<Float8E8M0FNUType>(type)) return;

    Builder b(op->getLoc(), op);
    Value x = op->getOperand(0);
    if (scales) {
      const Type wide = type.isF64() || x.getType().isF64() ? b.getF64Type() : b.getF32Type();
      const Value value = convert(b, x, wide), scale = convert(b, op->getOperand(1), wide);
      x = isa<arith::ScalingExtFOp>(op) ? Value(arith::MulFOp::create(b, value, scale))
                                        : arith::DivFOp::create(b, value, scale);
    }
    op->getResult(0).replaceAllUsesWith(convert(b, x, type));
    op->erase();
  });
}

}  // namespace lanewise::check

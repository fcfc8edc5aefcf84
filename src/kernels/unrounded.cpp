#include "kernels/unrounded.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/IRMapping.h>

#include "dialect/rows.h"

namespace lanewise {
namespace {

using namespace mlir;

bool isWidenable(Value value) {
  return value.getType().isF16() || value.getType().isBF16() || value.getType().isF32();
}

Value widen(ImplicitLocOpBuilder& builder, Value value, IRMapping& known) {
  if (const Value found = known.lookupOrNull(value)) return found;
  const Type f32 = builder.getF32Type();
  Operation* op = value.getDefiningOp();
  Value wide = value;
  // To round a fold is part of the source's reduction, and none of the arithmetic after it.
  if (isa_and_present<arith::ExtFOp, arith::TruncFOp>(op) && isWidenable(value) &&
      isWidenable(op->getOperand(0)) && !op->getOperand(0).getDefiningOp<lw::FoldOp>()) {
    wide = widen(builder, op->getOperand(0), known);
  } else if (isWidenable(value) &&
             isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
                             arith::NegFOp, arith::SelectOp>(op)) {
    for (const Value operand : op->getOperands()) {
      if (isWidenable(operand)) widen(builder, operand, known);
    }
    wide = builder.clone(*op, known)->getResult(0);
    wide.setType(f32);
  } else if (value.getType().getIntOrFloatBitWidth() < 32) {
    wide = builder.createOrFold<arith::ExtFOp>(f32, value);
  }
  known.map(value, wide);
  return wide;
}

}  // namespace

Value unrounded(ImplicitLocOpBuilder& builder, Value value) {
  IRMapping known;
  return widen(builder, value, known);
}

}  // namespace lanewise

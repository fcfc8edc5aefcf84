#include "frontend/import/microscaling.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "dialect/build/number.h"
#include "frontend/import/function.h"
#include "frontend/refusal.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using namespace mlir::arith;

constexpr int kFractionBitsOfF32 = 23, kExponentOfOne = 127;

bool isMicroscaling(Type type) {
  type = getElementTypeOrSelf(type);
  return isSubByteFloat(type) || isExponentOnly(type);
}

Status checkRounding(Operation* op, Type result) {
  auto rounds = dyn_cast<ArithRoundingModeInterface>(op);
  const RoundingModeAttr given = rounds ? rounds.getRoundingModeAttr() : nullptr;
  const bool cuts = isExponentOnly(result);
  if (!given ||
      given.getValue() == (cuts ? RoundingMode::toward_zero : RoundingMode::to_nearest_even))
    return {};
  return refuse(op, "can only round {}", cuts ? "towards zero" : "to nearest even");
}

/// The sign and the fraction are dropped, as in upstream's lowering.
Number exponentOf(const Number& x, Type type) {
  ImplicitLocOpBuilder& builder = x.builder();
  const Number bits = x.toFloat(builder.getF32Type()).bits();
  return (bits >> kFractionBitsOfF32).cast<TruncIOp>(builder.getI8Type()).cast<BitcastOp>(type);
}

/// Exact. The byte of NaN, 255, wraps round to itself.
Number reciprocalOf(const Number& scale) {
  const Number byte = scale.bits();
  return (byte.like(2 * kExponentOfOne - 256) - byte).cast<BitcastOp>(scale.type());
}

}  // namespace

bool isSubByteFloat(Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 8; }
bool isExponentOnly(Type type) { return isa<Float8E8M0FNUType>(type); }

Status checkMicroscaling(Operation* op) {
  if (!isArithmetic(op)) return {};
  const Type result = getElementTypeOrSelf(op->getResult(0));
  LW_TRY(checkRounding(op, result));
  const bool scales = isa<ScalingExtFOp, ScalingTruncFOp>(op);
  if (scales && !isExponentOnly(getElementTypeOrSelf(op->getOperand(1)))) {
    return refuse(op, "needs a scale of f8E8M0FNU")
        .note("convert the scale first if only its exponent counts, or else use 'arith.mulf'");
  }
  if (scales || isa<ExtFOp, TruncFOp, BitcastOp, SelectOp, tensor::BitcastOp>(op)) return {};
  for (const Type type : {op->getOperand(0).getType(), result}) {
    if (!isMicroscaling(type)) continue;
    return refuse(op, "cannot compute in {}", textOf(getElementTypeOrSelf(type)))
        .note("compute in f32, and convert with 'arith.extf' and 'arith.truncf'");
  }
  return {};
}

Value expandMicroscaling(ImplicitLocOpBuilder& builder, Operation* op, ValueRange operands) {
  if (!isa<ExtFOp, TruncFOp, ScalingExtFOp, ScalingTruncFOp>(op)) return {};
  Number x(builder, operands[0]);
  const Type type = getElementTypeOrSelf(op->getResult(0));
  const Type wide = type.isF64() || x.type().isF64() ? builder.getF64Type() : builder.getF32Type();
  if (operands.size() == 2) {
    const Number scale(builder, operands[1]);
    x = x.toFloat(wide) * (isa<ScalingExtFOp>(op) ? scale : reciprocalOf(scale)).toFloat(wide);
  } else if ((isMicroscaling(x.type()) && type.getIntOrFloatBitWidth() <= 8) ||
             (isExponentOnly(x.type()) && type.isF16())) {
    x = x.toFloat(wide);
  } else if (!isExponentOnly(type)) {
    return {};
  }
  return (isExponentOnly(type) ? exponentOf(x, type) : x.toFloat(type)).value();
}

}  // namespace lanewise::frontend

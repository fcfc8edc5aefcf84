#include "backend/scalar/fp8.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <cmath>

namespace lanewise::scalar {
namespace {

using namespace mlir::arith;
using llvm::APFloat;

struct Format {
  explicit Format(mlir::Type type) {
    const llvm::fltSemantics& semantics = mlir::cast<mlir::FloatType>(type).getFloatSemantics();
    width = static_cast<int>(APFloat::getSizeInBits(semantics));
    fractionBits = APFloat::semanticsPrecision(semantics) - 1;
    bias = 1 - APFloat::semanticsMinExponent(semantics);
    largestCode = APFloat::getLargest(semantics).bitcastToAPInt().getZExtValue();
    hasInfinity = APFloat::semanticsHasInf(semantics);
    hasNan = APFloat::semanticsHasNaN(semantics);
    hasNegativeZero = !APFloat::getZero(semantics, /*Negative=*/true).bitcastToAPInt().isZero();
  }

  [[nodiscard]] int signBit() const { return 1 << (width - 1); }

  int width, fractionBits, bias;
  int64_t largestCode;
  bool hasInfinity, hasNan;
  bool hasNegativeZero;  ///< Where there is none, its code is the only NaN.
};

/// The intrinsic of v_cvt_f32_fp8 or v_cvt_f32_bf8, where it reads this format.
const char* extensionIntrinsic(const Format& format, Fp8Encoding native) {
  if (format.width < 8 || native != (format.hasNegativeZero ? Fp8Encoding::Ocp : Fp8Encoding::Fnuz))
    return nullptr;
  return format.fractionBits == 3 ? "llvm.amdgcn.cvt.f32.fp8" : "llvm.amdgcn.cvt.f32.bf8";
}

Number call(const char* intrinsic, llvm::ArrayRef<Number> numbers, mlir::Type result) {
  mlir::ImplicitLocOpBuilder& builder = numbers[0].builder();
  const auto operands = llvm::map_to_vector(numbers, std::mem_fn(&Number::value));
  auto module = builder.getInsertionBlock()->getParentOp()->getParentOfType<mlir::ModuleOp>();
  auto callee = module.lookupSymbol<mlir::func::FuncOp>(intrinsic);
  if (!callee) {
    const mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(module.getBody());
    callee = mlir::func::FuncOp::create(
        builder, intrinsic, builder.getFunctionType(mlir::ValueRange(operands).getTypes(), result));
    callee.setPrivate();
  }
  return {builder, mlir::func::CallOp::create(builder, callee, operands).getResult(0)};
}

Number callExtension(const char* intrinsic, const Number& x) {
  const Number word = x.bits().cast<ExtUIOp>(x.builder().getI32Type());
  return call(intrinsic, {word, word.like(0)}, x.builder().getF32Type());
}

/// An f32 as an E4M3, by v_cvt_pk_fp8_f32. What that gives on overflow depends on a mode, and so is
/// not used. Half a number has the bits in FNUZ that the number has in OCP, unless it is -0.
Number roundInHardware(const Number& x, const Format& format, Fp8Encoding native) {
  const bool halves = format.hasNegativeZero && native == Fp8Encoding::Fnuz;
  const Number given = halves ? x * 0.5 : x, bits = x.bits();
  const Number lowHalf(x.builder(), ConstantIntOp::create(x.builder(), 0, 1));
  Number code = call("llvm.amdgcn.cvt.pk.fp8.f32", {given, given, bits, lowHalf}, bits.type());
  if (halves) code = code | ((bits >> 24) & 0x80);
  // The largest number is 448 or 240, and halfway to the next is a tie.
  const double overflow = format.hasNegativeZero ? std::nextafter(464.0F, 512.0F) : 248;
  return code.like(format.largestCode + 1).unless(x.abs() < overflow, code);
}

/// The byte is an f32's exponent field, but for 0, which is the denormal 2^-127, and 255.
Number extendScale(const Number& x) {
  mlir::ImplicitLocOpBuilder& builder = x.builder();
  const Number byte = x.bits().cast<ExtUIOp>(builder.getI32Type());
  const Number bits = (byte << 23).apply<MaxUIOp>(1 << 22);
  return bits.cast<BitcastOp>(builder.getF32Type()).unless(byte.equals(255), NAN);
}

}  // namespace

bool isFp8(mlir::Type type) {
  return mlir::isa<mlir::FloatType>(type) && type.getIntOrFloatBitWidth() <= 8;
}

Number extendFp8(const Number& x, mlir::Type to, const Architecture& architecture) {
  mlir::ImplicitLocOpBuilder& builder = x.builder();
  if (mlir::isa<mlir::Float8E8M0FNUType>(x.type())) return extendScale(x).toFloat(to);
  const Format format(x.type());
  const bool isTopOfF16 = format.hasInfinity;
  const char* intrinsic = extensionIntrinsic(format, architecture.fp8Conversions);
  if (intrinsic && !(isTopOfF16 && to.isF16())) return callExtension(intrinsic, x).toFloat(to);

  // Put the fields in those of a wider float, then correct the bias by multiplying, which gets
  // denormals right too. E5M2FNUZ's largest exponent would be infinity in an f16.
  const mlir::Type carrier = format.bias > 15 ? builder.getF32Type() : builder.getF16Type();
  const Format wide(carrier);
  const int width = carrier.getIntOrFloatBitWidth();
  const Number code = x.bits().cast<ExtUIOp>(builder.getIntegerType(width));
  Number value = (code << (width - format.width)).cast<BitcastOp>(carrier);
  if (!isTopOfF16) {
    const Number magnitude = code & (format.signBit() - 1);
    value = (magnitude << (wide.fractionBits - format.fractionBits))
                .cast<BitcastOp>(carrier)
                .withSignOf(value) *
            std::ldexp(1.0, wide.bias - format.bias);
    if (format.hasNan)
      value =
          value.unless(format.hasNegativeZero ? magnitude.equals(0x7f) : code.equals(0x80), NAN);
  }
  if (to.isBF16()) value = value.toFloat(builder.getF32Type());
  return value.toFloat(to);
}

Number roundToFp8(const Number& narrowOrWide, mlir::Type to, const Architecture& architecture) {
  mlir::ImplicitLocOpBuilder& builder = narrowOrWide.builder();
  const Number x =
      narrowOrWide.width() < 32 ? narrowOrWide.toFloat(builder.getF32Type()) : narrowOrWide;
  const Format format(to), wide(x.type());
  const Fp8Encoding native = architecture.fp8Conversions;
  if (format.width == 8 && format.fractionBits == 3 && x.type().isF32() &&
      (native == Fp8Encoding::Fnuz || (native == Fp8Encoding::Ocp && format.hasNegativeZero))) {
    return roundInHardware(x, format, native)
        .cast<TruncIOp>(builder.getI8Type())
        .cast<BitcastOp>(to);
  }
  const int dropped = wide.fractionBits - format.fractionBits;
  const Number magnitude = x.abs().bits();

  const Number odd = (magnitude >> dropped) & 1;
  const Number normal = ((magnitude + odd + ((int64_t{1} << (dropped - 1)) - 1)) >> dropped) -
                        ((wide.bias - format.bias) << format.fractionBits);
  // The last place of this number is worth one denormal, so adding to it does the rounding.
  const Number anchor = x.like(std::ldexp(1.0, 1 - format.bias + dropped));
  const Number denormal = (x.abs() + anchor).bits() - anchor.bits();

  // The code after the largest is infinity or NaN, whichever the type has.
  Number code = normal.unless(x.abs() < std::ldexp(1.0, 1 - format.bias), denormal)
                    .apply<MinUIOp>(format.largestCode + (format.hasNan ? 1 : 0));
  if (format.hasInfinity) code = code.unless(x.isNan(), 0x7e);
  Number sign = (x.bits() >> (x.width() - format.width)) & format.signBit();
  if (!format.hasNegativeZero) sign = sign.unless(code.equals(0), 0);
  return (code | sign).cast<TruncIOp>(builder.getIntegerType(format.width)).cast<BitcastOp>(to);
}

}  // namespace lanewise::scalar

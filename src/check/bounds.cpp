#include "check/bounds.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Matchers.h>

#include <cfloat>
#include <cmath>

#include "check/host_calls.h"

// An op that is monotone in each operand takes its extremes at the corners of the operands' bounds.
// So the source's own op is run at each corner, and the rest of this file says when that is enough.
namespace lanewise::check {
namespace {

using namespace mlir;
using FloatIs = arith::CmpFPredicate;
using IntegerIs = arith::CmpIPredicate;

bool isFloat(Value value) { return isa<FloatType>(value.getType()); }
unsigned widthOf(Value value) { return value.getType().getIntOrFloatBitWidth(); }

/// Bounds of a 4- or 6-bit float that allow anything are the wrong way round instead.
bool lacksNaN(Type type) {
  auto real = dyn_cast<FloatType>(type);
  return real && !APFloat::semanticsHasNaN(real.getFloatSemantics());
}

Value truth(Builder& b, bool value) { return arith::ConstantOp::create(b, b.getBoolAttr(value)); }
Value both(Builder& b, Value x, Value y) { return b.createOrFold<arith::AndIOp>(x, y); }
Value either(Builder& b, Value x, Value y) { return b.createOrFold<arith::OrIOp>(x, y); }
Value negate(Builder& b, Value x) { return b.createOrFold<arith::XOrIOp>(x, truth(b, true)); }
Value isNaN(Builder& b, Value x) { return arith::CmpFOp::create(b, FloatIs::UNO, x, x); }

Value less(Builder& b, Value x, Value y) {
  if (isFloat(x)) return arith::CmpFOp::create(b, FloatIs::OLT, x, y);
  return arith::CmpIOp::create(b, IntegerIs::slt, x, y);
}
Value less(Builder& b, Value x, double y) { return less(b, x, constant(b, x.getType(), y)); }
Value less(Builder& b, double x, Value y) { return less(b, constant(b, y.getType(), x), y); }

Value excludes(Builder& b, Bounds x, double value) {
  return either(b, less(b, x.high, value), less(b, value, x.low));
}

/// Whether `x` lies wholly below `limit`, or wholly at and above it.
Value staysOneSideOf(Builder& b, Bounds x, double limit) {
  return either(b, less(b, x.high, limit), negate(b, less(b, x.low, limit)));
}

Value spread(Builder& b, Bounds x) {
  if (isFloat(x.low)) return arith::SubFOp::create(b, x.high, x.low);
  return arith::SubIOp::create(b, x.high, x.low);
}

/// Whether the two ends are all that `x` can be, as they usually are for a rounded integer.
Value hasNoInterior(Builder& b, Bounds x) {
  if (x.exact() || widthOf(x.low) == 1) return truth(b, true);
  if (isFloat(x.low)) return negate(b, less(b, x.low, x.high));
  return arith::CmpIOp::create(b, IntegerIs::ule, spread(b, x), constant(b, x.low.getType(), 1));
}

Value integerMagnitude(Builder& b, Bounds integer) {
  const auto size = [&](Value x) -> Value {
    return math::AbsFOp::create(b, arith::SIToFPOp::create(b, b.getF64Type(), x));
  };
  return arith::MaximumFOp::create(b, size(integer.low), size(integer.high));
}

bool isEquality(Operation* op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    return llvm::is_contained({IntegerIs::eq, IntegerIs::ne}, compare.getPredicate());
  }
  auto compare = dyn_cast<arith::CmpFOp>(op);
  return compare && llvm::is_contained({FloatIs::OEQ, FloatIs::ONE, FloatIs::UEQ, FloatIs::UNE},
                                       compare.getPredicate());
}

bool isUnsigned(Operation* op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) return compare.getPredicate() >= IntegerIs::ult;
  return isa<arith::ExtUIOp, arith::UIToFPOp, arith::MinUIOp, arith::MaxUIOp, arith::ShRUIOp>(op);
}

bool isDivision(Operation* op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::FloorDivSIOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp>(op);
}

/// Whether the op turns round where its first operand is zero, which is then a corner too.
bool turnsAtZero(Operation* op) {
  return isa<math::AbsFOp, math::AbsIOp, math::CoshOp, math::CopySignOp, math::PowFOp,
             math::FPowIOp>(op);
}

/// Whether the op gives NaN both far below and far above zero, so that NaNs at the two ends of a
/// range say nothing of its middle. Most 8-bit floats overflow to NaN.
bool isNaNOnBothSides(Operation* op) {
  return isa<math::AsinOp, math::AcosOp, math::AtanhOp>(op) ||
         (isa<arith::TruncFOp>(op) && widthOf(op->getResult(0)) <= 8);
}

Value monotoneOnIntegers(Builder& b, Operation* op, ArrayRef<Bounds> x) {
  const double limit = std::ldexp(1, static_cast<int>(widthOf(x[0].low)) - 1);
  if (isa<arith::AddIOp, arith::SubIOp>(op)) {
    return less(b, arith::AddFOp::create(b, integerMagnitude(b, x[0]), integerMagnitude(b, x[1])),
                limit);
  }
  if (isa<arith::MulIOp>(op)) {
    return less(b, arith::MulFOp::create(b, integerMagnitude(b, x[0]), integerMagnitude(b, x[1])),
                limit);
  }
  if (isa<math::AbsIOp>(op)) return less(b, integerMagnitude(b, x[0]), limit);
  if (isa<arith::TruncIOp>(op)) {
    const auto wrap = [&](Value value) -> Value {
      Value narrow = arith::TruncIOp::create(b, op->getResult(0).getType(), value);
      return arith::ExtSIOp::create(b, value.getType(), narrow);
    };
    const Bounds wrapped = {wrap(x[0].low), wrap(x[0].high)};
    Value rigid = arith::CmpIOp::create(b, IntegerIs::eq, spread(b, x[0]), spread(b, wrapped));
    return both(b, rigid, less(b, wrapped.low, wrapped.high));
  }
  // A mask may hide all the bits in which the ends differ.
  if (APInt mask; isa<arith::AndIOp>(op) && matchPattern(x[1].low, m_ConstantInt(&mask))) {
    return arith::CmpIOp::create(
        b, IntegerIs::ult, arith::XOrIOp::create(b, x[0].low, x[0].high),
        arith::ConstantOp::create(b, b.getIntegerAttr(x[0].low.getType(), mask & -mask)));
  }
  if (isUnsigned(op)) return both(b, staysOneSideOf(b, x[0], 0), staysOneSideOf(b, x.back(), 0));
  return truth(b,
               isa<arith::CmpIOp, arith::ExtSIOp, arith::SIToFPOp, arith::MinSIOp, arith::MaxSIOp,
                   arith::ShRSIOp, arith::DivSIOp, arith::FloorDivSIOp, arith::CeilDivSIOp>(op));
}

Value monotoneOnFloats(Builder& b, Operation* op, ArrayRef<Bounds> x) {
  if (isa<arith::DivFOp>(op)) return excludes(b, x[1], 0);
  if (isa<math::Atan2Op>(op)) return both(b, excludes(b, x[0], 0), excludes(b, x[1], 0));
  if (isa<math::PowFOp, math::FPowIOp>(op)) {
    return either(b, excludes(b, x[0], 0), less(b, 0, x[1].low));
  }
  if (isa<math::TanOp>(op)) {
    Value rises = less(b, math::TanOp::create(b, x[0].low), math::TanOp::create(b, x[0].high));
    return both(b, rises, less(b, spread(b, x[0]), 1));
  }
  if (isa<arith::FPToUIOp>(op)) {
    return staysOneSideOf(b, x[0], std::ldexp(1, static_cast<int>(widthOf(op->getResult(0))) - 1));
  }
  return truth(b, !isa<arith::RemFOp, math::IsNormalOp>(op));
}

/// Whether the corners bound the op on these operands.
Value cornersSuffice(Builder& b, Operation* op, ArrayRef<Bounds> x) {
  Value enumerated = truth(b, true);
  for (const Bounds& operand : x) enumerated = both(b, enumerated, hasNoInterior(b, operand));
  if (matchPattern(enumerated, m_One()) || isa<arith::SelectOp>(op)) return truth(b, true);
  if (isEquality(op)) {
    return either(b, enumerated,
                  either(b, less(b, x[0].high, x[1].low), less(b, x[1].high, x[0].low)));
  }
  return either(b, enumerated,
                isFloat(x[0].low) ? monotoneOnFloats(b, op, x) : monotoneOnIntegers(b, op, x));
}

/// Whether the source says what the result is.
Value isDefined(Builder& b, Operation* op, ArrayRef<Bounds> x) {
  Value defined = truth(b, true);
  if (isa<arith::SelectOp>(op)) return defined;
  for (const Bounds& operand : x) {
    if (operand.exact() || !isFloat(operand.low)) continue;
    defined = both(b, defined, negate(b, isUnknown(b, operand)));
  }
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op)) {
    const double range = std::ldexp(1, static_cast<int>(widthOf(op->getResult(0))));
    const double least = isa<arith::FPToSIOp>(op) ? -range / 2 : 0;
    return both(b, defined,
                both(b, less(b, least - 1, x[0].low), less(b, x[0].high, least + range)));
  }
  APInt divisor;
  if (isDivision(op) && !(matchPattern(x[1].low, m_ConstantInt(&divisor)) && divisor.sgt(0))) {
    const double least = -std::ldexp(1, static_cast<int>(widthOf(x[0].low)) - 1);
    return both(b, excludes(b, x[1], 0),
                either(b, excludes(b, x[1], -1), less(b, least, x[0].low)));
  }
  return defined;
}

/// An approximate op must give f(x(1 + d)) (1 + e) + a. These bound d, e and a.
struct Tolerance {
  double operand = 0, result = 0, absolute = 0;
};

Tolerance toleranceOf(Operation* op) {
  auto type = dyn_cast<FloatType>(op->getResult(0).getType());
  if (!type) return {};
  const double ulp = epsilonFor(type);
  Tolerance tolerance = {0, 0, leastNormalFor(type)};
  if (isa<arith::DivFOp, math::FmaOp, math::SqrtOp, math::RsqrtOp, math::Atan2Op>(op)) {
    tolerance.result = 4 * ulp;
  } else if (isa<math::PowFOp, math::FPowIOp>(op)) {
    tolerance.result = 64 * ulp;
  } else if (isa<math::MathDialect>(op->getDialect()) &&
             !isa<math::AbsFOp, math::CopySignOp, math::ClampFOp, math::CeilOp, math::FloorOp,
                  math::RoundOp, math::RoundEvenOp, math::TruncOp>(op)) {
    tolerance.operand = 4 * ulp;
    tolerance.result = 8 * ulp;
  }
  // These are commonly built from exp and log, which cancel near their zeros.
  if (isa<math::ExpM1Op, math::Log1pOp, math::SinhOp, math::AsinhOp, math::AtanhOp>(op)) {
    tolerance.absolute = 4 * ulp;
  }
  auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
  if (fast && fast.getFastMathFlagsAttr() &&
      fast.getFastMathFlagsAttr().getValue() != arith::FastMathFlags::none) {
    tolerance.result += std::ldexp(2, 1 - static_cast<int>(type.getFPMantissaWidth()));
  }
  return tolerance;
}

/// By multiplying, so that an infinity stays one.
Bounds loosen(Builder& b, Bounds x, double relative, Value absolute) {
  const auto outwards = [&](Value end, double direction) -> Value {
    Value factor = arith::SelectOp::create(b, less(b, end, 0),
                                           constant(b, end.getType(), 1 - direction * relative),
                                           constant(b, end.getType(), 1 + direction * relative));
    return arith::MulFOp::create(b, end, factor);
  };
  return {arith::SubFOp::create(b, outwards(x.low, -1), absolute),
          arith::AddFOp::create(b, outwards(x.high, 1), absolute)};
}

/// The source's op on other operands, with floats in `wide`, and none of its licences.
Value apply(Builder& b, Operation* op, ValueRange operands, Type wide) {
  if (isa<arith::ExtFOp, arith::TruncFOp>(op)) return operands[0];
  Operation* copy = b.clone(*op);
  copy->setOperands(operands);
  if (isFloat(copy->getResult(0))) copy->getResult(0).setType(wide);
  if (auto fast = dyn_cast<arith::ArithFastMathInterface>(copy)) {
    copy->setAttr(fast.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(b.getContext(), arith::FastMathFlags::none));
  }
  return copy->getResult(0);
}

Bounds atCorners(Builder& b, Operation* op, ArrayRef<Bounds> operands, Type wide) {
  SmallVector<SmallVector<Value>> corners = {{}};
  for (const auto& [number, x] : llvm::enumerate(operands)) {
    SmallVector<Value> points = {x.low};
    if (!x.exact()) points.push_back(x.high);
    if (!x.exact() && number == 0 && turnsAtZero(op)) {
      Value zero = constant(b, x.low.getType(), 0);
      points.push_back(arith::SelectOp::create(b, staysOneSideOf(b, x, 0), x.low, zero));
    }
    SmallVector<SmallVector<Value>> longer;
    for (const SmallVector<Value>& corner : corners) {
      for (Value point : points) longer.emplace_back(corner).push_back(point);
    }
    corners = std::move(longer);
  }
  return hull(b, llvm::map_to_vector(corners, [&](auto& at) { return apply(b, op, at, wide); }));
}

Value extendByte(Builder& b, Value value) {
  const llvm::fltSemantics& semantics = cast<FloatType>(value.getType()).getFloatSemantics();
  SmallVector<float> table;
  for (unsigned bits = 0; bits < 1U << widthOf(value); ++bits) {
    const APFloat number(semantics, APInt(widthOf(value), bits));
    // APFloat would convert the NaN of f8E8M0FNU, which has no fraction, to infinity.
    table.push_back(number.isNaN() ? NAN : number.convertToFloat());
  }
  auto type = RankedTensorType::get({static_cast<int64_t>(table.size())}, b.getF32Type());
  Value bits = arith::BitcastOp::create(b, b.getIntegerType(widthOf(value)), value);
  return tensor::ExtractOp::create(
      b, arith::ConstantOp::create(b, DenseElementsAttr::get(type, ArrayRef(table))),
      ValueRange{arith::IndexCastUIOp::create(b, b.getIndexType(), bits)});
}

Value roundOnHost(Builder& b, Value value, FloatType type) {
  Value semantics = constant(b, b.getI64Type(), APFloat::SemanticsToEnum(type.getFloatSemantics()));
  auto call = func::CallOp::create(b, kRoundToBits, b.getI64Type(),
                                   ValueRange{semantics, convertFloat(b, value, b.getF64Type())});
  Value bits = arith::TruncIOp::create(b, b.getIntegerType(type.getWidth()), call.getResult(0));
  return arith::BitcastOp::create(b, type, bits);
}

Bounds anything(Builder& b, Type type) {
  if (lacksNaN(type)) return {constant(b, type, 1), constant(b, type, -1)};
  if (isa<FloatType>(type)) return {constant(b, type, NAN), constant(b, type, 0)};
  const auto integer = [&](const APInt& value) -> Value {
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, value));
  };
  const unsigned width = type.getIntOrFloatBitWidth();
  return {integer(APInt::getSignedMinValue(width)), integer(APInt::getSignedMaxValue(width))};
}

/// Numbers of one sign are in the order of their bits, or in its reverse if they are negative.
Bounds boundBitcast(Builder& b, Type type, Bounds x) {
  const auto as = [&](Type to, Bounds y) -> Bounds {
    return {arith::BitcastOp::create(b, to, y.low), arith::BitcastOp::create(b, to, y.high)};
  };
  const Bounds ends = as(type, x), bits = as(b.getIntegerType(widthOf(x.low)), x);
  if (x.exact()) return {ends.low, ends.low};
  Value same = arith::CmpIOp::create(b, IntegerIs::eq, bits.low, bits.high);
  if (isFloat(x.low) == isFloat(ends.low)) return unknownUnless(b, same, {ends.low, ends.low});

  const Bounds floats = isFloat(x.low) ? x : ends;
  const Bounds real = {convertFloat(b, floats.low, b.getF64Type()),
                       convertFloat(b, floats.high, b.getF64Type())};
  Value ordered = both(b, negate(b, less(b, arith::XOrIOp::create(b, bits.low, bits.high), 0)),
                       arith::CmpFOp::create(b, FloatIs::ORD, real.low, real.high));
  Value reversed = either(b, less(b, real.low, 0), less(b, real.high, 0));
  return unknownUnless(b, either(b, same, ordered),
                       {arith::SelectOp::create(b, reversed, ends.high, ends.low),
                        arith::SelectOp::create(b, reversed, ends.low, ends.high)});
}

}  // namespace

double epsilonFor(Type type) { return type.isF64() ? DBL_EPSILON : FLT_EPSILON; }
double leastNormalFor(Type type) { return type.isF64() ? DBL_MIN : FLT_MIN; }

Value constant(Builder& b, Type type, double value) {
  if (isa<FloatType>(type)) return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  return arith::ConstantOp::create(b, b.getIntegerAttr(type, static_cast<int64_t>(value)));
}

// LLVM has no 8-bit floats, and rounds to bf16 only from f32.
Value convertFloat(Builder& b, Value value, Type type) {
  const Type from = value.getType();
  if (from == type) return value;
  if (widthOf(value) <= 8) return convertFloat(b, extendByte(b, value), type);
  if (widthOf(value) < 32)
    return convertFloat(b, arith::ExtFOp::create(b, b.getF32Type(), value), type);
  if (type.isF64()) return arith::ExtFOp::create(b, type, value);
  if (type.getIntOrFloatBitWidth() <= 8 || (type.isBF16() && from.isF64())) {
    return roundOnHost(b, value, cast<FloatType>(type));
  }
  return arith::TruncFOp::create(b, type, value);
}

Bounds convertFloat(Builder& b, Bounds bounds, Type type) {
  Value low = convertFloat(b, bounds.low, type);
  if (bounds.exact()) return {low, low};
  const Bounds ends = {low, convertFloat(b, bounds.high, type)};
  if (!lacksNaN(bounds.low.getType())) return ends;
  return unknownUnless(b, negate(b, less(b, ends.high, ends.low)), ends);
}

// `minimumf` keeps a NaN and `maxnumf` drops it, so a mixture of NaNs and numbers comes out
// unknown.
Bounds hull(Builder& b, ArrayRef<Value> values) {
  Bounds all = {values.front(), values.front()};
  for (Value value : values.drop_front()) {
    if (isFloat(value)) {
      all = {arith::MinimumFOp::create(b, all.low, value),
             arith::MaxNumFOp::create(b, all.high, value)};
    } else {
      all = {arith::MinSIOp::create(b, all.low, value), arith::MaxSIOp::create(b, all.high, value)};
    }
  }
  return all;
}

Value isUnknown(Builder& b, Bounds x) {
  if (x.exact()) return truth(b, false);
  const auto is = [&](Value end, double value) -> Value {
    return arith::CmpFOp::create(b, FloatIs::OEQ, end, constant(b, end.getType(), value));
  };
  return either(b, arith::XOrIOp::create(b, isNaN(b, x.low), isNaN(b, x.high)),
                both(b, is(x.low, -INFINITY), is(x.high, INFINITY)));
}

Bounds unknownUnless(Builder& b, Value known, Bounds bounds) {
  if (matchPattern(known, m_One())) return bounds;
  const Bounds any = anything(b, bounds.low.getType());
  return {arith::SelectOp::create(b, known, bounds.low, any.low),
          arith::SelectOp::create(b, known, bounds.high, any.high)};
}

Bounds boundOp(Builder& b, Operation* op, ArrayRef<Bounds> operands) {
  const Type type = op->getResult(0).getType();
  if (isa<arith::BitcastOp>(op)) return boundBitcast(b, type, operands[0]);

  // f32 has over twice a narrower type's digits, so rounding through it changes no exact op.
  const Tolerance tolerance = toleranceOf(op);
  const bool approximate = tolerance.result > 0;
  const bool needsF64 = approximate || type.isF64() || isa<arith::FPToSIOp, arith::FPToUIOp>(op) ||
                        llvm::is_contained(op->getOperandTypes(), b.getF64Type());
  const Type wide = needsF64 ? Type(b.getF64Type()) : b.getF32Type();
  SmallVector<Bounds> x = llvm::map_to_vector(operands, [&](Bounds operand) {
    return isFloat(operand.low) ? convertFloat(b, operand, wide) : operand;
  });
  Value defined = isDefined(b, op, x);
  if (isDivision(op) && !matchPattern(defined, m_One())) {
    // The CPU would trap.
    Value one = constant(b, type, 1);
    x[1] = {arith::SelectOp::create(b, defined, x[1].low, one),
            arith::SelectOp::create(b, defined, x[1].high, one)};
  }
  if (tolerance.operand > 0) x[0] = loosen(b, x[0], tolerance.operand, constant(b, wide, 0));

  Bounds result = atCorners(b, op, x, wide);
  if (approximate) {
    Value slack = constant(b, wide, tolerance.absolute);
    // Their slope is at most 1, so a peak between the corners is no further off than this.
    if (isa<math::SinOp, math::CosOp>(op)) slack = arith::AddFOp::create(b, slack, spread(b, x[0]));
    result = loosen(b, result, tolerance.result, slack);
    if (!type.isF64()) result = convertFloat(b, result, b.getF32Type());
  }
  if (lacksNaN(type)) defined = both(b, defined, negate(b, isNaN(b, result.low)));
  if (isa<FloatType>(type)) result = convertFloat(b, result, type);
  if (!x[0].exact() && isNaNOnBothSides(op)) {
    Value spansZero = both(b, less(b, x[0].low, 0), less(b, 0, x[0].high));
    Value lost = isNaN(b, convertFloat(b, result.high, wide));
    defined = both(b, defined, negate(b, both(b, lost, spansZero)));
  }
  return unknownUnless(b, both(b, defined, cornersSuffice(b, op, x)), result);
}

}  // namespace lanewise::check

#include "check/product.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include <cfloat>

#include "check/real.h"

// Each multiplication loses half an ulp, whatever the order. A partial product may also underflow,
// or overflow. None is larger than the product of the factors above 1, which is called `growth`,
// or smaller than that of the factors below 1, which is called `decay`.
//
// Zeros and infinities count towards neither: they settle the product in any order, unless an
// overflow meets a zero or an underflow meets an infinity. A NaN always settles it, and makes both
// NaN.
namespace lanewise::check {
namespace {

using namespace mlir;
using FloatIs = arith::CmpFPredicate;

Value is(Builder& b, Value x, FloatIs predicate, double limit) {
  return arith::CmpFOp::create(b, predicate, x, constant(b, b.getF64Type(), limit));
}

/// The least absolute value.
Value leastMagnitude(Builder& b, Bounds x) {
  Value nearer = arith::MaximumFOp::create(b, x.low, arith::NegFOp::create(b, x.high));
  return arith::MaximumFOp::create(b, nearer, constant(b, b.getF64Type(), 0));
}

Value grown(Builder& b, Value growth, Bounds factor) {
  Value one = constant(b, b.getF64Type(), 1);
  Value size = arith::MaximumFOp::create(b, magnitude(b, factor), one);
  Value infinite = is(b, leastMagnitude(b, factor), FloatIs::OEQ, INFINITY);
  size = arith::SelectOp::create(b, infinite, one, size);
  size =
      arith::SelectOp::create(b, isUnknown(b, factor), constant(b, b.getF64Type(), INFINITY), size);
  return arith::MulFOp::create(b, growth, size);
}

Value decayed(Builder& b, Value decay, Bounds factor) {
  Value one = constant(b, b.getF64Type(), 1);
  Value size = arith::MinimumFOp::create(b, leastMagnitude(b, factor), one);
  Value zero = is(b, magnitude(b, factor), FloatIs::OEQ, 0);
  return arith::MulFOp::create(b, decay, arith::SelectOp::create(b, zero, one, size));
}

}  // namespace

Result<Bounds> boundProduct(Builder& b, const Accumulator& accumulator,
                            const BuildFactors& buildTerm) {
  const auto& [iterators, extents, map, init] = accumulator;
  const Type f64 = b.getF64Type();
  Value empty = tensor::EmptyOp::create(b, tensor::getMixedSizes(b, b.getLoc(), init.low), f64);
  Value ones = linalg::FillOp::create(b, constant(b, f64, 1), empty).getResult(0);
  Value count = arith::SIToFPOp::create(
      b, f64, arith::IndexCastOp::create(b, b.getI64Type(), accumulator.count(b)));

  Generic loops(b, iterators);
  const Bounds term = convertFloat(b, LW_TRY(buildTerm(loops))[0], f64);
  const Bounds next =
      unroundedProduct(b, {{loops.output(ones, map), loops.output(ones, map)}, term});
  const ValueRange exact =
      loops
          .finish({next.low, next.high, grown(b, loops.output(ones, map), term),
                   decayed(b, loops.output(ones, map), term)})
          .getResults();

  const Type type = getElementTypeOrSelf(init.low);
  const AffineMap identity = b.getMultiDimIdentityMap(map.getNumResults());
  Generic finish(
      b, SmallVector<utils::IteratorType>(map.getNumResults(), utils::IteratorType::parallel));
  const Bounds start = convertFloat(b, finish.input(init, identity), f64);
  const Bounds all = unroundedProduct(b, {finish.input({exact[0], exact[1]}, identity), start});
  const Real growth = {b, grown(b, finish.input(exact[2], identity), start)};
  Value decay = decayed(b, finish.input(exact[3], identity), start);
  // An f64 product is no better here than in the kernel.
  const double unit = type.isF64() ? DBL_EPSILON : FLT_EPSILON / 2;
  const Real error =
      (Real{b, count} + 2) * (Real{b, magnitude(b, all)} * unit + growth * leastNormalFor(type));
  Value finite = is(b, magnitude(b, all), FloatIs::OLT, INFINITY);
  Value slack = arith::SelectOp::create(b, finite, error.value, error.number(0).value);
  Bounds rounded = {arith::SubFOp::create(b, all.low, slack),
                    arith::AddFOp::create(b, all.high, slack)};
  if (!type.isF64()) rounded = convertFloat(b, rounded, b.getF32Type());
  Value safe = arith::AndIOp::create(
      b, is(b, growth.value, FloatIs::ULT, (type.isF64() ? DBL_MAX : FLT_MAX) / 2),
      arith::OrIOp::create(b, finite, is(b, decay, FloatIs::UGT, 2 * leastNormalFor(type))));
  rounded = unknownUnless(b, safe, convertFloat(b, rounded, type));
  finish.output(init.low, identity);
  finish.output(init.low, identity);
  const ValueRange results = finish.finish({rounded.low, rounded.high}).getResults();
  return Bounds{results[0], results[1]};
}

}  // namespace lanewise::check

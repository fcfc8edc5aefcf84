#include "check/sum.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Linalg/Transforms/Transforms.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <cfloat>
#include <numeric>

#include "check/enclose.h"
#include "check/real.h"

namespace lanewise::check {
namespace {

using namespace mlir;
using FloatIs = arith::CmpFPredicate;

SmallVector<utils::IteratorType> parallel(size_t rank) {
  return SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel);
}

Value productOf(Builder& b, ValueRange indices) {
  Value product = arith::ConstantIndexOp::create(b, 1);
  for (Value index : indices) product = b.createOrFold<arith::MulIOp>(product, index);
  return product;
}

Value emptyTensor(Builder& b, ValueRange extents, Type element) {
  return tensor::EmptyOp::create(b, getAsOpFoldResult(extents), element);
}

/// Which tiles to compute, and where the result's elements find theirs.
struct Sample {
  Value tiles;
  AffineMap map;
};

std::optional<Sample> chooseSample(Builder& b, Value result, Value work, Sampler* sampler) {
  const std::optional<int64_t> knownWork = getConstantIntValue(work);
  const ArrayRef<int64_t> shape = cast<ShapedType>(result.getType()).getShape();
  if (!sampler || shape.empty() || (knownWork && *knownWork <= sampler->budget))
    return std::nullopt;
  auto axes = llvm::to_vector(llvm::seq<unsigned>(shape.size()));
  // As unsigned, a dynamic extent is the longest.
  const auto length = [&](unsigned axis) {
    return std::pair<uint64_t, unsigned>(shape[axis], axis);
  };
  llvm::sort(axes, [&](unsigned x, unsigned y) { return length(x) > length(y); });
  axes.truncate(std::min<size_t>(2, axes.size()));

  SmallVector<Value> extents;
  SmallVector<Value> counts;
  SmallVector<AffineExpr> tileOf;
  for (const unsigned axis : axes) {
    extents.push_back(b.createOrFold<tensor::DimOp>(result, axis));
    Value tile = arith::ConstantIndexOp::create(b, kSampleTile);
    counts.push_back(b.createOrFold<arith::CeilDivUIOp>(extents.back(), tile));
    tileOf.push_back(b.getAffineDimExpr(axis).floorDiv(kSampleTile));
  }
  Value empty = emptyTensor(b, counts, b.getI1Type());
  Generic choose(b, parallel(axes.size()));
  choose.output(empty, b.getMultiDimIdentityMap(axes.size()));
  SmallVector<Value> arguments = {
      arith::ConstantIntOp::create(b, reinterpret_cast<int64_t>(sampler), 64)};
  for (size_t i = 0; i < axes.size(); ++i)
    arguments.append({linalg::IndexOp::create(b, i), extents[i]});
  if (axes.size() == 1) {
    arguments.append({arith::ConstantIndexOp::create(b, 0), arith::ConstantIndexOp::create(b, 1)});
  }
  arguments.push_back(work);
  Value taken = func::CallOp::create(b, kTakeTile, b.getI64Type(), arguments).getResult(0);
  Value tiles = choose.finish({arith::TruncIOp::create(b, b.getI1Type(), taken)}).getResult(0);
  return Sample{tiles, AffineMap::get(shape.size(), 0, tileOf, b.getContext())};
}

/// Moves inwards the loop along which most operands are contiguous, so that LLVM vectorises it.
void orderLoops(linalg::GenericOp op) {
  const auto score = [&](unsigned loop) {
    int contiguous = 0;
    for (OpOperand& operand : op->getOpOperands()) {
      const ArrayRef<int64_t> shape = op.getShape(&operand);
      size_t rank = shape.size();
      while (rank > 0 && shape[rank - 1] == 1) --rank;
      if (rank == 0 || (shape[rank - 1] >= 0 && shape[rank - 1] < 8)) continue;
      contiguous += op.getMatchingIndexingMap(&operand).getResult(rank - 1).isFunctionOfDim(loop);
    }
    return std::pair(contiguous, loop);
  };
  auto order = llvm::to_vector(llvm::seq<unsigned>(op.getNumLoops()));
  auto* best =
      llvm::max_element(order, [&](unsigned x, unsigned y) { return score(x) < score(y); });
  std::rotate(best, best + 1, order.end());
  IRRewriter rewriter(op);
  (void)linalg::interchangeGenericOp(rewriter, op, order);
}

/// Stretches a term to zero if a factor may be flushed: or to NaN, if the other is infinite.
Bounds allowFlushing(Builder& b, Bounds term, ArrayRef<Bounds> factors, double below) {
  const auto is = [&](Value x, FloatIs predicate, double y) -> Value {
    return arith::CmpFOp::create(b, predicate, x, constant(b, x.getType(), y));
  };
  Value tiny = constant(b, b.getI1Type(), 0);
  for (const Bounds& x : factors) {
    Value small =
        arith::AndIOp::create(b, is(x.low, FloatIs::OLT, below), is(x.high, FloatIs::OGT, -below));
    tiny = arith::OrIOp::create(b, tiny, small);
  }
  const auto stretch = [&](Value end, FloatIs awayFromZero) -> Value {
    Value flushed = arith::MulFOp::create(b, end, constant(b, end.getType(), 0));
    return arith::SelectOp::create(b, arith::AndIOp::create(b, tiny, is(end, awayFromZero, 0)),
                                   flushed, end);
  };
  return {stretch(term.low, FloatIs::OGT), stretch(term.high, FloatIs::OLT)};
}

/// An addend that may or may not be infinite can make a sum NaN in ways that the sum of the ends
/// would miss. It is made unknown, as is one with an unknown factor.
Bounds unknownUnlessSettled(Builder& b, Bounds addend, ArrayRef<Bounds> factors) {
  if (llvm::all_of(factors, [](const Bounds& x) { return x.exact(); })) return addend;
  Value open =
      arith::CmpFOp::create(b, FloatIs::OEQ, arith::SubFOp::create(b, addend.high, addend.low),
                            constant(b, b.getF64Type(), INFINITY));
  open = arith::OrIOp::create(b, open, isUnknown(b, addend));
  for (const Bounds& x : factors) open = b.createOrFold<arith::OrIOp>(open, isUnknown(b, x));
  return unknownUnless(b, arith::XOrIOp::create(b, open, constant(b, b.getI1Type(), -1)), addend);
}

Value add(Builder& b, Value x, Value y) {
  if (!isa<FloatType>(x.getType())) return arith::AddIOp::create(b, x, y);
  return arith::AddFOp::create(b, x, y, arith::FastMathFlags::reassoc);
}

Bounds add(Builder& b, Bounds x, Bounds y) {
  Value low = add(b, x.low, y.low);
  return {low, x.exact() && y.exact() ? low : add(b, x.high, y.high)};
}

/// In f64, or in integers wide enough not to wrap unless the terms are certain.
Bounds widen(Builder& b, Bounds x, Type wide) {
  if (isa<FloatType>(wide)) return convertFloat(b, x, wide);
  if (x.low.getType() == wide) return x;
  Value low = arith::ExtSIOp::create(b, wide, x.low);
  return {low, x.exact() ? low : arith::ExtSIOp::create(b, wide, x.high)};
}

/// What the errors of a float sum follow from.
struct Addends {
  Real count;
  Real magnitudes;  ///< The sum of their absolute values.
  Real total;       ///< The absolute value of their sum.
};

/// The error of adding numbers in any order. docs/checking.md explains this and the next.
Real roundingError(const Addends& all, Type type) {
  const auto& [n, magnitudes, total] = all;
  // An f64 sum is no better here than in the kernel.
  const double ulp = epsilonFor(type) * (type.isF64() ? 2 : 1);
  return (n.min(n.sqrt() + 8) * magnitudes + n * 0.5 * total) * ulp + n * leastNormalFor(type);
}

/// The error of adding f32 as trees of `width` terms, whose results are added one after another. A
/// term goes through few additions, and each loses half an ulp at most. The levels of a tree may
/// have three branches, and the constant is for the start, a product's rounding, and the slices.
Real treeError(const Addends& all, int64_t width) {
  const double levels = 1.3 * std::log2(width) + 8;
  const Real depth = all.count * (1.0 / static_cast<double>(width)) + levels;
  return depth * all.magnitudes * (FLT_EPSILON / 2) + all.count * FLT_MIN;
}

/// The error of cutting each product towards zero, to a `unit` of the running sum. The cuts of
/// positive and negative products cancel, but for the share by which one sign outweighs the other.
Real truncationError(const Addends& products, double unit) {
  const auto& [n, magnitudes, total] = products;
  const Real oneSided = total / (magnitudes + DBL_MIN);
  return (n.min(n.number(4)) * magnitudes + n * 0.5 * total * oneSided) * unit;
}

/// What a kernel loses by applying factors after the sum, beyond the error of the sum itself.
/// `sizes` adds up the terms before anything in them cancels, and `squares` their squares.
Real movingError(const Addends& products, Real sizes, std::optional<Real> squares,
                 const MovedRoundings& moved) {
  // The factors' own products in f32, and then a group's sums of codes and of the other operand.
  const double ulps = 8 + 2 * std::sqrt(static_cast<double>(moved.group));
  const Real error = sizes * (ulps * FLT_EPSILON);
  if (!squares) return error;
  // Roundings that fall either way, at about nine standard deviations, and those that fall one way.
  const double unit = moved.roundedTo == ElementType::BF16  ? 0x1p-8
                      : moved.roundedTo == ElementType::F16 ? 0x1p-11
                                                            : 0x1p-24;
  return error + products.magnitudes.min(squares->sqrt() * 4 + products.total) * unit;
}

void weigh(Builder& b, Tally* tally, Bounds sum, Value magnitudes, Value terms) {
  Value address = arith::ConstantIntOp::create(b, reinterpret_cast<int64_t>(tally), 64);
  func::CallOp::create(b, kWeighSum, TypeRange(),
                       ValueRange{address, sum.low, sum.high, magnitudes, terms});
}

/// One way to form the terms of a float sum.
struct Terms {
  Bounds sum;  ///< Exact.
  Addends addends;
  Real movingError;
};

/// The bounds, in `type`, of `start` plus the terms, formed in any of these ways.
Bounds roundSum(Builder& b, Bounds start, ArrayRef<Terms> ways, Type type,
                const SumOptions& options) {
  start = unknownUnlessSettled(b, start, start);
  SmallVector<Value> ends;
  Value mayOverflow = constant(b, b.getI1Type(), 0);
  for (const auto& [terms, products, movingError] : ways) {
    const Bounds sum = add(b, terms, start);
    const Addends all = {products.count + 1, products.magnitudes + Real{b, magnitude(b, start)},
                         Real{b, magnitude(b, sum)}};
    const Real anyOrder = roundingError(all, type) + all.magnitudes * options.productError +
                          truncationError(products, options.truncation) + movingError;
    const bool isTree = options.treeWidth > 0 && !type.isF64();
    const Real error = isTree ? anyOrder.min(treeError(all, options.treeWidth)) : anyOrder;

    // An infinite or NaN term settles the sum. Finite ones may overflow in some orders only.
    const auto magnitudesAre = [&](FloatIs predicate, double limit) -> Value {
      return arith::CmpFOp::create(b, predicate, all.magnitudes.value, error.number(limit).value);
    };
    Value finite = magnitudesAre(FloatIs::OLT, INFINITY);
    Value slack = arith::SelectOp::create(b, finite, error.value, error.number(0).value);
    Value huge = magnitudesAre(FloatIs::OGT, type.isF64() ? DBL_MAX : FLT_MAX);
    mayOverflow = b.createOrFold<arith::OrIOp>(arith::AndIOp::create(b, finite, huge), mayOverflow);
    ends.append(
        {arith::SubFOp::create(b, sum.low, slack), arith::AddFOp::create(b, sum.high, slack)});
  }
  Bounds rounded = ways.size() == 1 ? Bounds{ends[0], ends[1]} : hull(b, ends);
  const Addends& products = ways.front().addends;
  weigh(b, options.tally, rounded, products.magnitudes.value, products.count.value);
  if (!type.isF64()) rounded = convertFloat(b, rounded, b.getF32Type());
  Value safe = arith::XOrIOp::create(b, mayOverflow, constant(b, b.getI1Type(), -1));
  return unknownUnless(b, safe, convertFloat(b, rounded, type));
}

/// An integer sum has a range only if its operands came from rounded floats. Its terms' sizes are
/// not kept, so they are taken to be those of random terms with such a sum.
void weighIntegers(Builder& b, Tally* tally, Bounds sum, Real count) {
  if (sum.exact() || !sum.low.getType().isInteger(64)) return;
  const Bounds real = {arith::SIToFPOp::create(b, b.getF64Type(), sum.low),
                       arith::SIToFPOp::create(b, b.getF64Type(), sum.high)};
  weigh(b, tally, real, (Real{b, magnitude(b, real)} * count.sqrt()).value, count.value);
}

Bounds wrapSum(Builder& b, Bounds sum, Type type) {
  if (sum.low.getType() == type) return sum;
  Value low = arith::TruncIOp::create(b, type, sum.low);
  Value high = arith::TruncIOp::create(b, type, sum.high);
  const Bounds back = widen(b, {low, high}, sum.low.getType());
  Value rigid = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                      arith::SubIOp::create(b, sum.high, sum.low),
                                      arith::SubIOp::create(b, back.high, back.low));
  return unknownUnless(b, rigid, {low, high});
}

/// Tensors of the result's shape.
struct Sums {
  Bounds terms;
  Value magnitudes;  ///< Of floats only.
  Value squares;     ///< Only where an operand is rounded in a new place.
};

Result<Sums> addTerms(Builder& b, const Accumulator& accumulator,
                      const std::optional<Sample>& sample, const BuildFactors& buildFactors,
                      const SumOptions& options) {
  const auto& [iterators, extents, map, init] = accumulator;
  const Type type = getElementTypeOrSelf(init.low);
  Builder outside = b;
  Generic loops(b, iterators);
  SmallVector<Bounds> factors = LW_TRY(buildFactors(loops));
  if (sample) loops.input(sample->tiles, sample->map.compose(map));

  const bool floats = isa<FloatType>(type);
  Type wide = type;
  if (floats) wide = b.getF64Type();
  if (!floats && !(factors[0].exact() && init.exact()))
    wide = b.getIntegerType(2 * std::max(32U, type.getIntOrFloatBitWidth()));
  for (Bounds& factor : factors) factor = widen(b, factor, wide);
  Bounds term = unroundedProduct(b, factors);
  SmallVector<Value> addends;
  if (floats) addends.push_back(magnitude(b, term));
  const bool squares = options.moved && options.moved->roundedTo;
  if (squares) addends.push_back(arith::MulFOp::create(b, addends[0], addends[0]));
  const size_t first = addends.size();
  if (floats && options.flushBelow > 0) term = allowFlushing(b, term, factors, options.flushBelow);
  if (floats) term = unknownUnlessSettled(b, term, factors);
  addends.push_back(term.low);
  if (!term.exact()) addends.push_back(term.high);

  for (Value& addend : addends) {
    Value empty = tensor::EmptyOp::create(
        outside, tensor::getMixedSizes(outside, b.getLoc(), init.low), wide);
    Value zeros = linalg::FillOp::create(outside, constant(outside, wide, 0), empty).getResult(0);
    addend = add(b, loops.output(zeros, map), addend);
  }
  linalg::GenericOp op = loops.finish(addends);
  if (sample) op->setAttr(kSampledAttribute, b.getUnitAttr());
  orderLoops(op);
  return Sums{{op.getResult(first), op.getResults().back()},
              floats ? op.getResult(0) : Value(),
              squares ? op.getResult(1) : Value()};
}

/// One element of the sums, in the generic that finishes them. `sizes` may be null.
Terms termsOf(Generic& finish, AffineMap map, Real count, const Sums& sums, Value sizes,
              const MovedRoundings* moved) {
  Builder& b = count.b;
  const auto element = [&](Value tensor) { return Real{b, finish.input(tensor, map)}; };
  const Bounds sum = finish.input(sums.terms, map);
  const Addends products = {count, element(sums.magnitudes), {b, magnitude(b, sum)}};
  if (!moved) return {sum, products, count.number(0)};
  return {sum, products,
          movingError(products, sizes ? element(sizes) : products.magnitudes,
                      sums.squares ? std::optional(element(sums.squares)) : std::nullopt, *moved)};
}

}  // namespace

Value Accumulator::count(Builder& b) const {
  SmallVector<Value> reduced;
  for (const auto [loop, extent] : llvm::enumerate(extents)) {
    if (!map.isFunctionOfDim(loop)) reduced.push_back(extent);
  }
  return productOf(b, reduced);
}

Result<Bounds> boundSum(Builder& b, const Accumulator& accumulator,
                        const BuildFactors& buildFactors, const SumOptions& options) {
  const Bounds& init = accumulator.init;
  Value count = accumulator.count(b);
  const std::optional<Sample> sample =
      chooseSample(b, init.low, productOf(b, accumulator.extents), options.sampler);
  const Sums sums = LW_TRY(addTerms(b, accumulator, sample, buildFactors, options));
  SmallVector<Sums> ways = {sums};
  for (const BuildFactors& unrounded : options.unrounded)
    ways.push_back(LW_TRY(addTerms(b, accumulator, sample, unrounded, options)));
  Value sizes;
  if (options.sizes) sizes = LW_TRY(addTerms(b, accumulator, sample, options.sizes, {})).magnitudes;

  const auto shaped = cast<ShapedType>(init.low.getType());
  const Type type = shaped.getElementType();
  const AffineMap identity = b.getMultiDimIdentityMap(shaped.getRank());
  Generic finish(b, parallel(shaped.getRank()));
  const Bounds start = widen(b, finish.input(init, identity), getElementTypeOrSelf(sums.terms.low));
  Value taken = sample ? finish.input(sample->tiles, sample->map) : constant(b, b.getI1Type(), -1);
  Value depth = arith::SIToFPOp::create(b, b.getF64Type(),
                                        arith::IndexCastOp::create(b, b.getI64Type(), count));
  // Outside the sample no terms were added.
  const Real added = {b, arith::SelectOp::create(b, taken, depth, constant(b, b.getF64Type(), 0))};
  Bounds sum;
  if (sums.magnitudes) {
    SmallVector<Terms> each;
    for (const Sums& way : ways)
      each.push_back(termsOf(finish, identity, added, way, sizes, options.moved));
    sum = roundSum(b, start, each, type, options);
  } else {
    sum = add(b, finish.input(sums.terms, identity), start);
    weighIntegers(b, options.tally, sum, added);
    sum = wrapSum(b, sum, type);
  }
  sum = unknownUnless(b, taken, sum);

  SmallVector<Value> yielded = {sum.low};
  if (!sum.exact()) yielded.push_back(sum.high);
  for (size_t i = 0; i < yielded.size(); ++i) finish.output(init.low, identity);
  const ValueRange results = finish.finish(yielded).getResults();
  return Bounds{results.front(), results.back()};
}

}  // namespace lanewise::check

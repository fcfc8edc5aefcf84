// The plain online softmax moves the shift to each new maximum, and multiplies all the sums to
// match. Here the shift stays while no score is more than 2^8 times as heavy, which is nearly
// always. A weight is then a multiply-add and an exponential:
//
//   2^(score * c - shift * c)
//
// That is right only while the rounding of shift * c is small. So a row with a large shift takes
// the branch in every step, and there the shift is subtracted first.
#include "kernels/attention/build/softmax.h"

#include "dialect/directives.h"
#include "target/conversions.h"

namespace lanewise::attention {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

/// In powers of two: how far a weight may rise above 1.
constexpr double kHeadroom = 8;
/// Below this, shift * c is rounded by 2^-17 at most, which a weight of 16 bits does not show.
constexpr double kSmallExponent = 256;

/// Whether the shift can be part of the multiply-add.
Number isSmall(const Site& site, const Number& shift) {
  const bool isNarrow = site.operandType().getIntOrFloatBitWidth() < 32;
  return shift.abs() < (isNarrow ? kSmallExponent / exponentPerScore(site) : 0);
}

Number isLarge(const Site& site, const Number& shift) {
  const Number counts = shift > -HUGE_VAL;
  return counts.unless(isSmall(site, shift), 0);
}

/// Where bf16 has no instruction, half a unit is added and the rest cut off. That differs from the
/// proper rounding only in ties, and for a NaN, which the total keeps.
Number narrowed(const Site& site, const Number& weight) {
  const mlir::Type type = site.operandType();
  if (!type.isBF16() || roundsToBf16(*site.target.architecture)) return weight.toFloat(type);
  return upperHalf(weight.bits() + 0x8000);
}

/// Moves every row's shift to its top. Returns the scores, less a shift that is large.
Value moveShift(const Site& site, Value scores, State& state) {
  TileBuilder& tiles = site.tiles;
  const Value shift = tiles.reduce(Combiner::maxnumf, state.top, Dim::Lane);
  const Value factor = correction(site, state.shift, shift);
  const Value ofSums = tiles.relabel(factor, without(site.layouts.sums, Axis::N));
  state.sums = site.each(std::multiplies(), state.sums, site.spread(ofSums, state.sums));
  state.total = site.each(std::multiplies(), state.total, site.spread(factor, state.total));
  state.shift = shift;
  const Value taken =
      site.each([&](const Number& by) { return by.like(0).unless(isLarge(site, by), by); }, shift);
  return site.each(std::minus(), scores, site.spread(taken, scores));
}

}  // namespace

Value weigh(const Site& site, Value scores, State& state) {
  TileBuilder& tiles = site.tiles;
  const double c = exponentPerScore(site);

  // A NaN makes the total NaN, and then it does not matter what the shift is.
  const Value greatest = tiles.reduce(Combiner::maxnumf, scores, Dim::Register);
  greatest.getDefiningOp()->setAttr(lw::kIgnoresNans, tiles.getUnitAttr());
  state.top = greater(site, greatest, state.top);
  const Value mustMove = site.each(
      [&](const Number& top, const Number& shift) {
        return (top > shift + kHeadroom / c) | isLarge(site, shift);
      },
      state.top, site.spread(state.shift, state.top));
  const Tiles after = tiles.when(tiles.any(mustMove),
                                 [&] {
                                   State moved = state;
                                   const Value lowered = moveShift(site, scores, moved);
                                   return Tiles{lowered, moved.sums, moved.total, moved.shift};
                                 },
                                 {scores, state.sums, state.total, state.shift});
  state = {after[1], after[2], after[3], state.top};

  const Value bias = site.each(
      [&](const Number& shift) { return shift.like(0).unless(isSmall(site, shift), shift * -c); },
      state.shift);
  const Value weights = site.each(
      [&](const Number& score, const Number& addend) {
        return powerOfTwo(score.apply<mlir::math::FmaOp>(c, addend));
      },
      after[0], site.spread(bias, scores));
  state.total = tiles.add({state.total, tiles.reduce(Combiner::addf, weights, Dim::Register)});
  return site.each([&](const Number& weight) { return narrowed(site, weight); }, weights);
}

}  // namespace lanewise::attention

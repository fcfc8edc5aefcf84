#include "kernels/attention/build/balance.h"

#include "dialect/kernel.h"
#include "index/memory_order.h"
#include "kernels/fusion.h"
#include "support/arithmetic.h"

namespace lanewise::attention {
namespace {

using mlir::Value;

/// So many sequences fit in a few registers. Later ones are not split.
constexpr int64_t kMostSequences = 256;
/// Lengths are scaled down to this, so that their products with a number of slices fit 32 bits.
constexpr int64_t kLongest = 1 << 16;
/// With fewer steps, a slice saves less time than it takes to merge.
constexpr int64_t kFewestSteps = 2;

class Balancer {
 public:
  explicit Balancer(const Site& site)
      : site_(site),
        tiles_(site.tiles),
        sequences_(sequencesOf(site.problem)),
        count_(static_cast<int>(std::bit_ceil<uint64_t>(
            std::min(sequences_.constant().value_or(kMostSequences), kMostSequences)))),
        layout_(blockedLayout({.tile = {1, 1, 1, count_},
                               .axis = Axis::K,
                               .waveSize = site.target.architecture->waveSize},
                              IndexForm::quotient(Axis::K))) {
    layout_.linear[Dim::Wave].resize(log2Of(site.schedule.waveCount()));
  }

  Share find(const Index& number) {
    const Value counts = slicesFor(lengths());
    // A binary search for the last sequence that starts at `number` or before.
    Index sequence = 0, start = 0, end = sumBefore(counts, count_);
    const Index all = end;
    for (int stride = count_ / 2; stride > 0; stride /= 2) {
      const Index middle = sumBefore(counts, sequence + stride);
      const Value isEarlier = isLess(tiles_, number, middle);
      sequence = choose(tiles_, isEarlier, sequence, sequence + stride);
      start = choose(tiles_, isEarlier, start, middle);
      end = choose(tiles_, isEarlier, middle, end);
    }
    const Value isFound = isLess(tiles_, number, all);
    const Share share{choose(tiles_, isFound, sequence, number - all + count_),
                      choose(tiles_, isFound, number - start, 0),
                      choose(tiles_, isFound, end - start, 1), start};
    tiles_.continueIf(isLess(tiles_, share.sequence, tiles_.size(sequences_)));
    return share;
  }

 private:
  /// The keys that each sequence's last query sees. The band is run with sequences along k.
  Value lengths() {
    auto copy = cast<lw::AttentionOp>(tiles_.clone(*site_.op));
    lw::countInUnits(copy.getBand(), Axis::Batch, site_.problem.seen.batchesAlike);
    lw::rewriteIndices(
        copy, [](Axis axis) { return axis == Axis::Batch ? Axis::K : axis; }, std::identity());
    const Origin lastQuery{.m = tiles_.size(site_.problem.extents.m) - 1};
    const Tiles edges = FusedTiles(tiles_, {layout_, lastQuery, {.k = sequences_}})
                            .of(copy.getBand().front().getTerminator()->getOperands());
    copy.erase();
    const Value keys =
        site_.each([](const Number& first,
                      const Number& end) { return (end - first).apply<mlir::arith::MaxSIOp>(0); },
                   edges[0], edges[1]);
    return tiles_.mask(keys, tiles_.size(sequences_), tiles_.getI32IntegerAttr(0));
  }

  Value slicesFor(Value keys) {
    namespace arith = mlir::arith;
    const Index scale = max(ceilDiv(tiles_.size(site_.problem.extents.k), kLongest), 1);
    const Value weights = site_.each(
        [](const Number& own, const Number& by) { return own.apply<arith::DivUIOp>(by); }, keys,
        everywhere(scale));
    return site_.each(
        [&](const Number& own, const Number& weight, const Number& slices, const Number& total) {
          const Number most = own.apply<arith::DivUIOp>(kFewestSteps * site_.schedule.tileK);
          const Number more = (weight * slices).apply<arith::DivUIOp>(total);
          return (more + 1).apply<arith::MinUIOp>(most).apply<arith::MaxUIOp>(1);
        },
        keys, weights, everywhere(tiles_.size(site_.slices)),
        everywhere(max(sumBefore(weights, count_), 1)));
  }

  /// A tile whose elements are all `value`.
  Value everywhere(const Index& value) {
    return tiles_.iota(lw::IndexAttr::get(tiles_.getContext(), IndexForm::quotient(Axis::Batch)),
                       {.batch = value}, tiles_.getI32Type(), layout_);
  }

  /// Over the sequences before `end`.
  Index sumBefore(Value terms, const Index& end) {
    if (end.constant() != count_) terms = tiles_.mask(terms, end, tiles_.getI32IntegerAttr(0));
    return tiles_.uniform(tiles_.reduce(Combiner::addi, terms, Dim::Lane));
  }

  const Site& site_;
  TileBuilder& tiles_;
  Polynomial sequences_;
  int count_;  ///< Of the sequences in a tile. Those past the last have no keys.
  TileLayout layout_;
};

}  // namespace

Share findShare(const Site& site, const Index& number) { return Balancer(site).find(number); }

}  // namespace lanewise::attention

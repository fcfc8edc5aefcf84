#include "kernels/attention/build/state.h"

#include <numbers>

#include "dialect/kernel.h"
#include "index/memory_order.h"
#include "kernels/attention/cost.h"
#include "support/arithmetic.h"

namespace lanewise::attention {
namespace {

using mlir::Value;

/// Results as they are best stored, with `parts` of each in a lane's registers along k.
TileLayout resultsLayout(const Site& site, int rows, int parts) {
  const int columns = site.schedule.tileN;
  TileLayout layout =
      blockedLayout({.tile = {1, rows, columns, 1},
                     .span = 4,
                     .waveSize = site.target.architecture->waveSize,
                     .waves = site.schedule.waveCount()},
                    IndexForm::quotient(Axis::M) * columns + IndexForm::quotient(Axis::N));
  append(layout.linear[Dim::Register], bitRange(Dim::K, 0, log2Of(parts)));
  return layout;
}

/// Moves all the states to the greatest of their shifts, and adds them up in order.
State merge(const Site& site, std::span<const State> parts) {
  State merged = parts[0];
  for (const State& part : parts.subspan(1)) {
    merged.shift = greater(site, merged.shift, part.shift);
    merged.top = greater(site, merged.top, part.top);
  }
  Tiles sums, totals;
  for (const State& part : parts) {
    const Value factor = correction(site, part.shift, merged.shift);
    sums.push_back(site.each(std::multiplies(), part.sums, site.spread(factor, part.sums)));
    totals.push_back(site.each(std::multiplies(), part.total, factor));
  }
  return {site.tiles.add(sums), site.tiles.add(totals), merged.shift, merged.top};
}

/// The states of all slices in scratch memory. Those of one tile lie side by side.
class StoredStates {
 public:
  StoredStates(const Site& site, const Work& work)
      : site_(site), rows_(rowsOf(site.problem, site.schedule)), firstSlot_(work.firstSlot) {
    auto kernel = site.op->getParentOfType<mlir::func::FuncOp>();
    sums_ = lw::addBuffer(kernel, site.tiles.getF32Type());
    others_ = lw::addBuffer(kernel, site.tiles.getF32Type());
  }

  void store(const State& state, const Index& slice) const {
    for (const auto [part, tile] : llvm::enumerate(state.tiles())) {
      BufferTile place = placeOf(part);
      place.origin.batch = firstSlot_ + slice;
      if (rows_ < site_.schedule.tileM) place.limits.m = rows_;
      site_.tiles.store(tile, place);
    }
  }

  /// Adds the rows from `row` on of `count` slices, from `first` on. One past the last of `slices`
  /// is an empty state.
  void load(const Index& row, const Index& first, int count, const Index& slices,
            const TileLayout& layout, std::vector<State>& to) const {
    TileBuilder& tiles = site_.tiles;
    const bool allExist = slices.constant() && *slices.constant() % count == 0;
    for (int number = 0; number < count; ++number) {
      Tiles parts;
      for (const float nothing : {0.0F, 0.0F, -HUGE_VALF, -HUGE_VALF}) {
        BufferTile place = placeOf(parts.size());
        place.origin.batch =
            firstSlot_ + (allExist ? first + number : min(first + number, slices - 1));
        place.origin.m = row;
        const Value tile = tiles.load(place, parts.empty() ? layout : without(layout, Axis::N));
        parts.push_back(
            allExist ? tile
                     : tiles.mask(tile, slices - first - number, tiles.getF32FloatAttr(nothing)));
      }
      to.push_back(State::from(parts));
    }
  }

 private:
  /// Of one of `State::tiles`. The last three share a buffer, as its n's.
  [[nodiscard]] BufferTile placeOf(size_t part) const {
    const int columns = part == 0 ? site_.schedule.tileN : 3;
    const IndexForm slot = IndexForm::quotient(Axis::Batch);
    const Access access{
        (slot * rows_ + IndexForm::quotient(Axis::M)) * columns + IndexForm::quotient(Axis::N),
        int64_t{1} << 40};
    return {part == 0 ? sums_ : others_,
            lw::AccessAttr::get(site_.op->getContext(), access),
            {.n = std::max<int64_t>(static_cast<int64_t>(part) - 1, 0)}};
  }

  const Site& site_;
  int rows_;
  Index firstSlot_;
  Value sums_, others_;
};

}  // namespace

State emptyState(const Site& site, const TileLayout& sums, const TileLayout& rows,
                 const TileLayout& totals) {
  TileBuilder& tiles = site.tiles;
  const mlir::TypedAttr nothing = tiles.getF32FloatAttr(-HUGE_VALF);
  return {tiles.zeros(tiles.getF32Type(), sums), tiles.zeros(tiles.getF32Type(), totals),
          tiles.splat(nothing, rows), tiles.splat(nothing, totals)};
}

Value greater(const Site& site, Value one, Value other) {
  return site.each([](auto x, auto y) { return x.template apply<mlir::arith::MaxNumFOp>(y); }, one,
                   other);
}

double exponentPerScore(const Site& site) {
  return lw::AttentionOp(site.op).getScale().convertToDouble() * std::numbers::log2e;
}

Number powerOfTwo(const Number& exponent) {
  return {exponent.builder(), mlir::math::Exp2Op::create(exponent.builder(), exponent.value(),
                                                         mlir::arith::FastMathFlags::afn)};
}

Value correction(const Site& site, Value from, Value to) {
  return site.each(
      [&](const Number& before, const Number& after) {
        // Minus infinity less itself would be NaN.
        return powerOfTwo((before - after.unless(after.equals(-HUGE_VAL), 0)) *
                          exponentPerScore(site));
      },
      from, to);
}

State mergeWaves(const Site& site, const State& parts) {
  if (site.schedule.wavesK == 1) return parts;
  const TileLayout gathered = resultsLayout(site, site.schedule.tileM, site.schedule.wavesK);
  Tiles moved;
  for (const Value tile : parts.tiles())
    moved.push_back(
        site.tiles.convert(tile, moved.empty() ? gathered : without(gathered, Axis::N)));
  std::vector<State> ofWaves;
  ofWaves.reserve(site.schedule.wavesK);
  for (int wave = 0; wave < site.schedule.wavesK; ++wave) {
    ofWaves.push_back(State::from(llvm::map_to_vector(moved, [&](Value tile) -> Value {
      return site.tiles.slice(tile, without(lw::layoutOf(tile), Axis::K), Axis::K, wave);
    })));
  }
  return merge(site, ofWaves);
}

void mergeSlices(const Site& site, const Work& work, const State& own, Finish finish) {
  if (site.schedule.split == 1) return finish(work.origin, own);
  TileBuilder& tiles = site.tiles;
  if (isBalanced(site.problem, site.schedule)) {
    tiles.when(isLess(tiles, work.slices, 2), [&] {
      finish(work.origin, own);
      return Tiles();
    });
    tiles.continueIf(isLess(tiles, 1, work.slices));
  }
  const StoredStates stored(site, work);
  const Value counters =
      lw::addBuffer(site.op->getParentOfType<mlir::func::FuncOp>(), tiles.getI32Type());
  stored.store(own, work.slice);
  tiles.continueIfLast(counters, work.tile, site.schedule.split, work.slices);

  const Merging merging =
      mergingOf(site.problem, site.schedule, site.target.architecture->waveSize);
  const TileLayout layout = resultsLayout(site, merging.rows, 1), rows = without(layout, Axis::N);
  const auto mergeRows = [&](const Index& row) {
    const auto with = [&](std::vector<State> parts, const Index& first) {
      stored.load(row, first, merging.slices, work.slices, layout, parts);
      return merge(site, parts);
    };
    if (work.slices.constant() == merging.slices) return with({}, 0);
    const auto next = [&](const Index& first, mlir::ValueRange earlier) {
      return with({State::from(earlier)}, first).tiles();
    };
    const Tiles empty = emptyState(site, layout, rows, rows).tiles();
    return State::from(tiles.loop(0, work.slices, merging.slices, empty, next).getResults());
  };
  const Index left =
      site.limits.m == 0 ? site.schedule.tileM : tiles.size(site.limits.m) - work.origin.m;
  tiles.loop(0, min(left, rowsOf(site.problem, site.schedule)), merging.rows, {},
             [&](const Index& row, mlir::ValueRange) {
               Origin origin = work.origin;
               origin.m = origin.m + row;
               finish(origin, mergeRows(row));
               return Tiles();
             });
}

}  // namespace lanewise::attention

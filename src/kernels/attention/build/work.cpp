#include "kernels/attention/build/work.h"

#include "index/memory_order.h"
#include "kernels/attention/cost.h"
#include "kernels/fusion.h"
#include "support/arithmetic.h"

namespace lanewise::attention {
namespace {

using mlir::Value;

/// The edge as a size, if it is the same for every query.
std::optional<Polynomial> asSize(Value edge) {
  if (const std::optional<int64_t> constant = mlir::getConstantIntValue(edge)) return *constant;
  auto coordinate = edge.getDefiningOp<lw::CoordinateOp>();
  if (!coordinate || !coordinate.getForm().getValue().terms().empty()) return std::nullopt;
  return coordinate.getForm().getValue().constant();
}

/// Workgroups are dealt to the dies in turn, so a few batches run side by side: each then stays on
/// one die, whose L2 keeps its keys. With slanted bands there are enough of them to fill the chip a
/// few times over, since only then can short tiles make up for long ones.
int64_t batchesTogether(const Site& site) {
  constexpr int64_t kRounds = 4;
  const Chip& chip = *site.target.chip;
  if (site.problem.seen.slantedEdges == 0) return chip.dies;
  const int64_t perBatch = tilesOf(site.problem, site.schedule) / site.problem.expected.batch;
  return roundUp(ceilDiv(kRounds * chip.units, perBatch), chip.dies);
}

/// The tile that comes `rank`th, if the last queries of every head go first. Under a causal mask
/// they see the most keys.
Index longestFirst(const Site& site, const Index& rank, const Index& count) {
  const int64_t heads = site.problem.seen.repeats;
  const Index share = count / heads, even = share * heads;
  const Value isEven = isLess(site.tiles, rank, even);
  const Index head = choose(site.tiles, isEven, rank % heads, rank - even);
  const Index place = choose(site.tiles, isEven, rank / heads, share);
  return count - 1 - (head * share + min(head, count % heads) + place);
}

void findTile(const Site& site, Work& work) {
  TileBuilder& tiles = site.tiles;
  const Schedule& schedule = site.schedule;
  const Index slices = tiles.size(site.slices), batches = tiles.size(site.problem.extents.batch);
  const Index rowTiles = ceilDiv(tiles.size(site.problem.extents.m), schedule.tileM);
  const int64_t columnTiles = ceilDiv(site.problem.expected.n, schedule.tileN);
  const Index perBatch = rowTiles * columnTiles * slices;

  const Index id = tiles.workgroupId(), together = min(batchesTogether(site), batches);
  const Index firstBatch = id / (together * perBatch) * together;
  const Index width = min(together, batches - firstBatch), rest = id - firstBatch * perBatch;
  work.origin.batch = firstBatch + rest % width;
  const Index inBatch = rest / width, tile = inBatch / slices;
  work.slice = inBatch % slices;
  work.tile = work.origin.batch * (rowTiles * columnTiles) + tile;
  work.origin.n = tile % columnTiles * schedule.tileN;
  const Index rank = tile / columnTiles;
  work.origin.m = (site.problem.seen.slantedEdges > 0 ? longestFirst(site, rank, rowTiles) : rank) *
                  schedule.tileM;
}

/// The least and the greatest that an edge of the band is, among a tile's queries. Every wave works
/// that out for itself.
std::pair<Index, Index> rangeOf(const Site& site, const Origin& origin, Value edge) {
  TileBuilder& tiles = site.tiles;
  if (const std::optional<Polynomial> size = asSize(edge))
    return {tiles.size(*size), tiles.size(*size)};
  const int count = lw::variesAlong(edge, Axis::M) ? rowsOf(site.problem, site.schedule) : 1;
  TileLayout rows =
      blockedLayout({.tile = {1, count, 1, 1}, .waveSize = site.target.architecture->waveSize},
                    IndexForm::quotient(Axis::M));
  rows.linear[Dim::Wave].resize(log2Of(site.schedule.waveCount()));
  const Value edges =
      tiles.relabel(FusedTiles(tiles, {rows, origin, {.m = site.limits.m}}).of(edge),
                    {transpose(rows.linear, Dim::M, Dim::K)});
  const auto extreme = [&](Combiner combiner) {
    const Value real = site.limits.m == 0 ? edges
                                          : tiles.mask(edges, tiles.size(site.limits.m) - origin.m,
                                                       identityOf(combiner, tiles.getI32Type()));
    return tiles.uniform(tiles.reduce(combiner, real, Dim::Lane));
  };
  const Index least = extreme(Combiner::mins);
  return {least, count == 1 ? least : extreme(Combiner::maxs)};
}

/// Where only the device knows the lengths, a slice gets a fair number of keys, so that a long
/// sequence has many slices and a short one few. It gets fewer if even the longest sequences would
/// leave units idle. One slice alone would have no barrier between storing its state and loading
/// it.
Index slicesFor(const Site& site, const Index& steps) {
  constexpr int64_t kFairKeys = 1024;
  const Index all = site.tiles.size(site.slices);
  if (site.problem.seen.isKnown || site.slices == 1) return all;
  const int64_t filling =
      std::max<int64_t>(site.target.chip->units / tilesOf(site.problem, site.schedule), 1);
  const Index keys = min(ceilDiv(site.tiles.size(site.problem.extents.k), filling), kFairKeys);
  return min(max(ceilDiv(steps, max(ceilDiv(keys, site.schedule.tileK), 1)), 2), all);
}

}  // namespace

bool seesAllKeys(lw::AttentionOp op) {
  const mlir::ValueRange edges = op.getBand().front().getTerminator()->getOperands();
  return asSize(edges[0]) == Polynomial(0) && asSize(edges[1]) == op.getExtents().getValue().k;
}

Work findWork(const Site& site) {
  Work work;
  findTile(site, work);

  const mlir::ValueRange edges = lw::AttentionOp(site.op).getBand().front().back().getOperands();
  const auto [earliestFirst, latestFirst] = rangeOf(site, work.origin, edges[0]);
  const auto [earliestEnd, latestEnd] = rangeOf(site, work.origin, edges[1]);
  work.seenFrom = latestFirst;
  work.seenTo = earliestEnd;

  const Index first = earliestFirst / site.schedule.tileK;
  const Index count = max(ceilDiv(latestEnd, site.schedule.tileK) - first, 0);
  const Index slices = work.slices = slicesFor(site, count);
  if (!site.problem.seen.isKnown) site.tiles.continueIf(isLess(site.tiles, work.slice, slices));
  const auto startOf = [&](const Index& slice) {
    return first + count / slices * slice + min(slice, count % slices);
  };
  work.steps = site.slices == 1 ? StepRange{first, first + count}
                                : StepRange{startOf(work.slice), startOf(work.slice + 1)};
  return work;
}

}  // namespace lanewise::attention

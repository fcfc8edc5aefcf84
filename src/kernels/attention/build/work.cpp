#include "kernels/attention/build/work.h"

#include "index/memory_order.h"
#include "kernels/attention/build/balance.h"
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

/// These two fill in the batch and the slices, and give the tile's number within its batch.
Index findEvenSlice(const Site& site, const Index& tilesPerBatch, Work& work) {
  TileBuilder& tiles = site.tiles;
  work.slices = tiles.size(site.slices);
  const Index batches = tiles.size(site.problem.extents.batch);
  const Index perBatch = tilesPerBatch * work.slices;
  const Index id = tiles.workgroupId(), together = min(batchesTogether(site), batches);
  const Index firstBatch = id / (together * perBatch) * together;
  const Index width = min(together, batches - firstBatch), rest = id - firstBatch * perBatch;
  work.origin.batch = firstBatch + rest % width;
  // The blocks of a ragged batch see more keys the later they lie in their sequence. In this order
  // the launch ends with short ones.
  if (!site.problem.seen.isKnown && site.problem.seen.slantedEdges > 0)
    work.origin.batch = batches - 1 - work.origin.batch;
  const Index inBatch = rest / width, tile = inBatch / work.slices;
  work.slice = inBatch % work.slices;
  work.firstSlot = (work.origin.batch * tilesPerBatch + tile) * work.slices;
  return tile;
}

Index findBalancedSlice(const Site& site, const Index& tilesPerBatch, Work& work) {
  const int64_t batches = site.problem.seen.batchesAlike;
  const Index id = site.tiles.workgroupId(), perSequence = tilesPerBatch * batches;
  const Index within = id % perSequence;
  const Share share = findShare(site, id / perSequence);
  work.origin.batch = share.sequence * batches + within % batches;
  work.slice = share.slice;
  work.slices = share.slices;
  work.firstSlot = share.earlier * perSequence + within * share.slices;
  return within / batches;
}

void findTile(const Site& site, Work& work) {
  const Schedule& schedule = site.schedule;
  const Index rowTiles = ceilDiv(site.tiles.size(site.problem.extents.m), schedule.tileM);
  const int64_t columnTiles = ceilDiv(site.problem.expected.n, schedule.tileN);
  const Index perBatch = rowTiles * columnTiles;
  const Index tile = isBalanced(site.problem, schedule) ? findBalancedSlice(site, perBatch, work)
                                                        : findEvenSlice(site, perBatch, work);
  work.tile = work.origin.batch * perBatch + tile;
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
  const auto startOf = [&](const Index& slice) {
    return first + count / work.slices * slice + min(slice, count % work.slices);
  };
  work.steps = site.schedule.split == 1 ? StepRange{first, first + count}
                                        : StepRange{startOf(work.slice), startOf(work.slice + 1)};
  return work;
}

}  // namespace lanewise::attention

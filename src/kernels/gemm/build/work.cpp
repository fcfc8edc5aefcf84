#include "kernels/gemm/build/work.h"

#include "kernels/gemm/scheduling/work_map.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

/// The hardware deals workgroups to the dies in turn. This gives each die a run of numbers instead,
/// so that neighbouring tiles share an L2.
Index inRunsByDie(const Index& id, const Index& total, int dies) {
  if (dies == 1) return id;
  const Index die = id % dies;
  const Index extra = total % dies;
  return die * (total / dies) + (extra.constant() == 0 ? 0 : min(die, extra)) + id / dies;
}

/// Batches that are skipped lie together, and would leave whole dies idle. So the dies then take
/// many short runs: a sixteenth of their share each, and no more than they have units.
Index inShortRuns(const Index& id, const Index& total, const Facts& facts,
                  const Schedule& schedule) {
  constexpr int64_t kRuns = 16;
  const int64_t share = workMapOf(facts.problem, schedule, facts.chip).whole / schedule.dies;
  const int64_t window = schedule.dies * std::bit_floor<uint64_t>(std::clamp<int64_t>(
                                             share / kRuns, 1, facts.chip.units / facts.chip.dies));
  const Index start = id / window * window;
  return start + inRunsByDie(id - start, min(total - start, window), schedule.dies);
}

/// Fills in the slices, and gives the tile's number among all.
Index findSlice(TileBuilder& tiles, const Index& id, const WorkMap<Index>& map,
                const Schedule& schedule, Work& work) {
  const mlir::Value isWhole = map.cut.constant() == 0     ? boolean(tiles, true)
                              : map.whole.constant() == 0 ? boolean(tiles, false)
                                                          : isLess(tiles, id, map.whole);
  const Index first = choose(tiles, isWhole, 0, map.whole);
  const Index count = choose(tiles, isWhole, map.whole, map.cut);
  work.slices = choose(tiles, isWhole, 1, map.slices);
  const Index place = inRunsByDie(id - first, count * work.slices, schedule.dies);
  if (work.slices.constant() == 1) return place;
  // The remainder changes nothing, but tells LLVM that offsets along k do not wrap.
  work.slice = place / count % schedule.splitK;
  work.cutTile = place % count;
  return first + work.cutTile;
}

lw::StepCount stepCountOf(const Problem& problem, const Schedule& schedule) {
  const std::optional<int64_t> depth = problem.extents.k.constant();
  if (!depth) return {1};
  const int64_t steps = ceilDiv(*depth, schedule.tile.k);
  return {steps / schedule.splitK, schedule.splitsTail() ? steps : ceilDiv(steps, schedule.splitK)};
}

Work findWork(TileBuilder& tiles, const Index& id, const Facts& facts, const Schedule& schedule) {
  const Problem& problem = facts.problem;
  const Index rows = ceilDiv(tiles.size(problem.extents.m), schedule.tile.m);
  const Index columns = ceilDiv(tiles.size(problem.extents.n), schedule.tile.n);
  const Index perBatch = rows * columns;
  const Index all = perBatch * tiles.size(problem.extents.batch);
  const Index depth = tiles.size(problem.extents.k);

  Work work{.stepCount = stepCountOf(problem, schedule)};
  const WorkMap<Index> map = workMapOf(problem, schedule, facts.chip, all, depth, std::divides());
  Index number = findSlice(tiles, id, map, schedule, work);
  if (problem.skipsBatches && schedule.splitK == 1) number = inShortRuns(id, all, facts, schedule);
  const bool oneBatch = problem.extents.batch == 1;
  work.origin.batch = oneBatch ? 0 : number / perBatch;
  const Index tile = oneBatch ? number : number % perBatch;

  // Walk down a group of rows before moving to the next column.
  const int group = schedule.groupM;
  const bool oneGroup = rows.constant().value_or(group + 1) <= group;
  const Index top = oneGroup ? 0 : tile / (columns * group) * group;
  const Index height = (rows % group).constant() == 0 ? group : min(rows - top, group);
  const Index within = tile - top * columns;
  work.origin.m = (top + within % height) * schedule.tile.m;
  work.origin.n = columns.constant() == 1 ? 0 : within / height * schedule.tile.n;
  work.steps = stepsOfSlice(ceilDiv(depth, schedule.tile.k), work.slice, work.slices);
  return work;
}

}  // namespace

void forEachWork(TileBuilder& tiles, const Facts& facts, const Schedule& schedule,
                 llvm::function_ref<void(const Work&)> body) {
  const Index first = tiles.workgroupId();
  if (schedule.persistent == 0) {
    body(findWork(tiles, first, facts, schedule));
    return;
  }
  Index all = 1;
  for (const Axis axis : {Axis::Batch, Axis::M, Axis::N})
    all = all * ceilDiv(tiles.size(facts.problem.extents[axis]), schedule.tile[axis]);
  tiles.loop(first, all, schedule.persistent * facts.chip.units, {},
             [&](const Index& id, mlir::ValueRange) {
               body(findWork(tiles, id, facts, schedule));
               return Tiles();
             });
}

}  // namespace lanewise::gemm

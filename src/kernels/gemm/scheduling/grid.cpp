#include "kernels/gemm/scheduling/grid.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace lanewise::gemm {

Grid::Grid(const Facts& facts, const Schedule& schedule, const Plan& plan)
    : facts_(facts), schedule_(schedule) {
  for (const Axis axis : kAxes)
    tiles[axis] = ceilDiv(facts.problem.expected[axis], schedule.tile[axis]);
  workgroups = tiles.batch * tiles.m * tiles.n * schedule.splitK;
  perUnit = ceilDiv(workgroups, facts.chip.units);
  resident = std::min<double>(perUnit, plan.workgroupsPerUnit);
}

PerAxis<double> Grid::window(int group, int parts) const {
  const double together =
      std::min({resident * facts_.chip.units / parts, std::ceil(double(workgroups) / parts),
                double(tiles.m * tiles.n)});
  const double rows =
      std::min({std::max<double>(group, together / tiles.n), double(tiles.m), together});
  return {.m = rows, .n = together / rows};
}

double Grid::missedBy(int parts, double capacity) const {
  const PerAxis<int64_t>& extents = facts_.problem.expected;
  const PerAxis<double> together = window(schedule_.groupM, parts);
  const double depth = double(extents.k) / schedule_.splitK;
  double round =
      together.m * together.n * schedule_.tile.m * schedule_.tile.n * facts_.result.bytesPerPoint;
  PerAxis<double> sizes;
  for (const Axis rows : kRowAxes) {
    const double bytes = facts_.operands[rows].bytesPerPoint;
    round += together[rows] * schedule_.tile[rows] * depth * bytes;
    sizes[rows] = double(extents.batch) * extents[rows] * extents.k * bytes;
  }
  PerAxis<double> reads = {.m = tiles.n / together.n, .n = tiles.m / together.m};
  // The next round has the same rows of tiles, which stay if this one has not pushed them out.
  const double faces = double(tiles.batch) * schedule_.splitK;
  const double sharers = std::max(1.0, parts / faces);
  if (round < capacity)
    reads.m = std::clamp(sharers * together.m / tiles.m, 1.0, std::max(reads.m, 1.0));
  if ((sizes.m + sizes.n) / faces < capacity) reads.n = std::min(reads.n, sharers);
  // Batches that pick the same matrix run side by side, but seldom on one die.
  if (parts == 1 && capacity > 0) {
    for (const Axis rows : kRowAxes) sizes[rows] *= facts_.operands[rows].distinctShare;
  }
  return sizes.m * std::max(reads.m, 1.0) + sizes.n * std::max(reads.n, 1.0);
}

Grid::Reads Grid::reads() const {
  const Chip& chip = facts_.chip;
  const double pastL2 = missedBy(chip.dies, double(chip.l2BytesPerDie));
  return {pastL2, std::min(pastL2, missedBy(1, double(chip.lastLevelBytes)))};
}

double Grid::warmDistance(const Reads& reads) const {
  const Chip& chip = facts_.chip;
  const double missed = reads.pastL2 / std::max(missedBy(chip.dies, 0), 1.0);
  const double cold = std::min(missed, reads.fromMemory / std::max(missedBy(1, 0), 1.0));
  return std::lerp(cold, missed, kLastLevelDistance);
}

int Grid::bestGroup() const {
  // Where a die has whole products, and its L2 holds their operands, any order will do.
  const PerAxis<int64_t>& extents = facts_.problem.expected;
  const double product = extents.k * (extents.m * facts_.operands.m.bytesPerPoint +
                                      extents.n * facts_.operands.n.bytesPerPoint);
  if (tiles.batch >= facts_.chip.dies && 2 * product < facts_.chip.l2BytesPerDie) return 1;
  int best = 1;
  double fewest = std::numeric_limits<double>::max();
  for (int group = 1; group <= std::min<int64_t>(tiles.m, 16); ++group) {
    const PerAxis<double> together = window(group, facts_.chip.dies);
    double bytes = 0;
    for (const Axis rows : kRowAxes)
      bytes += together[rows] * schedule_.tile[rows] * facts_.operands[rows].bytesPerPoint;
    // A last group that is short costs every workgroup a division by a variable.
    if (tiles.m % group != 0) bytes *= 1.15;
    if (bytes < fewest) std::tie(best, fewest) = std::pair(group, bytes);
  }
  return best;
}

}  // namespace lanewise::gemm

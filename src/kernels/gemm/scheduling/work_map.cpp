#include "kernels/gemm/scheduling/work_map.h"

#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

/// The hardware deals workgroups to the dies in turn.
int64_t workgroupAt(int64_t place, int64_t total, int dies) {
  for (int die = 0;; ++die) {
    const int64_t run = ceilDiv(total - die, dies);
    if (place < run) return place * dies + die;
    place -= run;
  }
}

}  // namespace

WorkMap<int64_t> workMapOf(const Problem& problem, const Schedule& schedule, const Chip& chip) {
  int64_t tiles = problem.expected.batch;
  for (const Axis axis : kRowAxes) tiles *= ceilDiv(problem.expected[axis], schedule.tile[axis]);
  return workMapOf(problem, schedule, chip, tiles, problem.expected.k, std::divides());
}

Schedule withSlices(Schedule schedule, int64_t slices) {
  schedule.splitGroups = static_cast<int>(ceilDiv(slices, schedule.splitK / schedule.splitGroups));
  schedule.splitK = static_cast<int>(slices);
  schedule.splitTail = 0;
  return schedule;
}

std::vector<int64_t> workgroupsOf(const WorkMap<int64_t>& map, int dies, int64_t tile) {
  if (tile < map.whole) return {workgroupAt(tile, map.whole, dies)};
  std::vector<int64_t> numbers;
  for (int64_t place = tile - map.whole; place < map.cut * map.slices; place += map.cut)
    numbers.push_back(map.whole + workgroupAt(place, map.cut * map.slices, dies));
  return numbers;
}

}  // namespace lanewise::gemm

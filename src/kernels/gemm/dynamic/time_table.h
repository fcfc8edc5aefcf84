#pragma once

#include "kernels/gemm/dynamic/size_grid.h"
#include "kernels/gemm/scheduling/scheduler.h"

namespace lanewise::gemm {

/// A schedule, with its estimated time in each cell of a grid over the least of any schedule's.
struct TimeRow {
  Candidate candidate;
  std::vector<float> ratios;
};

/// The rows of the schedules that rank best at `anchors` sizes, and of their forms with
/// `split_tail`.
Result<std::vector<TimeRow>> timeTable(const Problem& problem, const Target& target,
                                       const Constraints& constraints, const SizeGrid& grid,
                                       int anchors);

}  // namespace lanewise::gemm

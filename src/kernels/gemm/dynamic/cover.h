#pragma once

#include "kernels/gemm/dynamic/size_grid.h"
#include "kernels/gemm/scheduling/scheduler.h"

// Chooses the few kernels that serve a problem of dynamic sizes, and the sizes that each serves.
//
//  1. The scheduler ranks its schedules for several sizes, as if each were static.
//  2. Each of the best is estimated in every cell of the `SizeGrid`, both as it is and with its
//     split settled at launch. The least of those times stands for what a static compile gives.
//  3. Kernels are taken one by one, each the one that brings the set nearest to those times, for as
//     long as that is worth a compile.
//  4. The grid is cut into few boxes, each of which goes to one kernel.
namespace lanewise::gemm {

/// One kernel's share of the sizes.
struct RangePart {
  /// Those at the grid's edge have no end there, so the parts together have every size.
  std::vector<SizeBox> boxes;
  /// The ends of its cells, with the middle one first.
  std::vector<PerAxis<int64_t>> cellEnds;
  /// The best over all its cells first, each with its plan and estimate for the middle one.
  std::vector<Candidate> candidates;
};

struct CoverLimits {
  int kernels = 1;
  size_t candidates = 1;  ///< For each part.
};

Result<std::vector<RangePart>> coverSizes(const Problem& problem, const Target& target,
                                          const Constraints& constraints, const SizeBox& range,
                                          const CoverLimits& limits);

}  // namespace lanewise::gemm

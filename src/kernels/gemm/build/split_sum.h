#pragma once

#include "kernels/gemm/build/work.h"
#include "kernels/gemm/scheduling/plan.h"

namespace lanewise::gemm {

/// Adds up the slices of a split along k, with no floating-point atomics and no waiting.
///
/// Every workgroup stores its sums to scratch and bumps its tile's counter. The last to arrive adds
/// all the slices from first to last, so the result does not depend on which one that is. With
/// `split_groups`, that happens twice: within each group of slices, and then among the groups.
///
/// Takes this workgroup's sums, in bands of rows, and gives the totals. It leaves the builder in
/// the branch that only the workgroup with the totals takes.
std::vector<Tiles> sumSlices(TileBuilder& tiles, const Facts& facts, const Schedule& schedule,
                             const Plan& plan, const Work& work, std::vector<Tiles> bands);

}  // namespace lanewise::gemm

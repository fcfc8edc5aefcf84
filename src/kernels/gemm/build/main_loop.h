#pragma once

#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "kernels/gemm/build/work.h"
#include "kernels/gemm/scheduling/layouts.h"

namespace lanewise::gemm {

/// The extents of the axes that a schedule pads, and 0 for the others.
PerAxis<Polynomial> limitsOf(const Problem& problem, const Schedule& schedule);

/// Builds the K loop of one workgroup, and gives its sums: a tile for each value that the rhs
/// yields, and then what a row factor carries. The facts, the schedule, the plan and the layouts
/// are those of one such part.
Tiles multiply(TileBuilder& tiles, lw::ContractionOp contraction, const Facts& facts,
               const Schedule& schedule, const Plan& plan, const KernelLayouts& layouts,
               const Work& work);

/// What the back end must know of a kernel with that loop. Here they are those of all the parts.
lw::KernelConfig configOf(const Facts& facts, const Schedule& schedule, const Plan& plan);

}  // namespace lanewise::gemm

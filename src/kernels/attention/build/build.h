#pragma once

#include "dialect/attention.h"
#include "kernels/attention/problem.h"
#include "kernels/attention/schedule.h"

namespace lanewise::attention {

/// Replaces the kernel's `lw.attention` by tile ops. `slices` is the schedule's split, or a size
/// that stands for it. Unless it is 1, the kernel gains the buffers that `mergeSlices` describes.
Status build(mlir::func::FuncOp kernel, const Problem& problem, const Schedule& schedule,
             const Polynomial& slices);

}  // namespace lanewise::attention

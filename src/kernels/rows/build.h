#pragma once

#include "dialect/rows.h"
#include "kernels/rows/schedule.h"

namespace lanewise::rows {

/// Replaces the kernel's `lw.rows` by the tile ops of one of its launches. The op must be in the
/// form that the schedule's split calls for (kernels/rows/folds.h). A split adds buffers: one for
/// each of the `sharedFolds`, with an element for each slice of each row, and then the counters.
Status build(mlir::func::FuncOp kernel, const Schedule& schedule, int launch, bool strict = false);

}  // namespace lanewise::rows

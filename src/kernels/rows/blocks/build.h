#pragma once

#include "dialect/rows.h"
#include "hardware/chip.h"
#include "kernels/rows/schedule.h"

namespace lanewise::rows {

/// Writes the tile ops of a schedule with blocks before `op`, which must have a nest. With
/// `strict`, a product is rounded before it is added.
void buildBlocks(lw::RowsOp op, const Schedule& schedule, const Target& target, bool strict);

}  // namespace lanewise::rows

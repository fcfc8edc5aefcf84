#pragma once

#include "layout/tile_layout.h"
#include "target/instruction.h"

namespace lanewise::gemm {

/// An operand in the order that lanes consume it: a lane's run along k, the lanes, and then the
/// instructions down the `extent` rows of the tile. `run` is the points along k in one load.
TileLayout packedOperand(const Instruction& instruction, bool swapped, Axis rows, int extent,
                         int run);

/// Whether `tile` stores each element of some rows along `rows`, and some k, once and unswizzled.
bool isPackingOf(const TileLayout& tile, Axis rows);

/// A tile of sums, in the order that lanes produce it.
TileLayout packedResult(const Instruction& instruction, bool swapped, const PerAxis<int>& tile);

}  // namespace lanewise::gemm

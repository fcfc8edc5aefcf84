#pragma once

#include "dialect/rows.h"
#include "kernels/rows/problem.h"

namespace lanewise::rows {

/// From the op's two forms (kernels/rows/folds.h). `sliced` is null if there is no such form. A
/// dynamic extent is expected to be large.
Problem problemOf(lw::RowsOp whole, lw::RowsOp sliced);

/// Nothing unless one pass folds the rows, and a block of them would share something: elements, as
/// overlapping windows do, or vectors, as in a transposition with nothing to fold.
std::optional<Nest> nestOf(lw::RowsOp whole);

}  // namespace lanewise::rows

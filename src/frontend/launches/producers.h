#pragma once

#include "frontend/fuse/program_builder.h"

// A producer is an op that computes an operand of a product. In the product's K loop it costs no
// launch and no trip through memory, but it is computed again for each tile that reads it: a GELU
// on the lhs once for each column of tiles. Whether that is the quicker depends on the op, the
// sizes and the chip, so both forms are built and estimated.
namespace lanewise::frontend {

/// Builds the function's kernels with these values passing through memory.
using Former = llvm::function_ref<Result<FormedProgram>(const llvm::DenseSet<mlir::Value>& stored)>;

/// The kernels with each producer where it is best, or where `options` want it. Notes give the
/// estimates. It builds the function at most four times.
Result<FormedProgram> placeProducers(Former form, const ImportOptions& options);

}  // namespace lanewise::frontend

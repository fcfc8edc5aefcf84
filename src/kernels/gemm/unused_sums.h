#pragma once

#include "dialect/dialect.h"

namespace lanewise::gemm {

/// A condition of the epilogue that is the same for a whole batch, and without which nothing that
/// is written depends on the sums. Null if there is none.
///
/// Where only the device knows how much work there is, a launch has batches to spare. Their results
/// are `select(used[b], sum, 0)`, and their workgroups need not multiply.
mlir::Value whetherSumsAreUsed(lw::ContractionOp contraction);

}  // namespace lanewise::gemm

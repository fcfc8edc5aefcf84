#pragma once

#include "dialect/dialect.h"
#include "kernels/gemm/scheduling/problem.h"

// What the scheduler and the builder need to know of an operand's codes and scales.
namespace lanewise::gemm {

/// The read of an operand's codes: what an `lw.code_value` takes, or a bare fp8. Else null.
lw::ReadOp codesOf(mlir::Region& region);
/// Null if it has none.
lw::GroupScaleOp groupScaleOf(mlir::Region& region);

/// Fills in `codes` and `scale`, and the type of an E2M1 that goes in bare.
void describeCodes(mlir::Region& region, Operand& operand);

}  // namespace lanewise::gemm

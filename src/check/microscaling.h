#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace lanewise::check {

/// Writes out the scalar `arith.scaling_*` ops, and conversions to f8E8M0FNU, as the OCP's
/// microscaling formats define them. Upstream's own expansion takes the scale 2^-127 for zero, and
/// overflows where a scale alone does not fit the result's type.
void expandMicroscaling(mlir::func::FuncOp function);

}  // namespace lanewise::check

#pragma once

#include <mlir/IR/Builders.h>

namespace lanewise {

/// Computes a float of a scalar program again in f32, with no rounding to 16 bits in the sums,
/// products, quotients and choices that it comes from. A kernel with `MovedRoundings` must compute
/// each factor that it takes out of an operand so, since that is how the check computes it.
mlir::Value unrounded(mlir::ImplicitLocOpBuilder& builder, mlir::Value value);

}  // namespace lanewise

#pragma once

#include <mlir/IR/Value.h>

namespace lanewise {

/// A float of a scalar program is at least this, unless it is NaN. For `mean(x * x) + epsilon` that
/// is epsilon, and for a value that nothing is known of it is minus infinity.
double leastOf(mlir::Value value);

}  // namespace lanewise

#pragma once

#include "dialect/build/number.h"
#include "hardware/architecture.h"

namespace lanewise::scalar {

/// A float of 8 bits or fewer, for which LLVM has no type.
bool isFp8(mlir::Type type);

/// Exact.
Number extendFp8(const Number& x, mlir::Type to, const Architecture& architecture);

/// Rounds to nearest even. Overflow gives infinity, or NaN in a type that has none, or the largest
/// number in one that has neither.
Number roundToFp8(const Number& x, mlir::Type to, const Architecture& architecture);

}  // namespace lanewise::scalar

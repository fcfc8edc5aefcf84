#pragma once

#include <optional>

#include "dialect/build/number.h"

namespace lanewise::scalar {

/// `erf` and `tanh` of an f32, in about 20 instructions, for hardware with an accurate exponential.
/// Near zero each is a polynomial. Further out it is 1 less something small, and so needs only the
/// hardware's own exponential and reciprocal. Nothing for another op.
std::optional<Number> expandActivation(mlir::Operation* op, const Number& x);

}  // namespace lanewise::scalar

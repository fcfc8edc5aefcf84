#pragma once

#include "check/sum.h"

namespace lanewise::check {

/// The bounds of a float accumulator's initial value times its terms, multiplied in any order in
/// f32 or f64, and rounded once. `buildTerm` gives one factor.
Result<Bounds> boundProduct(Builder& b, const Accumulator& accumulator,
                            const BuildFactors& buildTerm);

}  // namespace lanewise::check

#pragma once

#include "compiler/compiler.h"

namespace lanewise {

/// Values for a bundle's sizes that meet its requirements, spread evenly over the logarithms of
/// their `ranges`, and in the order of the work that they make. Each range must have an end.
std::vector<std::vector<int64_t>> sizesAcross(const Bundle& bundle,
                                              std::span<const gemm::Interval> ranges);

}  // namespace lanewise

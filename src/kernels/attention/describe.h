#pragma once

#include "dialect/attention.h"
#include "kernels/attention/problem.h"

namespace lanewise::attention {

/// For the given values of the kernel's sizes s0, s1, ...
Problem problemOf(lw::AttentionOp op, std::span<const int64_t> sizes);

}  // namespace lanewise::attention

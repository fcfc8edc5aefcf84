#pragma once

#include "kernels/gemm/options.h"
#include "kernels/gemm/scheduling/problem.h"
#include "kernels/kernel_call.h"

namespace lanewise::gemm {

/// Rewrites the quantised operands of a product so that its kernel can be quick:
///
///  - Codes are read as elements of their own width, and become an `lw.code_value`.
///  - A factor for a whole row moves to the epilogue, and one for a group of k becomes an
///    `lw.group_scale`, unless it is to be `strict`.
///  - An f8E4M3FN goes in halved where the instructions take only f8E4M3FNUZ.
///
/// docs/quantised.md describes each. Returns whether anything changed.
bool readCodes(KernelCall& kernel, const Target& target, const Options& options, bool strict);

/// The problem that the kernel's product would be after that.
Problem problemWithCodes(KernelCall kernel, const Target& target, const Options& options,
                         bool strict);

}  // namespace lanewise::gemm

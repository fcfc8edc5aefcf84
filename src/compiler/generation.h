#pragma once

#include <variant>

#include "compiler/compiler.h"
#include "kernels/attention/kernel_set.h"
#include "kernels/gemm/kernel_set.h"
#include "kernels/rows/kernel_set.h"

namespace lanewise {

/// A kernel of any family, ready to be scheduled.
using AnyKernel = std::variant<gemm::PendingKernel, KernelCall>;
using AnyKernelSet = std::variant<gemm::KernelSet, rows::KernelSet, attention::KernelSet>;

const KernelCall& callOf(const AnyKernel& kernel);

/// The code for a function's kernels. Those that do the same work share one set.
struct GeneratedCode {
  std::vector<AnyKernelSet> sets;
  std::vector<size_t> setOf;  ///< By kernel.
};

/// Schedules every distinct kernel, so that a refusal comes at once, and then generates them. Both
/// steps use all the cores, and give what one core would.
Result<GeneratedCode> generateAll(std::span<const AnyKernel> kernels,
                                  const CompileOptions& options);

}  // namespace lanewise

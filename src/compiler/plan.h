#pragma once

#include "compiler/generation.h"
#include "frontend/frontend.h"

namespace lanewise {

/// A function as the kernels to schedule, after each family's rewrites.
struct KernelPlan {
  Program program;                 ///< Its `interface` has the scratch, in its one variant.
  std::vector<AnyKernel> kernels;  ///< In launch order.
};

/// Each `Rewrite` of the front end is made, unless the user has something that only the product as
/// it is written can use: a tuning result for it, packed weights, or settings that no other kernel
/// would take.
Result<KernelPlan> planKernels(std::string_view source, std::string_view fileName,
                               mlir::MLIRContext& context, const CompileOptions& options);

}  // namespace lanewise

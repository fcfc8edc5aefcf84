#pragma once

#include "frontend/judge.h"
#include "frontend/launches/formed_kernel.h"

namespace lanewise::frontend {

/// Replaces each product, the softmax of its rows and the product of that, by one `lw.attention`,
/// wherever online_form.h's rule applies and the judge finds that the kernel can be compiled. Notes
/// say which roundings moved. False if nothing was replaced.
bool fuseAttention(std::vector<FormedKernel>& kernels, const Bundle& interface, const Judge& judge);

/// A product takes no lookups that change along k, so such an operand is copied by a kernel of its
/// own. But attention does, and this finds the ops of those that read such a copy, as of a paged
/// cache.
llvm::DenseSet<mlir::Operation*> opsThatCouldGather(std::span<const FormedKernel> kernels);

}  // namespace lanewise::frontend

#pragma once

#include "kernels/built_kernel.h"
#include "kernels/gemm/dynamic/size_grid.h"
#include "kernels/gemm/explanation.h"
#include "kernels/gemm/pending_kernel.h"

// What the host must know of a product's kernel: when it runs, on what grid, with what scratch.
namespace lanewise::gemm {

/// Whether the problem's extents lie in one of the boxes.
Expr liesIn(std::span<const SizeBox> boxes, const Problem& problem, const KernelCall& call);

/// The extents that follow from the ranges of the bundle's sizes.
SizeBox rangeOf(const Problem& problem, const KernelCall& call, std::span<const Interval> ranges);

/// Fills in the launch and its scratch, from the report and the code, and adds notes on the types.
void describeLaunch(BuiltKernel<KernelReport>& built, const PendingKernel& kernel,
                    const Expr& guard, const Target& target);

}  // namespace lanewise::gemm

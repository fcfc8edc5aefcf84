#pragma once

#include "kernels/gemm/pending_kernel.h"

// Weights are packed once, but quantised activations come as their producer left them. Each column
// of tiles then does the same work on them again, and a short launch beforehand may be quicker:
//
//  - Where the instructions take only f8E4M3FNUZ, it halves the codes.
//  - It stores the scales by group and not by row. A step then needs a few cache lines of them,
//    and not one for each row.
namespace lanewise::gemm {

/// The launch for whichever of those saves the most, if any does. `kernel` then reads its result.
std::optional<PendingKernel> prepareLhs(PendingKernel& kernel, const Target& target,
                                        std::vector<Scratch>& scratch);

}  // namespace lanewise::gemm

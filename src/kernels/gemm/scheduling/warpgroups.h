#pragma once

#include "kernels/gemm/scheduling/plan.h"

// What is different about a plan whose instruction is a `wgmma`.
namespace lanewise::gemm {

/// The rows of the operand that the instruction takes first, 64 for each warpgroup.
inline Axis stackedAxis(bool swapped) { return swapped ? Axis::N : Axis::M; }

/// Whether whole warpgroups lie along that axis alone, and both operands pass through LDS.
bool formsWarpgroups(const Schedule& schedule);

/// The most instructions along k that one `lw.mma` may have, of the `steps` in a K step.
int deepestSlice(const Instruction& instruction, int steps);

/// Whether the products of each slice are added up apart, and then added to the sums.
inline bool addsApart(const Plan& plan) {
  return plan.instruction->sumBits.has_value() || plan.addsScaledSums();
}

/// Whether an operand that could be copied would then lie in LDS as the instruction needs it.
bool isReadyAsCopied(const Facts& facts, const Plan& plan, Axis rows);

/// Whether the copy unit can take it.
bool allowsTensorCopies(const Facts& facts, Axis rows);

/// Whether LDS has room for the products of two steps to be in flight, as `prefetch_fragments`
/// asks.
bool allowsOverlap(const Schedule& schedule, const Plan& plan);

/// All that a workgroup needs, if a band of its epilogue takes `epilogueBytes`.
int warpgroupLdsBytes(const Facts& facts, const Schedule& schedule, const Plan& plan,
                      int epilogueBytes);

}  // namespace lanewise::gemm

#pragma once

#include "kernels/gemm/scheduling/plan.h"

// The part of a plan that is about quantised operands: how codes are decoded, and where scales go.
namespace lanewise::gemm {

/// Whether the instruction has operands for all the problem's scales.
bool takesScalesOf(const Instruction& instruction, const Problem& problem);
/// Whether sums of that instruction can take them, in the instruction or after it.
bool canScaleSums(const Instruction& instruction, const Problem& problem);

/// Whether an operand's codes pass through LDS as they are, and are decoded as they are read. So it
/// is with a copy, which can change nothing.
inline bool decodesAfterLds(const Operand& operand, const Schedule& schedule) {
  return operand.codes && schedule.path(operand.rows) == Path::Async;
}

/// Fills in `decoding`, `stagedBits` and `sideReads`.
void planDecoding(const Facts& facts, const Schedule& schedule, Axis rows, Plan& plan);

/// Fits the slices to the groups, if scales go to the sums. A wave takes `instructions` along k in
/// each step.
Obstacle planSlices(const Facts& facts, const Schedule& schedule, int instructions, Plan& plan);

/// This needs the slices.
ScalePlan planScale(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows);

}  // namespace lanewise::gemm

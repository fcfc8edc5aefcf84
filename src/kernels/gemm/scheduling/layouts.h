#pragma once

#include "kernels/gemm/scheduling/plan.h"
#include "target/staging.h"

namespace lanewise::gemm {

/// Where a schedule puts every element.
struct KernelLayouts {
  PerAxis<OperandLayouts> operands;  ///< By the axis of their rows.
  /// With a k bit on the waves for each doubling of `waves_k`.
  TileLayout accumulator;
  /// The same, with any partial sums that the instruction itself keeps.
  TileLayout nativeAccumulator;
  /// Of the operands' scales, where they go to `lw.mma`. Their k counts the plan's `scaleUnit`s.
  PerAxis<OperandLayouts> scales;
};

KernelLayouts layoutsOf(const Facts& facts, const Schedule& schedule, const Plan& plan);

/// One wave's slice of an operand, one instruction high, with k relabelled to give each lane `run`
/// adjacent elements.
LinearLayout sliceOf(const Instruction& instruction, bool swapped, Axis rows, int run);

}  // namespace lanewise::gemm

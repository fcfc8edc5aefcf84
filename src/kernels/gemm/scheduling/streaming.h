#pragma once

#include "kernels/gemm/scheduling/step_cost.h"

// Non-temporal loads. On the chiplet GPUs, memory delivers more of the lines that the last-level
// cache need not keep. But a line that no cache keeps comes from memory each time that it is
// wanted. So they suit the weights of a product with few rows, and not an operand that tiles share.
namespace lanewise::gemm {

/// The operands that are too large to stay in the caches and of which this schedule reads each line
/// once. None, on a chip that gains nothing by it.
NonTemporal nonTemporalOperands(const Facts& facts, const Schedule& schedule, const Plan& plan,
                                const Terms& terms);

/// The bytes that memory could deliver at its best while it serves a launch of `allSteps` steps,
/// which with plain loads would fetch `bytes`.
double costOfMemoryReads(const Facts& facts, const Schedule& schedule, const StepCost& step,
                         double allSteps, double bytes, const Terms& terms);

}  // namespace lanewise::gemm

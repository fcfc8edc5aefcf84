#pragma once

#include "kernels/gemm/scheduling/plan.h"
#include "schedule/estimate.h"

namespace lanewise::gemm {

struct Terms;

/// What one workgroup asks of its unit in one K step.
struct StepCost {
  double products = 0, arithmetic = 0, ldsAccesses = 0, loads = 0;  ///< Instructions per wave.
  double ldsReadCycles = 0, ldsWriteCycles = 0;
  double ldsBytes = 0;
  double passingCycles = 0;       ///< To pass its loads through the L1, were they all hits.
  double cacheCycles = 0;         ///< The same, with the misses.
  PerAxis<double> bytes;          ///< From L2, by the axis of the operand's rows.
  PerAxis<double> repeatedBytes;  ///< Of those, what the workgroup has fetched before.
  double burstShare = 0;  ///< Of the step, for which registers wait to be refilled together.
};

/// The `resident` workgroups of a unit share its L1.
StepCost stepCostOf(const Facts& facts, const Schedule& schedule, const Plan& plan, double resident,
                    const Terms& terms);

}  // namespace lanewise::gemm

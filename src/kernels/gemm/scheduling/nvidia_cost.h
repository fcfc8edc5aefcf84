#pragma once

#include "kernels/gemm/scheduling/plan.h"
#include "schedule/estimate.h"

namespace lanewise::gemm {

/// The estimate of a product on NVIDIA's chips. They have no timing model, so nothing in it is
/// fitted to one. `python -m bench.nvidia.estimate` holds it against published times.
Estimate estimateForNvidia(const Facts& facts, const Schedule& schedule, const Plan& plan);

}  // namespace lanewise::gemm

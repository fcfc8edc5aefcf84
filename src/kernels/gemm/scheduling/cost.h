#pragma once

#include "kernels/gemm/scheduling/tilings.h"
#include "schedule/estimate.h"

namespace lanewise::gemm {

struct Terms;
/// Those of kernels/gemm/scheduling/terms.h. Only their fitter passes others.
const Terms& fittedTerms();

Estimate estimate(const Facts& facts, const Schedule& schedule, const Plan& plan,
                  const Terms& terms = fittedTerms());

/// Seconds. It picks the tilings whose pipelines are worth estimating.
double roughEstimate(const Facts& facts, const Tiling& tiling);

}  // namespace lanewise::gemm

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

/// The operands that are too large to stay in the caches and of which this schedule reads each line
/// once, on a chip whose memory delivers more if it is told so.
NonTemporal nonTemporalOperands(const Facts& facts, const Schedule& schedule, const Plan& plan,
                                const Terms& terms);

}  // namespace lanewise::gemm

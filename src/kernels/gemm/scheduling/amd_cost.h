#pragma once

#include "kernels/gemm/scheduling/cost.h"

namespace lanewise::gemm {

/// The time of a product on an AMD chip, before anything that is folded into it.
Estimate estimateForAmd(const Facts& facts, const Schedule& schedule, const Plan& plan,
                        const Terms& terms);

}  // namespace lanewise::gemm

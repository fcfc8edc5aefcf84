#pragma once

#include "kernels/attention/cost.h"

namespace lanewise::attention {

/// The schedules that meet the constraints, the quickest first. An error if there is none.
Result<std::vector<Candidate>> rankSchedules(const Problem& problem, const Target& target,
                                             const Constraints& constraints);

}  // namespace lanewise::attention

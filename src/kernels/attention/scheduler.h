#pragma once

#include "kernels/attention/cost.h"

namespace lanewise::attention {

/// The schedules that meet the constraints, the quickest first. An error if there is none.
/// `fitted` are the terms for AMD.
Result<std::vector<Candidate>> rankSchedules(const Problem& problem, const Target& target,
                                             const Constraints& constraints,
                                             const Terms& fitted = {});

/// The first `count`, with only a few pipelines of any one tile, so that they differ in more than a
/// detail.
std::vector<Candidate> variedBest(std::span<const Candidate> ranked, size_t count);

}  // namespace lanewise::attention

#pragma once

#include "kernels/rows/cost.h"

namespace lanewise::rows {

/// The schedules in which each lane computes a block of the nest's rows, with their estimates.
std::vector<Candidate> blockSchedules(const Problem& problem, const Target& target,
                                      const Constraints& constraints);

}  // namespace lanewise::rows

#pragma once

#include <functional>
#include <vector>

#include "kernels/gemm/scheduling/cost.h"
#include "schedule/assumption.h"

namespace lanewise::gemm {

struct Candidate {
  Schedule schedule;
  Plan plan;
  Estimate estimate;
};

/// How many tilings a ranking looks into. A quick one suits a choice that is ranked again later.
enum class Effort { Quick, Full };

/// Up to `count` legal schedules that meet the constraints, the best first. If there is none, the
/// error says what stops the one that came nearest.
Result<std::vector<Candidate>> rankSchedules(const Problem& problem, const Target& target,
                                             const Constraints& constraints, size_t count,
                                             Effort effort = Effort::Full,
                                             const Terms& terms = fittedTerms());

/// The instructions that a contraction may use, each with whether it takes the operands swapped.
std::vector<std::pair<const Instruction*, bool>> usableInstructions(const Problem& problem,
                                                                    const Target& target,
                                                                    const Constraints& constraints);

/// Every legal schedule of a contraction that the ranking could give, in no order and with no
/// shortcuts.
void forEachSchedule(const Problem& problem, const Target& target, const Constraints& constraints,
                     const std::function<void(const Candidate&)>& visit);

/// What the sizes must satisfy for a kernel with this schedule to be right.
std::vector<Assumption> assumptionsOf(const Problem& problem, const Target& target,
                                      const Schedule& schedule);

}  // namespace lanewise::gemm

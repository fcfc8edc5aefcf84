#include "kernels/attention/explanation.h"

#include "kernels/explanation_json.h"
#include "kernels/wording.h"

namespace lanewise::attention {
namespace {

nlohmann::ordered_json jsonOf(const Candidate& candidate) {
  return candidateJson(candidate.schedule.fields(), candidate.estimate, candidate.workgroupsPerUnit,
                       candidate.registers);
}

std::string planOf(const Problem& problem, const Schedule& schedule) {
  std::string text = fmt::format("a workgroup takes {} queries, and {} keys per step",
                                 schedule.tileM, schedule.tileK);
  if (isBalanced(problem, schedule))
    return text + "; the device splits each sequence by its length";
  if (schedule.split > 1) text += fmt::format("; {} share a query's keys", schedule.split);
  return text;
}

}  // namespace

std::string explanationText(const KernelReport& kernel, const Launch& launch) {
  const Problem& problem = kernel.problem;
  const Schedule& schedule = kernel.candidates.front().schedule;
  const Estimate& estimate = kernel.candidates.front().estimate;
  std::string text = fmt::format(
      "kernel {}{}\n  attention of m queries on k keys of {}, with values of n; {}\n  {}\n{}",
      kernel.symbol, kernel.guard.empty() ? "" : ", for " + kernel.guard, problem.depth,
      extentsText(kAxes, problem.extents, problem.expected), planOf(problem, schedule),
      scheduleText(launch));
  text += fmt::format(
      "  estimated {}, bound by {}\n"
      "    each alone: matrix {}, vector {}, lds {}, cache {}, memory {}\n",
      microseconds(estimate.seconds), estimate.bottleneck(), microseconds(estimate.matrixSeconds),
      microseconds(estimate.vectorSeconds), microseconds(estimate.ldsSeconds),
      microseconds(estimate.cacheSeconds), microseconds(estimate.memorySeconds));
  if (kernel.candidates.size() > 1) text += "  runners-up, by what they change:\n";
  for (const Candidate& other : std::span(kernel.candidates).subspan(1)) {
    text += fmt::format(
        "    {:+6.1f}%  {:<7}  {}\n", 100 * (other.estimate.seconds / estimate.seconds - 1),
        other.estimate.bottleneck(), difference(schedule.fields(), other.schedule.fields()));
  }
  for (const std::string& note : kernel.notes) text += "  note: " + note + "\n";
  return text;
}

nlohmann::ordered_json explanationJson(const KernelReport& kernel, const Launch& launch) {
  nlohmann::ordered_json entry = kernelJson(kernel, launch, jsonOf);
  entry["extents"]["depth"] = kernel.problem.depth;
  return entry;
}

}  // namespace lanewise::attention

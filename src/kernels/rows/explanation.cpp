#include "kernels/rows/explanation.h"

#include "kernels/explanation_json.h"
#include "kernels/rows/blocks/block.h"
#include "kernels/wording.h"

namespace lanewise::rows {
namespace {

using Json = nlohmann::ordered_json;

std::string planOf(const Problem& problem, const Schedule& schedule) {
  if (schedule.blocks) {
    const Block block(*problem.nest, schedule);
    return fmt::format(
        "each lane computes a block of {} out of {} rows, and reads each element once",
        fmt::join(llvm::reverse(block.sizes()), "x"),
        fmt::join(llvm::reverse(problem.nest->counts), "x"));
  }
  if (!problem.sliced) return "each lane takes the points of its rows in order";
  const Effort& effort = schedule.split > 1 ? *problem.sliced : problem.whole;
  const int sweeps = schedule.loops ? effort.passes : effort.launches;
  std::string text = fmt::format("a row is shared by {} lanes", schedule.lanesK * schedule.wavesK);
  if (schedule.split > 1) text += fmt::format(" in each of {} workgroups", schedule.split);
  text += sweeps == 1 ? ", and is read once" : fmt::format(", and is read {} times", sweeps);
  return effort.launches == 1 ? text : fmt::format("{}, in {} launches", text, effort.launches);
}

Json jsonOf(const Candidate& candidate) {
  return candidateJson(candidate.schedule.fields(), candidate.estimate, candidate.workgroupsPerUnit,
                       candidate.registers);
}

}  // namespace

std::string explanationText(const KernelReport& kernel, const Launch& launch) {
  const Problem& problem = kernel.problem;
  const Schedule& schedule = kernel.candidates.front().schedule;
  const Estimate& estimate = kernel.candidates.front().estimate;
  std::string text =
      fmt::format("kernel {}{}\n  rows; {}\n  {}\n{}", kernel.symbol,
                  kernel.guard.empty() ? "" : ", for " + kernel.guard,
                  extentsText(std::array{Axis::M, Axis::K}, problem.extents, problem.expected),
                  planOf(problem, schedule), scheduleText(launch));
  text += fmt::format(
      "  estimated {}, bound by {}\n    each alone: vector {}, cache {}, memory {}, latency {}\n",
      microseconds(estimate.seconds), estimate.bottleneck(), microseconds(estimate.vectorSeconds),
      microseconds(estimate.cacheSeconds), microseconds(estimate.memorySeconds),
      microseconds(estimate.latencySeconds));
  if (kernel.candidates.size() > 1) text += "  runners-up, by what they change:\n";
  for (const Candidate& other : std::span(kernel.candidates).subspan(1)) {
    text += fmt::format(
        "    {:+6.1f}%  {:<7}  {}\n", 100 * (other.estimate.seconds / estimate.seconds - 1),
        other.estimate.bottleneck(), difference(schedule.fields(), other.schedule.fields()));
  }
  for (const std::string& note : kernel.notes) text += "  note: " + note + "\n";
  return text;
}

Json explanationJson(const KernelReport& kernel, const Launch& launch) {
  return kernelJson(kernel, launch, jsonOf);
}

}  // namespace lanewise::rows

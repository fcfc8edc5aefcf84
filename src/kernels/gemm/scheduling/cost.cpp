// The estimate of any kernel of the family: a vendor's for the product, and what goes with it.
#include "kernels/gemm/scheduling/cost.h"

#include <algorithm>
#include <cmath>

#include "kernels/gemm/scheduling/amd_cost.h"
#include "kernels/gemm/scheduling/nvidia_cost.h"
#include "kernels/gemm/scheduling/terms.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

/// The rows arrive, each workgroup goes through all their points, and each fold takes a trip
/// through the lanes and LDS. In the K loop, a workgroup has only its own tiles, and need not wait.
double foldingSeconds(const Facts& facts, const Schedule& schedule, const Estimate& product) {
  constexpr double kCyclesPerFold = 300, kSlowF64 = 16;
  const auto& [folds, length, isInF64, isInLoop] = facts.problem.folding;
  const Architecture& architecture = facts.architecture;
  // Where no matrix instruction takes f64, the vector unit is many times slower at it.
  const bool isSlow =
      isInF64 && std::ranges::none_of(instructionsOf(architecture), [](const Instruction& row) {
        return row.lhs().type == ElementType::F64 && row.signature != Signature::Fma;
      });
  const int64_t waves = ceilDiv(product.workgroups, facts.chip.units) * schedule.waveCount();
  const double rows =
      isInLoop ? double(schedule.tile.m) / schedule.splitK : facts.problem.expected.m;
  const double perLane =
      rows * facts.problem.expected.k / (schedule.waveCount() * architecture.waveSize);
  const double arithmetic = perLane * length * (isSlow ? kSlowF64 : 1) * architecture.issueCycles *
                            ceilDiv(waves, architecture.simdsPerUnit);
  // The K loop loads the terms apart from the lhs, which takes about as long as to add them up.
  if (isInLoop) return (2 * arithmetic + kCyclesPerFold) / facts.chip.peakHertz;
  // Each round of workgroups waits for its rows and folds them before it loads any weights.
  const double wait =
      facts.chip.memoryLatencySeconds + folds * kCyclesPerFold / facts.chip.peakHertz;
  return std::ceil(product.rounds) * wait + arithmetic / facts.chip.peakHertz;
}

Estimate estimateElementwise(const Facts& facts) {
  const Problem& problem = facts.problem;
  double bytes = 0;
  for (const auto* transfers : {&problem.epilogue.reads, &problem.writes}) {
    for (const Transfer& transfer : *transfers) bytes += bitsOf(transfer.type) / 8.0;
  }
  bytes *= double(problem.expected.batch) * problem.expected.m * problem.expected.n;
  Estimate result{.memorySeconds = bytes / facts.chip.memoryBytesPerSecond,
                  .latencySeconds = facts.chip.memoryLatencySeconds};
  result.seconds = facts.chip.launchSeconds + result.memorySeconds + result.latencySeconds;
  return result;
}

}  // namespace

const Terms& fittedTerms() {
  static constexpr Terms kFitted;
  return kFitted;
}

Estimate estimate(const Facts& facts, const Schedule& schedule, const Plan& plan,
                  const Terms& terms) {
  if (!plan.instruction) return estimateElementwise(facts);
  Estimate result = facts.architecture.isReassembled ? estimateForNvidia(facts, schedule, plan)
                                                     : estimateForAmd(facts, schedule, plan, terms);
  if (facts.problem.folding.folds > 0) result.seconds += foldingSeconds(facts, schedule, result);
  if (plan.maySpill) result.seconds *= 2;
  // ptxas orders a loop as it likes, so only an asynchronous copy is sure to stay trips ahead. It
  // also needs a move for each register of a wide load that feeds `mma`. The factor is a guess.
  for (const Axis rows : kRowAxes) {
    if (facts.architecture.isReassembled && schedule.path(rows) != Path::Async &&
        schedule.path(rows) != Path::Tensor && !facts.operands[rows].packed) {
      result.seconds *= 1.25;
    }
  }
  return result;
}

}  // namespace lanewise::gemm

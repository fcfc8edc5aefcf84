// The products' side of reestimate.h.
#include "reestimate.h"

#include "kernels/gemm/scheduling/terms.h"

namespace lanewise::gemm {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Terms, missBytesPerCycle, coldLatency, queueing, l2Queueing,
                                   chipletReadCost, chipletWriteCost, cacheReach, sharedLineLoss,
                                   largeFaceEnergy, unitEnergy, voltagePower, pipesOverlap,
                                   vectorOverlap, supplyOverlap, endsOverlap, slotsPerAccess,
                                   barrierCycles, bunchedLoads, lateRefill, startCycles,
                                   slotsPerResult, placeHeld)

namespace {

struct Family {
  using Problem = gemm::Problem;
  using Terms = gemm::Terms;
  static constexpr std::string_view kQuickest = "waves_m=1 waves_n=1 tile_m=32 tile_n=32";

  static Problem problemOf(const Compilation& any) { return any.kernels.back().problem; }

  static Result<std::vector<Candidate>> rank(const Problem& problem, const Target& target,
                                             size_t count, const Terms& terms) {
    return rankSchedules(problem, target, {}, count, Effort::Full, terms);
  }

  static Result<std::function<double(const Terms&)>> estimator(const Problem& problem,
                                                               const Target& target,
                                                               const CompileOptions& fixed) {
    const Candidate one = LW_TRY(rankSchedules(problem, target, fixed.gemm.constraints, 1)).front();
    return [one, facts = Facts(problem, target, one.schedule.vectorBytes)](const Terms& terms) {
      return estimate(facts, one.schedule, one.plan, terms).seconds;
    };
  }
};

}  // namespace
}  // namespace lanewise::gemm

int main() { return lanewise::Reestimator<lanewise::gemm::Family>::run(); }

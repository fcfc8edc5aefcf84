// Attention's side of reestimate.h.
#include "kernels/attention/scheduler.h"
#include "reestimate.h"

namespace lanewise::attention {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Terms, slotsPerScore, slotsPerStep, slotsPerAccess, slotsToTurn,
                                   barrierCycles, missBytesPerCycle, directCost, l2Cost,
                                   rereadShare, sharedLineCost, exposedLatency, writeCost,
                                   largeFaceEnergy, vectorEnergy, unitEnergy, voltagePower,
                                   ownOverlap, vectorOverlap, pipesOverlap, chainOverlap,
                                   latencyOverlap, memoryOverlap, longestOverlap, endsOverlap,
                                   startSlots, slotsPerSum, tripsPerWorkgroup, tripsToMeet,
                                   tripsToMerge, stateCost, meetingCost)

namespace {

struct Family {
  using Problem = attention::Problem;
  using Terms = attention::Terms;
  static constexpr std::string_view kQuickest = "attention_split=1";

  static Problem problemOf(const Compilation& any) { return any.attentionKernels.at(0).problem; }

  static Result<std::vector<Candidate>> rank(const Problem& problem, const Target& target,
                                             size_t count, const Terms& terms) {
    return variedBest(LW_TRY(rankSchedules(problem, target, {}, terms)), count);
  }

  static Result<std::function<double(const Terms&)>> estimator(const Problem& problem,
                                                               const Target& target,
                                                               const CompileOptions& fixed) {
    const Candidate one = LW_TRY(rankSchedules(problem, target, fixed.attention)).front();
    return [&problem, &target, one,
            way = orient(*one.schedule.instruction).value()](const Terms& terms) {
      const Demand demand(problem, *target.architecture, way, one.schedule);
      return estimate(demand, *target.chip, one.workgroupsPerUnit, terms).seconds;
    };
  }
};

}  // namespace
}  // namespace lanewise::attention

int main() { return lanewise::Reestimator<lanewise::attention::Family>::run(); }

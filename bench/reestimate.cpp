// The scheduler's estimate under other terms than its own, for `python -m bench.estimate`.
//
// It greets with the terms. In the questions below, a problem is
// {"problem", "types", "lhs", "rhs", "batch", "chip"}, in the command line's words.
//
//   {"rank": PROBLEM, "count": N, "terms": T}   the best schedules, as text
//   {"time": PROBLEM, "schedule": TEXT}         its modelled seconds, or null if it spills
//   {"keep": PROBLEM, "schedules": [TEXT]}      adds them to a list
//   {"terms": T}                                the estimated seconds of all in that list
#include <map>
#include <nlohmann/json.hpp>

#include "compiler/compiler.h"
#include "frontend/import/shorthand.h"
#include "kernels/gemm/scheduling/terms.h"
#include "serve.h"
#include "timing/profile.h"

namespace lanewise::gemm {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Terms, missBytesPerCycle, coldLatency, queueing, l2Queueing,
                                   chipletReadCost, chipletWriteCost, cacheReach, sharedLineLoss,
                                   largeFaceEnergy, unitEnergy, voltagePower, pipesOverlap,
                                   vectorOverlap, supplyOverlap, endsOverlap, slotsPerAccess,
                                   barrierCycles, bunchedLoads, lateRefill, startCycles,
                                   slotsPerResult, placeHeld)

namespace {

using Json = nlohmann::json;

Result<Compilation> compileWith(const Json& words, std::string_view schedule) {
  const std::string source = LW_TRY(shorthandToMlir({.problem = words.at("problem"),
                                                     .types = words.at("types"),
                                                     .lhs = words.at("lhs"),
                                                     .rhs = words.at("rhs"),
                                                     .batch = words.at("batch")}));
  CompileOptions options{.target = LW_TRY(parseTarget(words.at("chip").get<std::string>())),
                         .gemm = {.dataTiling = DataTiling::Off, .candidates = 1}};
  LW_TRY(options.gemm.constraints.set(schedule));
  return compile(source, "problem", options);
}

class Service {
 public:
  Result<Json> answer(const Json& question) {
    if (question.contains("rank")) return rank(question);
    if (question.contains("time")) return time(question);
    if (question.contains("keep")) return keep(question);
    const Terms terms = question.at("terms");
    Json seconds = Json::array();
    for (const auto& [facts, candidate] : kept_)
      seconds.push_back(estimate(facts, candidate.schedule, candidate.plan, terms).seconds);
    return seconds;
  }

 private:
  struct Known {
    Problem problem;
    Target target;
  };

  Result<const Known*> find(const Json& words) {
    if (!problems_.contains(words)) {
      // The smallest kernel is the quickest way to the problem.
      const Compilation any = LW_TRY(compileWith(words, "waves_m=1 waves_n=1 tile_m=32 tile_n=32"));
      problems_.emplace(words,
                        Known{any.kernels.back().problem, LW_TRY(parseTarget(any.bundle.chip))});
    }
    return &problems_.at(words);
  }

  Result<Json> rank(const Json& question) {
    const auto& [problem, target] = *LW_TRY(find(question.at("rank")));
    const Terms terms = question.at("terms");
    Json texts = Json::array();
    for (const Candidate& candidate : LW_TRY(
             rankSchedules(problem, target, {}, question.at("count"), gemm::Effort::Full, terms)))
      texts.push_back(candidate.schedule.text());
    return texts;
  }

  static Result<Json> time(const Json& question) {
    const Bundle bundle =
        LW_TRY(compileWith(question.at("time"), question.at("schedule").get<std::string>())).bundle;
    const Profile profile = LW_TRY(profileBundle(bundle, {}, LW_TRY(parseTarget(bundle.chip))));
    if (!profile.modelledSeconds) return badInput("there is no timing model of {}", bundle.chip);
    return profile.counted.scratchBytes > 0 ? Json() : Json(*profile.modelledSeconds);
  }

  Result<Json> keep(const Json& question) {
    const auto& [problem, target] = *LW_TRY(find(question.at("keep")));
    for (const std::string text : question.at("schedules")) {
      Constraints fixed;
      LW_TRY(fixed.set(text));
      const Candidate candidate = LW_TRY(rankSchedules(problem, target, fixed, 1)).front();
      kept_.emplace_back(Facts(problem, target, candidate.schedule.vectorBytes), candidate);
    }
    return kept_.size();
  }

  std::map<Json, Known> problems_;
  std::vector<std::pair<Facts, Candidate>> kept_;
};

}  // namespace
}  // namespace lanewise::gemm

int main() {
  lanewise::gemm::Service service;
  return lanewise::serve(lanewise::gemm::Terms(),
                         [&](const auto& question) { return service.answer(question); });
}

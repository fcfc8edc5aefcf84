// A family's estimate under other terms than its own, for `python -m bench.estimate`.
//
// It greets with the terms. In the questions below, a problem has a "problem" and a "chip", and may
// have "types", "lhs", "rhs" and "batch", in the command line's words.
//
//   {"rank": PROBLEM, "count": N, "terms": T}   the best schedules, as text
//   {"time": PROBLEM, "schedule": TEXT}         its modelled seconds, or null if it spills
//   {"keep": PROBLEM, "schedules": [TEXT]}      adds them to a list
//   {"terms": T}                                the estimated seconds of all in that list
#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "compiler/compiler.h"
#include "frontend/import/shorthand.h"
#include "serve.h"
#include "timing/profile.h"

namespace lanewise {

/// `Family` has the types `Problem` and `Terms`, and:
///
///   kQuickest                        settings whose kernel is the quickest way to a problem
///   problemOf(compilation)
///   rank(problem, target, count, terms)       candidates, the best first
///   estimator(problem, target, options)       a function from terms to their schedule's seconds
template <class Family>
class Reestimator {
 public:
  static int run() {
    Reestimator service;
    return serve(Terms(), [&](const Json& question) { return service.answer(question); });
  }

 private:
  using Json = nlohmann::json;
  using Terms = Family::Terms;

  struct Known {
    Family::Problem problem;
    Target target;
  };

  Result<Json> answer(const Json& question) {
    if (question.contains("rank")) return rank(question);
    if (question.contains("time")) return time(question);
    if (question.contains("keep")) return keep(question);
    const Terms terms = question.at("terms");
    Json seconds = Json::array();
    for (const auto& estimator : kept_) seconds.push_back(estimator(terms));
    return seconds;
  }

  static Result<Compilation> compileWith(const Json& words, std::string_view schedule) {
    Shorthand shorthand{.problem = words.at("problem")};
    for (auto [name, field] : {std::pair("types", &shorthand.types),
                               {"lhs", &shorthand.lhs},
                               {"rhs", &shorthand.rhs},
                               {"batch", &shorthand.batch}})
      *field = words.value(name, *field);
    CompileOptions options{.target = LW_TRY(parseTarget(words.at("chip").get<std::string>())),
                           .gemm = {.dataTiling = gemm::DataTiling::Off, .candidates = 1}};
    LW_TRY(options.set(schedule));
    return compile(LW_TRY(shorthandToMlir(shorthand)), "problem", options);
  }

  Result<const Known*> find(const Json& words) {
    if (!problems_.contains(words)) {
      const Compilation any = LW_TRY(compileWith(words, Family::kQuickest));
      problems_.emplace(words, Known{Family::problemOf(any), LW_TRY(parseTarget(any.bundle.chip))});
    }
    return &problems_.at(words);
  }

  Result<Json> rank(const Json& question) {
    const auto& [problem, target] = *LW_TRY(find(question.at("rank")));
    Json texts = Json::array();
    for (const auto& candidate :
         LW_TRY(Family::rank(problem, target, question.at("count"), question.at("terms"))))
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
      CompileOptions fixed;
      LW_TRY(fixed.set(text));
      kept_.push_back(LW_TRY(Family::estimator(problem, target, fixed)));
    }
    return kept_.size();
  }

  std::map<Json, Known> problems_;
  std::vector<std::function<double(const Terms&)>> kept_;
};

}  // namespace lanewise

#include "tune/search.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace lanewise {
namespace {

/// The sanitizer's message only counts its findings, which are the notes.
std::string withFirstNote(const Error& error) {
  return error.message + (error.notes.empty() ? "" : ": " + error.notes.front());
}

using Outcome = Trial::Outcome;

/// A kernel that can be tuned, whichever its family.
struct Tunable {
  std::string symbol, key, guard;
  std::vector<std::string> schedules;  ///< The chosen one, and then the runners-up.
  /// Whether the chosen one is that of a text.
  std::function<bool(std::string_view)> follows;
};

/// A schedule that an earlier version stored may leave out some of today's fields.
bool agrees(const gemm::Schedule& schedule, std::string_view text) {
  gemm::Constraints wanted;
  return wanted.set(text) && wanted.over(schedule) == schedule;
}

bool agrees(const attention::Schedule& schedule, std::string_view text) {
  return schedule.text() == text;
}

std::vector<Tunable> tunablesOf(const Compilation& compilation) {
  std::vector<Tunable> all;
  const auto add = [&](const auto& report) {
    Tunable& added = all.emplace_back(report.symbol, report.key, report.guard);
    for (const auto& candidate : report.candidates)
      added.schedules.push_back(candidate.schedule.text());
    added.follows = [chosen = report.candidates.front().schedule](std::string_view text) {
      return agrees(chosen, text);
    };
  };
  for (const gemm::KernelReport& report : compilation.kernels) {
    if (report.problem.multiplies()) add(report);
  }
  std::ranges::for_each(compilation.attentionKernels, add);
  return all;
}

struct RunningKernel {
  Tunable report;
  const Launch* launch;
};

/// The contractions and attentions that a call launches, one for each key.
Result<std::vector<RunningKernel>> contractionsAt(const Compilation& compilation, Sizes sizes) {
  const std::vector<Tunable> all = tunablesOf(compilation);
  std::vector<RunningKernel> found;
  for (const Launch* launch : LW_TRY(launchesFor(compilation.bundle, sizes))) {
    const auto own = std::ranges::find(all, launch->symbol, &Tunable::symbol);
    const auto isSame = [&](const RunningKernel& other) { return other.report.key == own->key; };
    if (own != all.end() && std::ranges::none_of(found, isSame)) found.push_back({*own, launch});
  }
  return found;
}

/// The remembered schedule goes first. That brings its time up to date, so that no other is ever
/// compared with a time from another size, compiler or day.
std::vector<Trial> planTrials(const Tunable& report, const Compilation& ranked, size_t count) {
  const std::string& standard = report.schedules.front();
  std::vector<Trial> trials = {{standard, 1}};
  const std::vector<Tunable> further = tunablesOf(ranked);
  const auto same = std::ranges::find(further, report.key, &Tunable::key);
  for (const std::string& schedule : (same == further.end() ? report : *same).schedules) {
    if (schedule != standard && trials.size() < count)
      trials.push_back({schedule, trials.size() + 1});
  }
  if (const std::optional<std::string> remembered = rememberedSchedule(report.key)) {
    auto found = std::ranges::find(trials, *remembered, &Trial::schedule);
    if (found == trials.end()) found = trials.insert(found, Trial{*remembered});
    std::rotate(trials.begin(), found, found + 1);
  }
  return trials;
}

Result<Compilation> compileWithNoStore(std::string_view source, std::string_view fileName,
                                       CompileOptions options) {
  options.gemm.remembered = [](const std::string&) { return std::nullopt; };
  return compile(source, fileName, options);
}

class Search {
 public:
  Search(const Compilation& untuned, const SearchOptions& options)
      : untuned_(untuned), options_(options) {}

  /// Each kernel has an equal share of the time that is left when its turn comes.
  Result<TunedKernel> tuneKernel(const Tunable& report, const Compilation& ranked,
                                 std::span<Rig> rigs, size_t kernelsLeft) {
    rigs_ = rigs;
    const double deadline =
        elapsed() + (options_.budgetSeconds - elapsed()) / static_cast<double>(kernelsLeft);
    TunedKernel kernel{report.symbol, report.key, report.guard};
    for (const Rig& rig : rigs) kernel.sizes.emplace_back(rig.sizes().begin(), rig.sizes().end());
    const std::vector<Trial> planned = planTrials(report, ranked, options_.compile.gemm.candidates);
    for (Trial trial : planned) {
      if (!kernel.trials.empty() && trial.rank != 1 && elapsed() >= deadline) break;
      showProgress(kernel, planned.size());
      LW_TRY(make(trial, kernel.key));
      LW_TRY(record(trial, kernel));
      kernel.trials.push_back(std::move(trial));
    }
    kernel.untried = planned.size() - kernel.trials.size();
    kernel.remembered = readTuningResult(kernel.key);
    return kernel;
  }

 private:
  [[nodiscard]] double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  void showProgress(const TunedKernel& kernel, size_t planned) const {
    if (!options_.progress) return;
    const size_t done = kernel.trials.size();
    std::string text = fmt::format("{}: schedule {} of {}", kernel.symbol, done + 1, planned);
    if (const Trial* best = kernel.best()) {
      text += fmt::format(", best {:.2f} us {},", 1e6 * best->seconds,
                          rigs_[0].measures() ? "measured" : "modelled");
    }
    options_.progress(text, static_cast<double>(done) / static_cast<double>(planned));
  }

  [[nodiscard]] Result<Compilation> compileWith(const Trial& trial, const std::string& key) const {
    if (trial.rank == 1) return untuned_;
    CompileOptions options = options_.compile;
    options.gemm.candidates = 1;
    options.gemm.remembered = [&](const std::string& asked) {
      return asked == key ? std::optional(trial.schedule) : std::nullopt;
    };
    return compile(untuned_.bundle.source, untuned_.bundle.name, options);
  }

  /// What is wrong with the schedule goes into the trial. An error ends the search.
  Status make(Trial& trial, const std::string& key) {
    const auto end = [&](Outcome outcome, std::string reason) {
      trial.outcome = outcome;
      trial.reason = std::move(reason);
      return Status();
    };
    const Result<Compilation> compiled = compileWith(trial, key);
    if (!compiled) return end(Outcome::Failed, compiled.error().message);
    std::vector<RunningKernel> running;
    for (const Rig& rig : rigs_) {
      const std::vector<RunningKernel> kernels = LW_TRY(contractionsAt(*compiled, rig.sizes()));
      const auto own = std::ranges::find_if(
          kernels, [&](const RunningKernel& each) { return each.report.key == key; });
      if (own == kernels.end()) return end(Outcome::Skipped, "it would not run at these sizes");
      running.push_back(*own);
    }
    const auto kernel = running.begin();
    if (!kernel->report.follows(trial.schedule))
      return end(Outcome::Skipped, trial.rank ? "it spills" : "it spills or is not legal");
    const auto& resources = kernel->launch->resources;
    if (trial.rank != 1 && resources.contains("spills") && resources.at("spills") > 0)
      return end(Outcome::Skipped, "it spills");

    const Result<Coverage> checked = rigs_[0].check(compiled->bundle, compiled->kernels);
    if (!checked && checked.error().kind == ErrorKind::Fault)
      return end(Outcome::Failed, withFirstNote(checked.error()));
    trial.coverage = LW_TRY(Result<Coverage>(checked));
    double product = 1;
    for (size_t i = 0; i < rigs_.size(); ++i)
      product *= LW_TRY(rigs_[i].seconds(compiled->bundle, *running[i].launch));
    trial.seconds = std::pow(product, 1.0 / static_cast<double>(rigs_.size()));
    return {};
  }

  [[nodiscard]] Status record(const Trial& trial, const TunedKernel& kernel) const {
    if (trial.outcome != Outcome::Timed) return forgetTuningResult(kernel.key, trial.schedule);
    const Bundle& bundle = untuned_.bundle;
    std::vector<std::string> words;
    words.reserve(bundle.arguments.size());
    for (const TensorSpec& spec : bundle.arguments)
      words.push_back(describe(LW_TRY(shapeOf(spec, rigs_[0].sizes())), spec.type));
    const std::string problem = fmt::format("{}({})", kernel.symbol, fmt::join(words, ", "));
    return rememberTuningResult(kernel.key,
                                {problem, trial.schedule, trial.seconds, rigs_[0].measures()});
  }

  const Compilation& untuned_;
  std::span<Rig> rigs_;  ///< Of the kernel in hand.
  const SearchOptions& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Asked for many, the scheduler looks further, so the first of these need not be the default.
Result<Compilation> rankedFor(const Compilation& untuned, bool runsContraction,
                              const SearchOptions& options) {
  if (!runsContraction && untuned.rowKernels.empty())
    return badInput("there is nothing to tune, as {} runs no contraction", untuned.bundle.name);
  return compileWithNoStore(untuned.bundle.source, untuned.bundle.name, options.compile);
}

}  // namespace

const Trial* TunedKernel::standard() const {
  const auto found = std::ranges::find(trials, std::optional<size_t>(1), &Trial::rank);
  return found != trials.end() && found->outcome == Outcome::Timed ? &*found : nullptr;
}

const Trial* TunedKernel::best() const {
  const Trial* best = nullptr;
  for (const Trial& trial : trials) {
    if (trial.outcome == Outcome::Timed && (!best || trial.seconds < best->seconds)) best = &trial;
  }
  return best;
}

Result<Compilation> compileUntuned(std::string_view source, std::string_view fileName,
                                   CompileOptions options) {
  options.gemm.candidates = 1;
  return compileWithNoStore(source, fileName, options);
}

Result<std::vector<TunedKernel>> tune(const Compilation& untuned, Rig& rig,
                                      const SearchOptions& options) {
  const std::vector<RunningKernel> kernels = LW_TRY(contractionsAt(untuned, rig.sizes()));
  Search search(untuned, options);
  const Compilation ranked = LW_TRY(rankedFor(untuned, !kernels.empty(), options));
  std::vector<TunedKernel> tuned;
  tuned.reserve(kernels.size());
  for (const RunningKernel& kernel : kernels)
    tuned.push_back(
        LW_TRY(search.tuneKernel(kernel.report, ranked, {&rig, 1}, kernels.size() - tuned.size())));
  return tuned;
}

Result<std::vector<TunedKernel>> tune(const Compilation& untuned, const Rig& model,
                                      std::span<const std::vector<int64_t>> sizes,
                                      const SearchOptions& options) {
  constexpr size_t kMostTimed = 3;
  std::map<const Launch*, std::pair<Tunable, std::vector<Sizes>>> served;
  for (const Sizes each : sizes) {
    for (const RunningKernel& kernel : LW_TRY(contractionsAt(untuned, each)))
      served.try_emplace(kernel.launch, kernel.report, std::vector<Sizes>())
          .first->second.second.push_back(each);
  }
  Search search(untuned, options);
  const Compilation ranked = LW_TRY(rankedFor(untuned, !served.empty(), options));
  std::vector<TunedKernel> tuned;
  for (const auto& [report, own] : std::views::values(served)) {
    const size_t count = std::min(own.size(), kMostTimed);
    std::vector<Rig> rigs;
    rigs.reserve(count);
    for (size_t i = 0; i < count; ++i)
      rigs.push_back(model.at(own[(2 * i + 1) * own.size() / (2 * count)]));
    tuned.push_back(LW_TRY(search.tuneKernel(report, ranked, rigs, served.size() - tuned.size())));
  }
  return tuned;
}

}  // namespace lanewise

#include <algorithm>

#include "cli/command.h"
#include "cli/problem.h"
#include "cli/progress.h"
#include "compiler/size_ranges.h"
#include "emulator/emulator.h"
#include "runtime/devices.h"
#include "support/table.h"
#include "tune/range_sizes.h"
#include "tune/search.h"

namespace lanewise::cli {
namespace {

using Json = nlohmann::ordered_json;
using Outcome = Trial::Outcome;

constexpr int64_t kMostCandidates = 10'000;

std::string_view timingWord(bool measured) { return measured ? "measured" : "modelled"; }

std::string outcomeText(const Trial& trial) {
  if (trial.outcome == Outcome::Skipped) return "skipped: " + trial.reason;
  if (trial.outcome == Outcome::Failed) return "FAILED: " + trial.reason;
  const Coverage& coverage = trial.coverage;
  if (!coverage.doubts.empty()) return "inconclusive";
  if (coverage.workgroupsRun == coverage.workgroups) return "passed";
  return fmt::format("passed on {} of {} workgroups", coverage.workgroupsRun, coverage.workgroups);
}

/// The fields of `schedule` that `base` does not share.
std::string changes(std::string_view schedule, std::string_view base) {
  const std::string spaced = fmt::format(" {} ", base);
  std::vector<std::string> changed;
  for (const auto word : std::views::split(schedule, ' ')) {
    std::string field(word.begin(), word.end());
    if (spaced.find(" " + field + " ") == std::string::npos) changed.push_back(std::move(field));
  }
  return changed.empty() ? "none" : fmt::to_string(fmt::join(changed, " "));
}

/// Such as "matmul_0_part1, for 65 <= m <= 192, timed at m=80; m=120; m=170".
std::string headingOf(const TunedKernel& kernel, const Bundle& bundle) {
  if (bundle.sizes.empty()) return kernel.symbol;
  std::vector<std::string> points;
  for (const std::vector<int64_t>& sizes : kernel.sizes) {
    std::string& point = points.emplace_back();
    for (size_t i = 0; i < sizes.size(); ++i)
      point += fmt::format("{}{}={}", i > 0 ? "," : "", bundle.sizes[i], sizes[i]);
  }
  return fmt::format("{}{}, timed at {}", kernel.symbol,
                     kernel.guard.empty() ? "" : ", for " + kernel.guard, fmt::join(points, "; "));
}

std::string textOf(const TunedKernel& kernel, const Bundle& bundle, bool measured) {
  std::vector<Trial> trials = kernel.trials;
  std::ranges::sort(trials, {}, [](const Trial& each) {
    return std::tuple(each.outcome, each.seconds, each.rank);
  });
  const std::string base =
      std::ranges::find(trials, std::optional<size_t>(1), &Trial::rank)->schedule;
  TableRows rows = {
      {"rank", fmt::format("{} us", timingWord(measured)), "check", "changes from the default"}};
  for (const Trial& trial : trials) {
    rows.push_back(
        {trial.rank ? std::to_string(*trial.rank) : "stored",
         trial.outcome == Outcome::Timed ? fmt::format("{:.2f}", 1e6 * trial.seconds) : "-",
         outcomeText(trial), changes(trial.schedule, base)});
  }
  std::string text =
      fmt::format("\n{}\ndefault: {}\n{}", headingOf(kernel, bundle), base, formatTable(rows));
  const auto doubted = std::ranges::find_if(
      trials, [](const Trial& trial) { return !trial.coverage.doubts.empty(); });
  if (doubted != trials.end())
    text += fmt::format("the check is inconclusive, as {}\n", doubted->coverage.doubts.front());
  if (kernel.untried > 0) text += fmt::format("the budget left {} untried\n", kernel.untried);
  if (const Trial* standard = kernel.standard()) {
    text += fmt::format("the default takes {:.3f} times as long as the best\n",
                        standard->seconds / kernel.best()->seconds);
  }
  if (const std::optional<TuningResult>& kept = kernel.remembered) {
    text += fmt::format(
        "remembered, at {:.2f} us {}{}: {}\n", 1e6 * kept->seconds, timingWord(kept->measured),
        kept->measured && !measured ? ", which outranks a modelled time" : "", kept->schedule);
  }
  return text;
}

Json jsonOf(const Trial& trial) {
  constexpr std::array kOutcomes = {"timed", "skipped", "failed"};
  Json json = {{"schedule", trial.schedule},
               {"rank", trial.rank ? Json(*trial.rank) : Json()},
               {"outcome", kOutcomes[static_cast<size_t>(trial.outcome)]}};
  if (trial.outcome != Outcome::Timed) {
    json["reason"] = trial.reason;
    return json;
  }
  json["seconds"] = trial.seconds;
  json["check"] = {{"workgroups", trial.coverage.workgroups},
                   {"workgroups_run", trial.coverage.workgroupsRun},
                   {"compared", trial.coverage.compared},
                   {"verdict", trial.coverage.doubts.empty() ? "passed" : "inconclusive"},
                   {"doubts", trial.coverage.doubts}};
  return json;
}

/// Null if some kernel has no such trial.
Json totalSeconds(std::span<const TunedKernel> kernels,
                  const Trial* (TunedKernel::*which)() const) {
  double total = 0;
  for (const TunedKernel& kernel : kernels) {
    const Trial* trial = (kernel.*which)();
    if (!trial) return {};
    total += trial->seconds;
  }
  return total;
}

Json jsonOf(const TunedKernel& kernel) {
  Json json = {{"symbol", kernel.symbol},
               {"key", kernel.key},
               {"guard", kernel.guard},
               {"sizes", kernel.sizes},
               {"default_seconds", totalSeconds({&kernel, 1}, &TunedKernel::standard)},
               {"best_seconds", totalSeconds({&kernel, 1}, &TunedKernel::best)},
               {"remembered", nullptr},
               {"untried", kernel.untried}};
  if (const std::optional<TuningResult>& kept = kernel.remembered) {
    json["remembered"] = {
        {"schedule", kept->schedule}, {"seconds", kept->seconds}, {"measured", kept->measured}};
  }
  for (const Trial& trial : kernel.trials) json["trials"].push_back(jsonOf(trial));
  return json;
}

Report reportOn(const Bundle& bundle, const OpenedDevice& opened, bool measured,
                std::span<const TunedKernel> kernels) {
  Report report = {fmt::format("tuned {} for {} on {}\nstore: {}\n", bundle.name,
                               describeTarget(bundle), opened.description, tuningFolder().string()),
                   {{"name", bundle.name},
                    {"target", bundle.target},
                    {"chip", bundle.chip},
                    {"device", opened.device->kind()},
                    {"measured", measured},
                    {"store", tuningFolder().string()},
                    {"default_seconds", totalSeconds(kernels, &TunedKernel::standard)},
                    {"best_seconds", totalSeconds(kernels, &TunedKernel::best)}}};
  if (kernels.empty()) report.text += "it has no product, and kernels of rows are not tuned\n";
  report.json["kernels"] = Json::array();
  std::vector<std::string> failures;
  for (const TunedKernel& kernel : kernels) {
    report.text += textOf(kernel, bundle, measured);
    report.json["kernels"].push_back(jsonOf(kernel));
    for (const Trial& trial : kernel.trials) {
      if (trial.outcome == Outcome::Failed)
        failures.push_back(fmt::format("{}, with --set '{}'", trial.reason, trial.schedule));
    }
  }
  if (!failures.empty())
    report.error = {ErrorKind::Fault, "some schedules failed, and are not remembered", "",
                    failures};
  return report;
}

class Tune : public Command {
 public:
  Options options() override {
    Options options = problem_.options();
    const Options own = {
        {"--candidates", &candidates_, "Schedules to try for each kernel (default: 24)", "N"},
        {"--budget", &search_.budgetSeconds, "Start no more trials after this long", "SECONDS"},
        {"--device", &device_, "Where to time", "", {"auto", "emulator", "hip", "cuda"}}};
    options.insert(options.end(), own.begin(), own.end());
    return options;
  }

  Result<Report> run() override {
    if (candidates_ < 1 || candidates_ > kMostCandidates)
      return badInput("--candidates must be from 1 to {}, not {}", kMostCandidates, candidates_);
    if (!(search_.budgetSeconds >= 0))
      return badInput("--budget must be 0 seconds or more, not {}", search_.budgetSeconds);
    search_.compile = LW_TRY(problem_.compileOptions(device_));
    search_.compile.gemm.candidates = candidates_;
    if (search_.compile.gemm.constraints != gemm::Constraints() ||
        !search_.compile.rows.text().empty() || !search_.compile.attention.text().empty()) {
      return badInput("a schedule that is steered cannot be tuned")
          .note("`compile` uses what is remembered only without --set and --virtual-dense");
    }
    const Target target = search_.compile.target;
    const OpenedDevice opened = LW_TRY(open(target));
    const bool measured = opened.device->kind() != "emulator";
    if (!measured && target.architecture->vendor != Vendor::Amd) {
      return badInput("tuning for {} needs a GPU, since NVIDIA has no timing model", target.id())
          .note("the device is {}", opened.description);
    }

    const Source source = LW_TRY(problem_.source());
    Progress progress("compiling");
    search_.progress = [&](std::string text, double fraction) {
      progress.update(std::move(text), fraction);
    };
    const Compilation untuned = LW_TRY(compileUntuned(source.text, source.name, search_.compile));
    const Rig rig(untuned.bundle.source, target, {}, measured ? opened.device.get() : nullptr);
    return reportOn(untuned.bundle, opened, measured, LW_TRY(tuneAll(untuned, rig)));
  }

 private:
  /// At the sizes that `--size` gives, and across the ranges of the others.
  Result<std::vector<TunedKernel>> tuneAll(const Compilation& untuned, const Rig& model) const {
    const Bundle& bundle = untuned.bundle;
    const std::vector<int64_t> given = LW_TRY(problem_.givenSizes(bundle));
    if (search_.compile.ranges.empty() || std::ranges::count(given, -1) == 0) {
      Rig rig = model.at(LW_TRY(problem_.sizes(bundle)));
      return tune(untuned, rig, search_);
    }
    std::vector<gemm::Interval> ranges = LW_TRY(rangesFor(bundle, search_.compile));
    for (size_t i = 0; i < ranges.size(); ++i) {
      if (given[i] >= 0) ranges[i] = {given[i], given[i]};
      if (ranges[i].most != gemm::Interval::kNoEnd) continue;
      return badInput("the dynamic size {} has no value, and no range with an end", bundle.sizes[i])
          .note("try --size {0}=128 or --range {0}=1..512", bundle.sizes[i]);
    }
    const std::vector<std::vector<int64_t>> sizes = sizesAcross(bundle, ranges);
    if (sizes.empty()) {
      return badInput("no sizes were found in these ranges that {} accepts", bundle.name)
          .note("give one that it does with --size");
    }
    return tune(untuned, model, sizes, search_);
  }

  [[nodiscard]] Result<OpenedDevice> open(const Target& target) const {
    registerEmulator([target](std::string_view) -> Result<std::unique_ptr<Device>> {
      return LW_TRY(makeEmulator(target));
    });
    return openDevice(device_, target.id());
  }

  ProblemArguments problem_;
  SearchOptions search_;
  std::string device_ = "auto";
  int64_t candidates_ = 24;
};

}  // namespace

std::unique_ptr<Command> tuneCommand() { return std::make_unique<Tune>(); }

}  // namespace lanewise::cli

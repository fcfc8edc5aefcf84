#include <fmt/ranges.h>
#include <sys/file.h>

#include "check/check.h"
#include "check/for_bundle.h"
#include "cli/command.h"
#include "cli/findings.h"
#include "cli/inputs.h"
#include "cli/problem.h"
#include "cli/progress.h"
#include "emulator/emulator.h"
#include "runtime/devices.h"
#include "runtime/host_run.h"
#include "runtime/npy.h"

namespace lanewise::cli {
namespace {

constexpr int kTimedRuns = 11;

void addComparison(const Comparison& comparison, Report& report) {
  report.text += fmt::format("check {}: {}\n", comparison.outcome(), comparison.summary());
  report.json["check"] = {{"passed", comparison.passed()},
                          {"verdict", comparison.outcome()},
                          {"elements", comparison.elements},
                          {"compared", comparison.compared},
                          {"wrong", comparison.wrong},
                          {"temporaries", comparison.temporaries},
                          {"sampled_share", comparison.sampledShare},
                          {"widest_tolerance", comparison.widestTolerance},
                          {"doubts", comparison.doubts}};
  if (Status verdict = comparison.verdict(); !verdict && !report.error)
    report.error = verdict.error();
}

class Run : public Command {
 public:
  Options options() override {
    Options options = problem_.options();
    const Options own = {
        {"-i,--input", &inputs_, "An argument, as .npy or .safetensors (default: all random)",
         "FILE[:NAME]"},
        {"-o,--output", &outputs_, "Where to write a result, as .npy", "FILE"},
        {"--seed", &seed_, "Of the random arguments (default: 0)", "N"},
        {"--check", &check_, "Compare with the source, run on the CPU"},
        {"--check-all", &checkAll_, "The same, with no sampling of a large result"},
        {"--sanitize", &sanitize_, "Look for races, missing waits and undefined values"},
        {"--device", &device_, "Where to run", "", {"auto", "emulator", "hip", "cuda"}},
        {"--lock", &lock_, "Take turns on the device with other runs that name this file", "FILE"}};
    options.insert(options.end(), own.begin(), own.end());
    return options;
  }

  Result<Report> run() override {
    check_ |= checkAll_;
    if (sanitize_ && device_ == "auto") device_ = "emulator";
    if (sanitize_ && device_ != "emulator")
      return badInput("--sanitize needs the emulator, not --device {}", device_);
    const Bundle bundle = LW_TRY(problem_.bundle(device_));
    const Target target = LW_TRY(problem_.targetFor(bundle));
    LW_TRY(checkOutputs(bundle));

    Progress progress("preparing the arguments");
    Emulator* emulator = nullptr;
    registerEmulator([&](std::string_view) -> Result<std::unique_ptr<Device>> {
      const auto onProgress = [&](uint64_t done, uint64_t total) {
        progress.update("emulating", static_cast<double>(done) / static_cast<double>(total));
      };
      auto made = LW_TRY(makeEmulator(target, {.sanitize = sanitize_, .progress = onProgress}));
      emulator = made.get();
      return std::unique_ptr<Device>(std::move(made));
    });
    const OpenedDevice opened = LW_TRY(openDevice(device_, bundle.target));
    const std::vector<Tensor> arguments = LW_TRY(makeArguments(bundle, *opened.device));
    const std::vector<TensorView> views(arguments.begin(), arguments.end());
    const std::vector<int64_t> sizes = LW_TRY(bindArguments(bundle, views));
    if (check_) LW_TRY(checkReferenceMemory(bundle, sizes));

    progress.update("running");
    const HostRun done = LW_TRY(launch(*opened.device, bundle, views));
    Report report = LW_TRY(reportOn(bundle, sizes, opened, done));
    if (sanitize_) addFindings(emulator->findings(), report);
    if (check_) {
      progress.update("checking");
      ReferenceOptions options = LW_TRY(licencesOf(bundle, sizes, *target.architecture));
      if (checkAll_) options.sampleAbove = INT64_MAX;
      const Reference reference =
          LW_TRY(computeReference(bundle.source, views, options, done.temporaries));
      addComparison(LW_TRY(compare(reference, std::vector<TensorView>(done.results.begin(),
                                                                      done.results.end()))),
                    report);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) LW_TRY(writeNpy(outputs_[i], done.results[i]));
    return report;
  }

 private:
  [[nodiscard]] Result<HostRun> launch(Device& device, const Bundle& bundle,
                                       std::span<const TensorView> arguments) const {
    HostRunOptions options = {.keepTemporaries = check_};
    if (device.kind() != "emulator") {
      options.timedRuns = kTimedRuns;
      options.repeats = check_ ? kCheckedRepeats : 0;
    }
    // Loading compiles PTX, which is the CPU's work and need not wait for its turn.
    const auto executable = LW_TRY(Executable::load(device, bundle));
    if (lock_.empty()) return runOnHost(*executable, arguments, options);
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(lock_.c_str(), "a"), std::fclose);
    if (!file || flock(fileno(file.get()), LOCK_EX) != 0) {
      return badInput("cannot lock '{}': {}", lock_, std::generic_category().message(errno));
    }
    return runOnHost(*executable, arguments, options);
  }

  /// Before the run, which may be long, and so that one output is not written without the next.
  [[nodiscard]] Status checkOutputs(const Bundle& bundle) const {
    if (!outputs_.empty() && outputs_.size() != bundle.results.size()) {
      return badInput("{} needs -o once for each of its results, which number {}", bundle.name,
                      bundle.results.size());
    }
    return problem_.checkOutputs(outputs_, inputs_);
  }

  [[nodiscard]] Result<std::vector<Tensor>> makeArguments(const Bundle& bundle,
                                                          const Device& device) const {
    if (inputs_.empty()) {
      const std::vector<int64_t> sizes = LW_TRY(problem_.sizes(bundle));
      LW_TRY(checkMemory(bundle, sizes, device));
      return randomArguments(bundle, sizes, seed_);
    }
    return readInputs(inputs_, bundle, problem_);
  }

  [[nodiscard]] Result<Report> reportOn(const Bundle& bundle, Sizes sizes,
                                        const OpenedDevice& opened, const HostRun& done) const {
    nlohmann::ordered_json kernels = nlohmann::ordered_json::array();
    for (const Launch* launch : LW_TRY(launchesFor(bundle, sizes)))
      kernels.push_back(launch->symbol);
    Report report = {fmt::format("ran {} for {} on {}\n", bundle.name, describeTarget(bundle),
                                 opened.description),
                     {{"name", bundle.name},
                      {"target", bundle.target},
                      {"chip", bundle.chip},
                      {"device", opened.device->kind()},
                      {"kernels", kernels}}};
    for (size_t i = 0; i < done.results.size(); ++i) {
      const Tensor& result = done.results[i];
      const std::string file = outputs_.empty() ? "" : outputs_[i];
      report.text += fmt::format("result: {}{}{}\n", describe(result.shape, result.type),
                                 file.empty() ? "" : ", in ", file);
      report.json["results"].push_back({{"type", nameOf(result.type)}, {"shape", result.shape}});
    }
    if (done.measuredSeconds) {
      report.text +=
          fmt::format("measured time: {:.1f} us, the median of {} runs with cold caches\n",
                      1e6 * *done.measuredSeconds, kTimedRuns);
      report.json["measured_seconds"] = *done.measuredSeconds;
    }
    return report;
  }

  ProblemArguments problem_;
  std::vector<std::string> inputs_, outputs_;
  std::string device_ = "auto", lock_;
  int64_t seed_ = 0;
  bool check_ = false, checkAll_ = false, sanitize_ = false;
};

}  // namespace

std::unique_ptr<Command> runCommand() { return std::make_unique<Run>(); }

}  // namespace lanewise::cli

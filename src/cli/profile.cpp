#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/problem.h"
#include "cli/progress.h"
#include "emulator/mapped_arguments.h"
#include "report/profile_views.h"
#include "runtime/devices.h"
#include "runtime/host_run.h"
#include "runtime/packing.h"
#include "support/files.h"
#include "timing/profile_json.h"

namespace lanewise::cli {
namespace {

constexpr int kTimedRuns = 11;

class ProfileCommand : public Command {
 public:
  Options options() override {
    Options options = problem_.options();
    const Options own = {
        {"-i,--input", &inputs_, "An argument, for code whose work depends on its data",
         "FILE[:NAME]"},
        {"--html", &html_, "Write a page with a timeline and the assembly's stalls", "FILE"},
        {"--exhaustive", &exhaustive_, "Run every workgroup and loop trip, not a sample"},
        {"--device",
         &device_,
         "A GPU to measure the time on too",
         "",
         {"auto", "emulator", "hip", "cuda"}}};
    options.insert(options.end(), own.begin(), own.end());
    return options;
  }

  Result<Report> run() override {
    LW_TRY(problem_.checkOutputs({&html_, 1}, inputs_));
    const Bundle bundle = LW_TRY(problem_.bundle(device_));
    const Target target = LW_TRY(problem_.targetFor(bundle));
    std::vector<Tensor> arguments;
    if (!inputs_.empty()) arguments = LW_TRY(readInputs(inputs_, bundle, problem_));
    const std::vector<int64_t> sizes = LW_TRY(
        inputs_.empty()
            ? problem_.sizes(bundle)
            : bindArguments(bundle, std::vector<TensorView>(arguments.begin(), arguments.end())));
    std::vector<std::span<const std::byte>> contents;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::optional<PackedLayout>& layout = bundle.arguments[i].packed;
      if (layout && !arguments[i].packed) arguments[i] = LW_TRY(pack(arguments[i], *layout));
      contents.emplace_back(arguments[i].data);
    }
    Progress progress("profiling");
    const Profile profile = LW_TRY(profileBundle(
        LW_TRY(withMapsAsArguments(bundle, sizes)), sizes, target,
        {.timeline = !html_.empty(), .exhaustive = exhaustive_, .arguments = contents}));
    Report report{profileText(profile), jsonOf(profile)};
    progress.update("measuring");
    LW_TRY(addMeasurement(bundle, sizes, std::move(arguments), target, report));
    if (!html_.empty()) LW_TRY(writeFile(html_, profilePage(profile)));
    return report;
  }

 private:
  /// With random arguments, if there are none.
  Status addMeasurement(const Bundle& bundle, Sizes sizes, std::vector<Tensor> arguments,
                        const Target& target, Report& report) const {
    registerEmulator([target](std::string_view) -> Result<std::unique_ptr<Device>> {
      return LW_TRY(makeEmulator(target));
    });
    const OpenedDevice opened = LW_TRY(openDevice(device_, bundle.target));
    if (opened.device->kind() == "emulator") return {};
    LW_TRY(checkMemory(bundle, sizes, *opened.device));
    if (arguments.empty()) arguments = LW_TRY(randomArguments(bundle, sizes, 0));
    const HostRun run =
        LW_TRY(runOnHost(*opened.device, bundle, arguments, {.timedRuns = kTimedRuns}));
    report.text += fmt::format("measured time on {}: {:.2f} us, the median of {} runs\n",
                               opened.description, 1e6 * *run.measuredSeconds, kTimedRuns);
    report.json["measured_seconds"] = *run.measuredSeconds;
    return {};
  }

  ProblemArguments problem_;
  std::vector<std::string> inputs_;
  std::string html_, device_ = "auto";
  bool exhaustive_ = false;
};

}  // namespace

std::unique_ptr<Command> profileCommand() { return std::make_unique<ProfileCommand>(); }

}  // namespace lanewise::cli

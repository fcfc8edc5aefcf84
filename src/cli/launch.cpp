#include <llvm/ADT/StringExtras.h>

#include "cli/command.h"
#include "cli/findings.h"
#include "cli/launch_arguments.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "launch/host_launch.h"
#include "report/profile_views.h"
#include "runtime/npy.h"
#include "support/files.h"
#include "support/spelling.h"

namespace lanewise::cli {
namespace {

Result<std::array<uint32_t, 3>> parseExtents(std::string_view option, const std::string& text) {
  std::array<uint32_t, 3> extents = {1, 1, 1};
  size_t axis = 0;
  std::string list = withPlainSigns(text);
  std::ranges::replace(list, 'x', ',');
  for (const llvm::StringRef field : llvm::split(list, ',')) {
    if (axis == extents.size() || field.trim().getAsInteger(10, extents[axis]) ||
        extents[axis] == 0) {
      return badInput("{} takes one to three positive numbers, such as 4,2, not '{}'", option,
                      text);
    }
    ++axis;
  }
  return extents;
}

/// `launch` then refers to the arguments' values.
void addArguments(std::span<LaunchArgument> arguments, HostLaunch& launch) {
  for (LaunchArgument& argument : arguments) {
    HostArgument& added = launch.arguments.emplace_back(argument.text);
    if (argument.isBuffer()) {
      added.buffer = launch.buffers.size();
      launch.buffers.push_back(
          {argument.path, argument.value.data, argument.isInput, argument.isOutput});
    } else if (!argument.isNull) {
      added.scalar = argument.value.data;
    }
  }
}

class Launch : public Command {
 public:
  Options options() override {
    return {
        {.names = "FILE", .value = &file_, .help = "A code object, or PTX text", .required = true},
        {"ARG", &arguments_,
         "in:A.npy[:TYPE], inout:C.npy[:TYPE], out:C.npy:128x64xf32, null, or a scalar such as "
         "i32:5"},
        {"--kernel", &kernel_, "The kernel to run, if there are several", "NAME"},
        {.names = "--grid",
         .value = &grid_,
         .help = "Workgroups",
         .valueName = "X[,Y,Z]",
         .required = true},
        {.names = "--block",
         .value = &block_,
         .help = "Work-items a workgroup",
         .valueName = "X[,Y,Z]",
         .required = true},
        {"--shared", &shared_, "Dynamic LDS", "BYTES"},
        {"--sanitize", &sanitize_, "Look for races, missing waits and undefined values"},
        {"--profile", &profile_, "Count what it does, and model its time"},
        {"--html", &html_, "Profile, and write a page with a timeline and the stalls", "FILE"},
        {"--max-instructions", &budget_, "Stop a workgroup that runs more, as an endless loop",
         "COUNT"},
        {"-t,--target", &target_, "The chip; by default that of the code's architecture", "TARGET"},
    };
  }

  Result<Report> run() override {
    if (shared_ < 0 || shared_ > INT32_MAX)
      return badInput("--shared takes a size in bytes, not {}", shared_);
    if (budget_ < 1) return badInput("--max-instructions takes a positive count, not {}", budget_);
    const LaunchGeometry geometry{LW_TRY(parseExtents("--grid", grid_)),
                                  LW_TRY(parseExtents("--block", block_)),
                                  static_cast<uint32_t>(shared_)};
    const MappedFile contents = LW_TRY(mapFile(file_));
    const std::span<const std::byte> image = asBytes(contents.bytes);
    const auto inFile = [&](Error error) {
      llvm::StringRef lineAndColumn = error.location;
      lineAndColumn.consume_front(kUnnamedText);
      error.location = file_ + lineAndColumn.str();
      return error;
    };
    const std::string architecture = LW_TRY(architectureOfImage(image).map_error(inFile));
    const Target target = LW_TRY(parseTarget(target_.empty() ? architecture : target_));
    std::vector<LaunchArgument> arguments;
    arguments.reserve(arguments_.size());
    for (const std::string& text : arguments_)
      arguments.push_back(LW_TRY(parseLaunchArgument(text)));
    LW_TRY(checkOutputsOf(arguments));

    Progress progress("emulating");
    HostLaunch launch{image, kernel_, geometry};
    addArguments(arguments, launch);
    launch.options = {
        .sanitize = sanitize_,
        .instructionBudget = static_cast<uint64_t>(budget_),
        .progress = [&](uint64_t done,
                        uint64_t total) { progress.update("emulating", 1.0 * done / total); },
        .print = [](std::string_view text) { fmt::print(stderr, "{}", text); }};
    if (profile_ || !html_.empty()) launch.profile = {.timeline = !html_.empty()};
    const LaunchOutcome outcome = LW_TRY(launchOnHost(launch, target).map_error([&](Error error) {
      return error.location.empty() ? error : inFile(std::move(error));
    }));
    Report report = summarise(outcome, target);
    if (outcome.profile && !html_.empty()) LW_TRY(writeFile(html_, profilePage(*outcome.profile)));

    if (sanitize_) addFindings(outcome.findings, report);
    // After a fault an `inout` file stays as it was, so that the launch can be tried again.
    for (const LaunchArgument& argument : arguments) {
      if (!argument.isOutput || report.error) continue;
      LW_TRY(writeNpy(argument.path, argument.value));
      report.json["outputs"].push_back(argument.path);
    }
    return report;
  }

 private:
  /// Only `inout` may name a file that is both read and written.
  [[nodiscard]] Status checkOutputsOf(std::span<const LaunchArgument> arguments) const {
    Paths inputs = {file_};
    std::vector<std::string> outputs = {html_};
    for (const LaunchArgument& argument : arguments) {
      if (argument.isOutput) {
        outputs.push_back(argument.path);
      } else if (argument.isInput) {
        inputs.emplace_back(argument.path);
      }
    }
    return checkOutputs(outputs, inputs);
  }

  static Report summarise(const LaunchOutcome& outcome, const Target& target) {
    const Counters& counters = outcome.record.counters;
    Report report{fmt::format("{} on an emulated {}: {} workgroups, {} instructions\n",
                              outcome.record.kernel->name, target.architecture->name,
                              counters.workgroups, counters.instructions()),
                  jsonOf(outcome, target)};
    report.json["outputs"] = nlohmann::ordered_json::array();
    if (outcome.profile) report.text += "\n" + profileText(*outcome.profile);
    return report;
  }

  std::string file_, kernel_, grid_, block_, target_, html_;
  std::vector<std::string> arguments_;
  int64_t shared_ = 0;
  int64_t budget_ = EmulatorOptions().instructionBudget;
  bool sanitize_ = false, profile_ = false;
};

}  // namespace

std::unique_ptr<Command> launchCommand() { return std::make_unique<Launch>(); }

}  // namespace lanewise::cli

#include <filesystem>

#include "bundle/bundle.h"
#include "cli/command.h"
#include "cli/findings.h"
#include "support/files.h"

namespace lanewise::cli {
namespace {

Result<std::vector<Blob>> modulesAt(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return LW_TRY(loadBundle(path)).modules;
  return std::vector<Blob>{{path, LW_TRY(readFile(path))}};
}

class Hazards : public Command {
 public:
  Options options() override {
    return {{.names = "FILE",
             .value = &path_,
             .help = "An AMD code object, or a bundle's folder",
             .required = true}};
  }

  Result<Report> run() override {
    const std::vector<Blob> modules = LW_TRY(modulesAt(path_));
    if (modules.empty()) return badInput("the bundle '{}' has no kernels", path_);
    const Target target =
        LW_TRY(parseTarget(LW_TRY(architectureOfImage(asBytes(modules.front().data)))));
    if (target.architecture->vendor != Vendor::Amd) {
      return badInput("'{}' is PTX, which has no hazards to look for", path_)
          .note("NVIDIA's assembler spaces the machine instructions when the driver loads them");
    }
    const auto emulator = LW_TRY(makeEmulator(target, {.sanitize = true}));
    size_t kernels = 0, instructions = 0;
    for (const Blob& module : modules) {
      for (const auto& kernel : LW_TRY(emulator->inspect(asBytes(module.data)))) {
        ++kernels;
        instructions += kernel->instructions.size();
      }
    }
    Report report{fmt::format("{} kernel{} for {}: {} instructions\n", kernels,
                              kernels == 1 ? "" : "s", target.architecture->name, instructions),
                  {{"target", target.id()}, {"kernels", kernels}, {"instructions", instructions}}};
    addFindings(emulator->findings(), report);
    return report;
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> hazardsCommand() { return std::make_unique<Hazards>(); }

}  // namespace lanewise::cli

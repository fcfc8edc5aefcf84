#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include "bundle/binding.h"
#include "bundle/manifest.h"
#include "bundle/own_files.h"
#include "cli/command.h"
#include "cli/problem.h"
#include "support/spelling.h"

namespace lanewise::cli {
namespace {

Status chooseExtras(std::span<const std::string> lists, CompileOptions& options) {
  for (const std::string& list : lists) {
    for (const llvm::StringRef typed : llvm::split(list, ',')) {
      const std::string word = folded(typed);
      bool* wanted = word == "asm"     ? &options.emitAssembly
                     : word == "llvm"  ? &options.emitLlvm
                     : word == "mlir"  ? &options.emitMlir
                     : word == "lines" ? &options.emitLines
                                       : nullptr;
      if (!wanted) return badInput("--emit takes asm, llvm, mlir and lines, not '{}'", typed.str());
      *wanted = true;
    }
  }
  return {};
}

std::vector<std::string> describeAll(const Bundle& bundle, std::span<const TensorSpec> specs) {
  std::vector<std::string> texts;
  for (const TensorSpec& spec : specs) texts.push_back(describe(bundle, spec));
  return texts;
}

Report reportOn(const Bundle& bundle, const std::string& folder) {
  std::vector<std::string> files = {std::string(kManifestName), std::string(kSourceName)};
  for (const std::vector<Blob>* blobs : {&bundle.modules, &bundle.constants, &bundle.extras}) {
    for (const Blob& blob : *blobs) files.push_back(blob.name);
  }
  nlohmann::ordered_json kernels = nlohmann::ordered_json::array();
  for (const Variant& variant : bundle.variants) {
    for (const Launch& launch : variant.launches) {
      kernels.push_back({{"symbol", launch.symbol},
                         {"lds_bytes", launch.ldsBytes},
                         {"resources", launch.resources},
                         {"schedule", nlohmann::ordered_json::object()}});
      for (const auto& [name, value] : launch.schedule) kernels.back()["schedule"][name] = value;
    }
  }
  const std::vector<std::string> arguments = describeAll(bundle, bundle.arguments);
  const std::vector<std::string> results = describeAll(bundle, bundle.results);
  return {fmt::format("compiled {}({}) -> {} for {}\nwrote {}: {}\n", bundle.name,
                      fmt::join(arguments, ", "), fmt::join(results, ", "), describeTarget(bundle),
                      folder, fmt::join(files, ", ")),
          {{"bundle", folder},
           {"name", bundle.name},
           {"target", bundle.target},
           {"chip", bundle.chip},
           {"sizes", bundle.sizes},
           {"arguments", arguments},
           {"results", results},
           {"files", files},
           {"kernels", kernels}}};
}

class Compile : public Command {
 public:
  Options options() override {
    Options options = problem_.options();
    options.push_back({"-o,--output", &folder_, "The bundle's folder", "DIR", {}, true});
    options.push_back({"--emit", &emit_, "Also write these, for reading", "asm,llvm,mlir,lines"});
    return options;
  }

  Result<Report> run() override {
    LW_TRY(problem_.refuseSizes("one bundle serves every size"));
    CompileOptions options = LW_TRY(problem_.compileOptions());
    LW_TRY(chooseExtras(emit_, options));
    const Bundle bundle = LW_TRY(problem_.compile(options)).bundle;
    LW_TRY(checkInputsSurvive(bundle));
    LW_TRY(saveBundle(bundle, folder_));
    return reportOn(bundle, folder_);
  }

 private:
  /// A bundle may be compiled in place, and so may its source.mlir, which is written back as it is.
  /// Any other input that is a file of the bundle being replaced would be lost.
  [[nodiscard]] Status checkInputsSurvive(const Bundle& bundle) const {
    if (problem_.isBundle()) return {};
    const std::filesystem::path folder = folder_;
    std::vector<FolderEntry> listings;
    listings.reserve(bundle.extras.size());
    for (const Blob& extra : bundle.extras) listings.push_back({extra.name, extra.data});
    const Paths inputs = problem_.files();
    for (const std::string& name : filesOfBundleIn(folder, listings)) {
      const Status apart = checkNotAnInput(folder / name, inputs);
      if (!apart && !(name == kSourceName && readFile(folder / name) == bundle.source))
        return apart;
    }
    return {};
  }

  ProblemArguments problem_;
  std::string folder_;
  std::vector<std::string> emit_;
};

}  // namespace

std::unique_ptr<Command> compileCommand() { return std::make_unique<Compile>(); }

}  // namespace lanewise::cli

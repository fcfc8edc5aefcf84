#include "cli/problem.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include <filesystem>

#include "bundle/binding.h"
#include "bundle/manifest.h"
#include "bundle/own_files.h"
#include "cli/progress.h"
#include "frontend/import/field_reader.h"
#include "frontend/import/source_file.h"
#include "hardware/identify.h"
#include "runtime/devices.h"
#include "runtime/safetensors.h"
#include "support/files.h"
#include "support/spelling.h"

namespace lanewise::cli {
namespace {

constexpr std::string_view kStandardInput = "/dev/stdin";

std::string_view nameIn(std::string_view assignment) {
  return llvm::StringRef(assignment).split('=').first.trim();
}

/// The options that `bundle` was compiled with, as far as a command line can say them.
Status restoreOptions(const Bundle& bundle, CompileOptions& options) {
  for (const auto& [name, value] : bundle.options) {
    if (name == "function") options.function = value;
    if (name == "set") LW_TRY(options.set(value));
    if (name == "range") LW_TRY(options.setRanges(value));
    if (name == "fuse") options.fusing = LW_TRY(parseFusing(value));
    if (name == "strict") options.strict = true;
    if (name == "data_tiling") options.gemm.dataTiling = LW_TRY(parseDataTiling(value));
    if (name == "virtual_dense")
      options.gemm.constraints.virtualDense = LW_TRY(parsePreference(value));
  }
  return {};
}

}  // namespace

Options ProblemArguments::options() {
  return {
      {"PROBLEM",
       &shorthand_.problem,
       "A .mlir file, - for standard input, a bundle, MxNxK, an einsum, attention:... or moe:...",
       "",
       {},
       true},
      {"-t,--target", &target_, "An architecture or a chip (default: this machine's GPU)",
       "TARGET"},
      {"--function", &function_, "Which of a file's functions to compile", "NAME"},
      {"--types", &shorthand_.types, "Of a size or an einsum (default: f16,f16,f32)",
       "LHS,RHS,RESULT"},
      {"--lhs", &shorthand_.lhs, "How a size's left operand is stored (default: mk)", "mk|km"},
      {"--rhs", &shorthand_.rhs, "How a size's right operand is stored (default: kn)", "kn|nk"},
      {"--batch", &shorthand_.batch, "Give a size a leading batch dimension", "B"},
      {"--bias", &shorthand_.bias, "Add a vector along the result's last dimension"},
      {"--activation", &shorthand_.activation, "relu, gelu, gelu_tanh, silu, sigmoid or tanh",
       "NAME"},
      {"--weights", &shorthand_.weights, "A size's weights are quantised, such as gptq,group=64",
       "FORMAT"},
      {"--lhs-format", &shorthand_.lhsFormat, "Its activations come as codes and scales too",
       "FORMAT"},
      {"--quantize-lhs", &shorthand_.quantizeLhs, "Quantise its activations first", "FORMAT"},
      {"--size", &sizes_, "An einsum's extents, and the values of dynamic sizes", "NAME=N,..."},
      {"--range", &ranges_, "The values of dynamic sizes to be quick for", "NAME=LEAST..MOST,..."},
      {"--set", &settings_, "Fix a field of the schedule", "FIELD=VALUE"},
      {"--fuse",
       &fusing_,
       "Which ops share a launch (default: by cost)",
       "",
       {"auto", "all", "none"}},
      {"--data-tiling", &dataTiling_, "Which operands to pack", "", {"auto", "off", "rhs", "all"}},
      {"--packed-like", &packedLike_, "Take weights in the layout of this packed file", "FILE"},
      {"--virtual-dense", &virtualDense_, "The sparse trick for 8 rows", "", {"auto", "on", "off"}},
      {"--strict", &strict_, "Keep every rounding of the source"},
  };
}

bool ProblemArguments::isBundle() const {
  std::error_code ignored;
  // A folder named after its size must not change what that size means.
  return std::filesystem::is_directory(shorthand_.problem, ignored) && !isShorthand();
}

Paths ProblemArguments::files() const {
  const std::filesystem::path problem = shorthand_.problem;
  Paths files = {packedLike_};
  if (isBundle()) {
    for (const std::string& name : filesOfBundleIn(problem)) files.push_back(problem / name);
  } else if (!isShorthand()) {
    files.push_back(problem == "-" ? kStandardInput : problem);
  }
  return files;
}

Status ProblemArguments::checkOutputs(std::span<const std::string> outputs,
                                      std::span<const std::string> tensors) const {
  Paths inputs = files();
  std::ranges::move(filesOfTensors(tensors), std::back_inserter(inputs));
  return cli::checkOutputs(outputs, inputs);
}

// Compiling a bundle again is how a damaged one is mended, so that does not read its code.
Result<Bundle> ProblemArguments::storedManifest() const {
  const std::filesystem::path folder = shorthand_.problem;
  const Result<MappedFile> text = mapFile(folder / kManifestName);
  const Result<Manifest> manifest =
      text ? parseManifest(text->bytes) : tl::unexpected(text.error());
  if (manifest) return manifest->bundle;
  if (filesOfBundleIn(folder).empty()) return loadBundle(folder);  // For its message.
  return Failure(manifest.error())
      .at(folder / kManifestName)
      .note("with -t, the bundle's source is compiled without its manifest");
}

bool ProblemArguments::isShorthand() const {
  std::error_code ignored;
  if (!looksLikeShorthand(shorthand_.problem)) return false;
  if (!std::filesystem::exists(shorthand_.problem, ignored)) return true;
  return shorthandToMlir({.problem = shorthand_.problem}).has_value();
}

bool ProblemArguments::isSteered() const {
  return !(settings_.empty() && ranges_.empty() && fusing_.empty() && dataTiling_.empty() &&
           packedLike_.empty() && virtualDense_.empty()) ||
         strict_;
}

// An einsum's letter is first given its extent, which may be `?`, and then the value to run with.
ProblemArguments::SizeWords ProblemArguments::sizeWords() const {
  const bool einsum = isShorthand() && shorthand_.problem.find(',') != std::string::npos &&
                      FieldReader::kindOf(shorthand_.problem).empty();
  SizeWords words;
  for (const std::string& list : sizes_) {
    const std::string plain = withPlainSigns(list);
    for (const llvm::StringRef word : llvm::split(plain, ',')) {
      const bool first = std::ranges::count(words.ofEinsum, nameIn(word), nameIn) == 0;
      (einsum && first ? words.ofEinsum : words.ofRun).push_back(word.trim().str());
    }
  }
  return words;
}

Status ProblemArguments::refuseShorthandOptions() const {
  const Shorthand& given = shorthand_;
  const std::pair<std::string_view, bool> options[] = {
      {"--types", !given.types.empty()},
      {"--lhs", !given.lhs.empty()},
      {"--rhs", !given.rhs.empty()},
      {"--batch", !given.batch.empty()},
      {"--bias", given.bias},
      {"--activation", !given.activation.empty()},
      {"--weights", !given.weights.empty()},
      {"--lhs-format", !given.lhsFormat.empty()},
      {"--quantize-lhs", !given.quantizeLhs.empty()}};
  for (const auto& [name, present] : options) {
    if (present)
      return badInput("{} is for a size or an einsum, but '{}' is neither", name, given.problem);
  }
  return {};
}

Result<Source> ProblemArguments::source() {
  if (source_) return *source_;
  const std::string& problem = shorthand_.problem;
  if (isShorthand()) {
    shorthand_.sizes = fmt::to_string(fmt::join(sizeWords().ofEinsum, ","));
    return Source{LW_TRY(shorthandToMlir(shorthand_)), problem};
  }
  LW_TRY(refuseShorthandOptions());
  if (isBundle()) {
    if (filesOfBundleIn(problem).empty()) LW_TRY(storedManifest());
    return Source{LW_TRY(readSource(std::filesystem::path(problem) / kSourceName)), problem};
  }
  if (problem == "-") return source_.emplace(Source{LW_TRY(readSource(kStandardInput)), "<stdin>"});
  return source_.emplace(Source{LW_TRY(readSource(problem)), problem});
}

Result<CompileOptions> ProblemArguments::compileOptions(std::string_view device) {
  CompileOptions options;
  if (isBundle() && target_.empty()) {
    const Bundle stored = LW_TRY(storedManifest());
    options.target = LW_TRY(targetFor(stored));
    LW_TRY(restoreOptions(stored, options));
  } else {
    options.target =
        LW_TRY(target_.empty() ? detectGpu(device).and_then(identifyChip) : parseTarget(target_));
  }
  if (isBundle() && !target_.empty()) {
    // The schedule is for another chip, but the function is the same.
    CompileOptions earlier;
    if (const Result<Bundle> stored = storedManifest(); stored && restoreOptions(*stored, earlier))
      std::tie(options.function, options.strict, options.ranges) =
          std::tie(earlier.function, earlier.strict, earlier.ranges);
  }
  options.strict |= strict_;
  if (!function_.empty()) options.function = function_;
  for (const std::string& setting : settings_) LW_TRY(options.set(setting));
  for (const std::string& range : ranges_) LW_TRY(options.setRanges(range));
  if (!fusing_.empty()) options.fusing = LW_TRY(parseFusing(fusing_));
  if (!dataTiling_.empty()) options.gemm.dataTiling = LW_TRY(parseDataTiling(dataTiling_));
  if (!virtualDense_.empty())
    options.gemm.constraints.virtualDense = LW_TRY(parsePreference(virtualDense_));
  if (!packedLike_.empty()) options.gemm.packedLike = LW_TRY(readPackedLayout(packedLike_));
  return options;
}

Result<Compilation> ProblemArguments::compile(const CompileOptions& options) {
  const Source input = LW_TRY(source());
  const Progress progress("compiling");
  return lanewise::compile(input.text, input.name, options);
}

Result<Bundle> ProblemArguments::bundle(std::string_view device) {
  if (!isBundle()) {
    CompileOptions options = LW_TRY(compileOptions(device));
    options.emitLines = !isShorthand();
    return LW_TRY(compile(options)).bundle;
  }
  LW_TRY(refuseShorthandOptions());
  if (isSteered()) {
    return badInput("'{}' is already compiled, so its schedule cannot be steered",
                    shorthand_.problem)
        .note("`lanewise compile` takes a bundle, and compiles its source anew");
  }
  Bundle stored = LW_TRY(loadBundle(shorthand_.problem));
  if (!function_.empty() && function_ != stored.name && function_ != "@" + stored.name) {
    return badInput("'{}' is compiled from the function '{}', not '{}'", shorthand_.problem,
                    stored.name, function_)
        .note("`lanewise compile` takes a bundle, and compiles its source anew");
  }
  return stored;
}

Result<Target> ProblemArguments::targetFor(const Bundle& bundle) const {
  const std::string features =
      bundle.target.substr(std::min(bundle.target.find(':'), bundle.target.size()));
  if (target_.empty()) {
    Target own = LW_TRY(parseTarget(bundle.chip.empty() ? bundle.target : bundle.chip + features));
    // An H100 alone would be sm_90a, whose code does not run on later GPUs.
    if (bundle.target == "sm_90") own.architecture = findArchitecture(bundle.target);
    return own;
  }
  Target target = LW_TRY(parseTarget(target_));
  if (!runsOn(bundle.target, target.id())) {
    return badInput("the bundle is for {}, not {}", bundle.target, target.id())
        .note("`lanewise compile` takes a bundle, and compiles its source anew");
  }
  return target;
}

Result<std::vector<int64_t>> ProblemArguments::givenSizes(const Bundle& bundle) const {
  if (bundle.sizes.empty()) LW_TRY(refuseSizes("the problem has no dynamic sizes"));
  std::vector<int64_t> values(bundle.sizes.size(), -1);
  for (const std::string& word : sizeWords().ofRun) {
    const size_t number = LW_TRY(findSize(bundle, nameIn(word)));
    int64_t& value = values[number];
    if (value >= 0) return badInput("--size gives {} twice", bundle.sizes[number]);
    if (llvm::StringRef(word).split('=').second.trim().getAsInteger(10, value) || value < 0) {
      return badInput("expected a whole number from 0 up in '{}'", word);
    }
  }
  return values;
}

Result<std::vector<int64_t>> ProblemArguments::sizes(const Bundle& bundle) const {
  std::vector<int64_t> values = LW_TRY(givenSizes(bundle));
  if (const auto missing = std::ranges::find(values, -1); missing != values.end()) {
    std::vector<std::string> arguments;
    arguments.reserve(bundle.arguments.size());
    for (const TensorSpec& spec : bundle.arguments) arguments.push_back(describe(bundle, spec));
    return badInput("the dynamic size {} has no value", bundle.sizes[missing - values.begin()])
        .note("the arguments are {}", fmt::join(arguments, ", "))
        .note("try --size {}=128", fmt::join(bundle.sizes, "=128,"));
  }
  LW_TRY(checkSizes(bundle, values));
  return values;
}

Status ProblemArguments::refuseSizes(std::string_view why) const {
  const std::vector<std::string> words = sizeWords().ofRun;
  if (words.empty()) return {};
  return badInput("--size {} has no use, as {}", words.front(), why);
}

std::string describeTarget(const Bundle& bundle) {
  return fmt::format("{} ({})", bundle.chip, bundle.target);
}

}  // namespace lanewise::cli

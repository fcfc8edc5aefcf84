#include "compiler/compiler.h"

#include "compiler/plan.h"
#include "compiler/size_ranges.h"
#include "schedule/tuning_store.h"
#include "support/spelling.h"

namespace lanewise {
namespace {

constexpr std::array<std::string_view, 4> kDataTilings = {"auto", "off", "rhs", "all"};
constexpr std::array<std::string_view, 3> kFusings = {"auto", "all", "none"};
constexpr std::array<std::string_view, 3> kPreferences = {"auto", "on", "off"};

template <class Enum>
Result<Enum> parseWord(std::string_view text, std::span<const std::string_view> words) {
  if (const auto index = findWord(text, words)) return static_cast<Enum>(*index);
  return badInput("expected one of {}, not '{}'", fmt::join(words, ", "), text);
}

std::string settingsOf(const CompileOptions& options) {
  std::vector texts = {options.gemm.constraints.text(), options.rows.text(),
                       options.attention.text()};
  std::erase(texts, "");
  return fmt::to_string(fmt::join(texts, " "));
}

void describeBuild(Bundle& bundle, const CompileOptions& options) {
  bundle.target = options.target.id();
  bundle.chip = options.target.chip->name;
  bundle.compiler = compilerVersion();
  bundle.options = {
      {"set", settingsOf(options)},
      {"data_tiling", std::string(kDataTilings[static_cast<size_t>(options.gemm.dataTiling)])},
      {"virtual_dense",
       std::string(kPreferences[static_cast<size_t>(options.gemm.constraints.virtualDense)])}};
  if (!options.function.empty()) bundle.options.emplace_back("function", options.function);
  if (!options.ranges.empty()) bundle.options.emplace_back("range", rangesText(options));
  if (options.fusing != Fusing::Auto)
    bundle.options.emplace_back("fuse", kFusings[static_cast<size_t>(options.fusing)]);
  if (options.strict) bundle.options.emplace_back("strict", "on");
}

/// Launches run one after another, so all split reductions share one buffer of each kind.
KernelArgument sharedScratch(Variant& variant, const Scratch& wanted) {
  auto found = std::ranges::find(variant.scratch, wanted.name, &Scratch::name);
  if (found == variant.scratch.end()) {
    found = variant.scratch.insert(found, wanted);
  } else if (found->bytes != wanted.bytes) {
    found->bytes = max(found->bytes, wanted.bytes);
  }
  return KernelArgument::scratch(static_cast<int>(found - variant.scratch.begin()));
}

/// Returns the module's number. Kernels that do the same work share it.
int addModule(Bundle& bundle, const std::string& symbol, const KernelCode& code) {
  const std::string file = symbol + "." + code.extension;
  const auto number = static_cast<int>(std::ranges::find(bundle.modules, file, &Blob::name) -
                                       bundle.modules.begin());
  if (number < std::ssize(bundle.modules)) return number;
  bundle.modules.push_back({file, code.image});
  for (const Blob& listing : {Blob{symbol + ".s", code.assembly},
                              {symbol + ".ll", code.llvm},
                              {symbol + ".mlir", code.mlir}}) {
    if (!listing.data.empty()) bundle.extras.push_back(listing);
  }
  return number;
}

Expr bytesOf(const KernelArgument& buffer, const Bundle& bundle) {
  using Kind = KernelArgument::Kind;
  if (buffer.kind == Kind::Scratch) return bundle.variants.front().scratch[buffer.index].bytes;
  if (buffer.kind == Kind::Constant) return std::ssize(bundle.constants[buffer.index].data);
  const TensorSpec& tensor =
      (buffer.kind == Kind::Result ? bundle.results : bundle.arguments)[buffer.index];
  Expr bytes = bytesOf(tensor.type);
  for (const Expr& extent : tensor.shape) bytes = bytes * extent;
  return bytes;
}

/// Adds what the passes have given a kernel. The launch's arguments must still be just its sizes.
void addLoader(Launch& launch, const KernelCode& code, std::span<const KernelArgument> buffers,
               const Bundle& bundle) {
  if (code.loaderWaves == 0) return;
  launch.block[0] += code.loaderWaves * findArchitecture(bundle.target)->waveSize;
  KernelCall call;
  for (const KernelArgument& size : launch.arguments) call.sizes.push_back(size.value);
  for (const TensorMapParameter& map : code.tensorMaps) {
    TensorMapSpec spec{.argument = map.buffer, .elementBytes = map.elementBytes, .box = map.box};
    for (const Polynomial& size : map.sizes) spec.sizes.push_back(call.hostValue(size));
    for (const Polynomial& stride : map.strides) spec.strides.push_back(call.hostValue(stride));
    // The kernel does not know how many experts' weights a buffer holds.
    if (map.sizes.back() == 0)
      spec.sizes.back() =
          max(ceilDiv(bytesOf(buffers[map.buffer], bundle), spec.strides.back()), 1);
    launch.tensorMaps.push_back(std::move(spec));
  }
}

template <class Report>
void addLaunches(Bundle& bundle, std::vector<Report>& reports, const KernelCall& call,
                 std::span<const BuiltKernel<Report>> kernels) {
  Variant& variant = bundle.variants.front();
  for (const BuiltKernel<Report>& built : kernels) {
    std::vector<KernelArgument> buffers = call.buffers;
    for (const Scratch& scratch : built.scratch) buffers.push_back(sharedScratch(variant, scratch));
    Launch& launch = variant.launches.emplace_back(built.launch);
    launch.module = addModule(bundle, launch.symbol, built.code);
    addLoader(launch, built.code, buffers, bundle);
    launch.arguments.insert(launch.arguments.begin(), buffers.begin(), buffers.end());
    if (launch.treeWidth > 0) launch.treeSums = call.foldedSums;
    if (launch.treeSums.empty()) launch.treeWidth = 0;
    // A schedule may move roundings of its own, and then the family has said so.
    if (!launch.movedRoundings) launch.movedRoundings = call.movedRoundings;
    if (launch.movedRoundings) launch.movedRoundings->sums = call.products;
    reports.push_back(built.report);
  }
}

}  // namespace

Result<gemm::DataTiling> parseDataTiling(std::string_view text) {
  return parseWord<gemm::DataTiling>(text, kDataTilings);
}
Result<Fusing> parseFusing(std::string_view text) { return parseWord<Fusing>(text, kFusings); }
Result<gemm::Preference> parsePreference(std::string_view text) {
  return parseWord<gemm::Preference>(text, kPreferences);
}

Status CompileOptions::set(std::string_view assignments) {
  const std::vector<Assignment> all = LW_TRY(parseAssignments(assignments));
  for (const Assignment& each : all) {
    LW_TRY(attention::Constraints::owns(each.field) ? attention.set(each)
           : rows::Constraints::owns(each.field)
               ? rows.set(each)
               : gemm.constraints.set(each.field + "=" + each.value));
  }
  return {};
}

Result<Compilation> compile(std::string_view source, std::string_view fileName,
                            const CompileOptions& options) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  KernelPlan plan = LW_TRY(planKernels(source, fileName, context, options));
  CompileOptions settled = options;
  settled.gemm.ranges = LW_TRY(rangesFor(plan.program.interface, options));
  const GeneratedCode code = LW_TRY(generateAll(plan.kernels, settled));

  Compilation compilation{std::move(plan.program.interface)};
  Bundle& bundle = compilation.bundle;
  describeBuild(bundle, options);
  for (const auto [kernel, number] : llvm::zip(plan.kernels, code.setOf)) {
    const AnyKernelSet& set = code.sets[number];
    if (const auto* products = std::get_if<gemm::KernelSet>(&set)) {
      addLaunches(bundle, compilation.kernels, callOf(kernel), products->built());
    } else if (const auto* fused = std::get_if<attention::KernelSet>(&set)) {
      addLaunches(bundle, compilation.attentionKernels, callOf(kernel), fused->built());
    } else {
      addLaunches(bundle, compilation.rowKernels, callOf(kernel),
                  std::get<rows::KernelSet>(set).built());
    }
  }
  LW_TRY(validate(bundle));
  return compilation;
}

std::string compilerStamp() {
  // Each result is renamed into the folder, which changes the folder's time.
  std::error_code missing;
  return fmt::format(
      "{}+{}", compilerVersion(),
      std::filesystem::last_write_time(tuningFolder(), missing).time_since_epoch().count());
}

}  // namespace lanewise

#include "compiler/convolutions.h"

#include "kernels/wording.h"

namespace lanewise {
namespace {

/// Another way takes scratch memory or further launches, so it must be clearly quicker.
constexpr double kWorthChanging = 0.97;

/// One convolution's estimate for each of its ways.
using Timings = std::map<Way, double>;

std::string_view wordsFor(Way way) {
  constexpr std::array<std::string_view, 4> kWords = {
      "reading its operands where they lie", "copying its image with the channels innermost",
      "copying its operands with the channels innermost", "using no matrix instructions"};
  return kWords[static_cast<size_t>(way)];
}

void addTimings(const Program& program, Way way, Estimates& estimates,
                std::vector<Timings>& timings) {
  for (auto [convolution, timing] : llvm::zip(program.convolutions, timings)) {
    if (convolution.offered.empty() ||
        (way != Way::InPlace && !llvm::is_contained(convolution.offered, way)))
      continue;
    double& seconds = timing[way];
    for (const size_t kernel : convolution.kernels)
      seconds += estimates.secondsOf(program.kernels[kernel]);
  }
}

/// Every way but in place has a kernel of rows, so the user who asks for blocks of rows gets one.
Way quickestOf(const Timings& timings, bool needsBlocks) {
  const auto weighed = [&](const Timings::value_type& entry) {
    const bool isInPlace = entry.first == Way::InPlace;
    return std::tuple(!std::isfinite(entry.second), isInPlace && needsBlocks,
                      entry.second * (isInPlace ? kWorthChanging : 1));
  };
  return timings.empty() ? Way::InPlace : std::ranges::min_element(timings, {}, weighed)->first;
}

std::string reasonFor(Way chosen, const Timings& timings) {
  std::string reason = fmt::format("the convolution is estimated at {} {}",
                                   microseconds(timings.at(chosen)), wordsFor(chosen));
  for (const auto& [way, seconds] : timings) {
    if (way != chosen && std::isfinite(seconds))
      reason += fmt::format(", against {} {}", microseconds(seconds), wordsFor(way));
  }
  return reason;
}

}  // namespace

Result<Program> importWithQuickestWays(ImportOptions how, const CompileOptions& options,
                                       Estimates& estimates, Importer import) {
  Program inPlace = LW_TRY(import(how));
  std::set<Way> offered;
  for (const Program::Convolution& convolution : inPlace.convolutions)
    offered.insert(convolution.offered.begin(), convolution.offered.end());
  // The user who sets a field of products wants a product.
  if (options.gemm.constraints != gemm::Constraints()) offered.erase(Way::Folded);
  if (offered.empty() || how.asWritten.contains(Rewrite::ArrangeConvolutions)) return inPlace;

  std::vector<Timings> timings(inPlace.convolutions.size());
  addTimings(inPlace, Way::InPlace, estimates, timings);
  for (const Way way : offered) {
    how.ways.assign(timings.size(), way);
    if (const Result<Program> trial = import(how)) addTimings(*trial, way, estimates, timings);
  }
  for (auto [way, timing] : llvm::zip(how.ways, timings))
    way = quickestOf(timing, options.rows.needsBlocks());
  Result<Program> program = import(how);
  // Together, the copies may pass a limit that they keep apart.
  if (!program) return inPlace;
  for (const auto [convolution, way, timing] :
       llvm::zip(program->convolutions, how.ways, timings)) {
    if (timing.size() > 1 && !convolution.kernels.empty())
      program->kernels[convolution.kernels.back()].notes.push_back(reasonFor(way, timing));
  }
  return program;
}

}  // namespace lanewise

// A larger block shares more of what it reads, but needs more registers and leaves fewer waves to
// spread over the chip. Nothing in the estimate is fitted.
#include "kernels/rows/blocks/search.h"

#include <llvm/ADT/STLExtras.h>

#include <set>

#include "kernels/rows/blocks/block.h"
#include "support/arithmetic.h"

namespace lanewise::rows {
namespace {

constexpr int kMostAlongLoop = 16, kMostRows = 128;
/// A block is straight-line code, which LLVM is slow to compile past about this length.
constexpr double kMostInstructions = 2048;
/// In vector instructions: to start a wave, to find one loop's value, to address an access, and to
/// leave one out.
constexpr double kStart = 20, kLoop = 8, kAddress = 1, kGuard = 2;
/// For addresses, and for the work on one tap.
constexpr int kFixedRegisters = 16;
/// An L1 takes the addresses of so many lanes in a cycle.
constexpr int kLanesPerCycle = 16;

/// What one wave does.
struct Work {
  double instructions = 0, cacheCycles = 0;
  double fetchedBytes = 0;  ///< From L2, if the L1 keeps nothing from another wave.
  int registers = kFixedRegisters;
};

/// The sizes to try along a loop: its divisors, and powers of two where it has none near them.
std::vector<int> sizesAlong(int64_t count) {
  std::vector<int> sizes;
  for (int size = 1; size <= std::min<int64_t>(count, kMostAlongLoop); ++size) {
    const bool fillsGap =
        isPowerOfTwo(size) && size <= 8 && (size == 1 || sizes.back() <= size / 2);
    if (count % size == 0 || fillsGap) sizes.push_back(size);
  }
  return sizes;
}

class Search {
 public:
  Search(const Problem& problem, const Target& target, const Constraints& constraints)
      : problem_(problem),
        nest_(*problem.nest),
        architecture_(*target.architecture),
        chip_(*target.chip),
        constraints_(constraints) {}

  std::vector<Candidate> run() {
    vary(0);
    return std::move(found_);
  }

 private:
  void vary(size_t loop) {
    const size_t loops = nest_.counts.size();
    if (loop == std::min(kBlockFields.size(), loops - (nest_.outermost.constant() ? 0 : 1))) {
      consider();
      return;
    }
    int& size = trial_.*kBlockFields[loop];
    std::vector<int> sizes = sizesAlong(nest_.counts[loop]);
    // Outside an image's own loops lies the batch, along which only weights are shared.
    if (loop >= 3 && loop + 1 == loops) sizes = {1};
    if (const std::optional<int> fixed = constraints_[kBlockFields[loop]])
      sizes = {static_cast<int>(std::min<int64_t>(*fixed, nest_.counts[loop]))};
    for (const int value : sizes) {
      size = value;
      const int rows = trial_.rowsInBlock();
      const double arithmetic = rows * (nest_.taps * nest_.perTap + nest_.perRow);
      if (rows == 1 || (rows <= kMostRows && arithmetic <= kMostInstructions)) vary(loop + 1);
    }
    size = 1;
  }

  void consider() {
    const Block block(nest_, trial_);
    const int rows = trial_.rowsInBlock();
    Work work{kStart + kLoop * static_cast<double>(nest_.counts.size()) +
              rows * (nest_.taps * nest_.perTap + nest_.perRow)};
    for (const Nest::Reference& write : nest_.writes) add(block, write, false, work);
    work.registers = std::max(work.registers, kFixedRegisters + rows * problem_.whole.folds);
    for (const Nest::Reference& read : nest_.reads) add(block, read, true, work);
    const std::optional<int> fixed = constraints_[&Schedule::wavesM];
    for (const int waves : fixed ? std::vector{*fixed} : std::vector{1, 4}) {
      trial_.wavesM = waves;
      if (waves * architecture_.waveSize <= kMostThreads)
        found_.push_back(estimate(block.expectedCount(), work));
    }
  }

  void add(const Block& block, const Nest::Reference& reference, bool isRead, Work& work) const {
    // A lane's access goes to the L1 in pieces of half a line, which neighbouring lanes may share.
    const IndexForm origin = block.formOf(block.stepsOf(reference.offset));
    std::set<int64_t> starts, pieces;
    for (int lane = 0; lane < std::min<int64_t>(architecture_.waveSize, block.expectedCount());
         ++lane) {
      const int64_t start = origin.at({.m = lane}, {}) * reference.bytes;
      starts.insert(start);
      pieces.insert(start / architecture_.cacheBytesPerCycle);
    }
    const Patch patch(block, reference, architecture_.maxLoadBits / 8);
    for (const Patch::Vector& vector : patch.vectors()) {
      const int bytes = vector.length * reference.bytes;
      work.instructions +=
          kAddress + (patch.isGuarded(vector) ? kGuard : 0) + vector.length * reference.perElement;
      work.cacheCycles += std::max<double>(static_cast<double>(pieces.size()),
                                           architecture_.waveSize / double{kLanesPerCycle});
      work.fetchedBytes += static_cast<double>(starts.size()) * bytes;
      work.registers += static_cast<int>(ceilDiv(bytes, 4));
      // Narrow results are packed into words.
      if (!isRead && reference.bytes < 4) work.instructions += vector.length / 2.0;
    }
  }

  [[nodiscard]] Candidate estimate(int64_t blocks, const Work& work) const {
    const int waves = trial_.wavesM, simds = architecture_.simdsPerUnit;
    const int64_t workgroups = ceilDiv(blocks, trial_.tileM(architecture_.waveSize));
    const int64_t wavesPerUnit = ceilDiv(workgroups, chip_.units) * waves;
    const int wavesPerSimd =
        std::min(architecture_.maxWavesPerSimd, architecture_.registersPerSimd / work.registers);
    const int resident = std::max(wavesPerSimd * simds / waves, 1);
    const double waveSeconds = work.instructions * architecture_.issueCycles / chip_.peakHertz;

    Estimate estimate{.workgroups = workgroups,
                      .rounds = static_cast<double>(workgroups) / (resident * chip_.units)};
    const double rounds = std::max(estimate.rounds, 1.0);
    estimate.vectorSeconds = static_cast<double>(ceilDiv(wavesPerUnit, simds)) * waveSeconds;
    estimate.cacheSeconds = std::max(
        static_cast<double>(wavesPerUnit) * work.cacheCycles / architecture_.computeUnitsPerUnit /
            chip_.peakHertz,
        static_cast<double>(workgroups) * waves * work.fetchedBytes / chip_.l2BytesPerSecond);
    estimate.memorySeconds = bytes_ / chip_.memoryBytesPerSecond;
    estimate.latencySeconds = rounds * (chip_.memoryLatencySeconds + waveSeconds);

    // A wave loads before it computes, so about half of one round's work overlaps with nothing.
    const double moving = blend(estimate.memorySeconds, estimate.cacheSeconds, 4);
    const double busy = blend(moving, estimate.vectorSeconds, 4) +
                        std::min(moving, estimate.vectorSeconds) / rounds / 2;
    estimate.seconds =
        std::max(busy + chip_.memoryLatencySeconds, estimate.latencySeconds) + chip_.launchSeconds;
    if (work.registers > architecture_.generalRegisters) estimate.seconds *= kSpillingSlowdown;
    return {trial_, estimate, work.registers, resident};
  }

  [[nodiscard]] double movedBytes() const {
    double bytes = 0;
    for (const Transfer& each : llvm::concat<const Transfer>(problem_.reads, problem_.writes))
      bytes += problem_.bytesOf(each);
    return bytes;
  }

  const Problem& problem_;
  const Nest& nest_;
  const Architecture& architecture_;
  const Chip& chip_;
  const Constraints& constraints_;
  double bytes_ = movedBytes();
  Schedule trial_{.alongM = 1, .blocks = 1};
  std::vector<Candidate> found_;
};

}  // namespace

std::vector<Candidate> blockSchedules(const Problem& problem, const Target& target,
                                      const Constraints& constraints) {
  return Search(problem, target, constraints).run();
}

}  // namespace lanewise::rows

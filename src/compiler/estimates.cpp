#include "compiler/estimates.h"

#include "compiler/size_ranges.h"
#include "dialect/attention.h"
#include "dialect/rows.h"
#include "frontend/limits.h"
#include "kernels/attention/kernel_set.h"
#include "kernels/gemm/launch.h"
#include "kernels/gemm/quantised/read_codes.h"
#include "kernels/rows/kernel_set.h"
#include "support/arithmetic.h"

// The products' estimate ranks the schedules of one problem, and leaves out two things about
// windows that are the same for all of them. Between two forms of a convolution, those decide.
namespace lanewise {
namespace {

/// In vector instructions, for each access: to test one bound, and to find one loop of k.
constexpr int kBound = 2, kDivision = 8;
/// A loop of k that moves on less often than this is found about once for a whole step.
constexpr int kStep = 16;

/// Where taps are the innermost loops of k, each of a lane's accesses has another tap. So its
/// address and its bounds are worked out afresh, and it may be of a single element.
void addAddressing(gemm::Problem& problem, const Architecture& architecture) {
  const VectorRules rules{architecture.maxLoadBits / 8, architecture.unalignedGlobalAccess};
  for (gemm::Operand& operand : problem.operands) {
    for (const Transfer& read : operand.reads) {
      int64_t span = 1;
      for (const Axis axis : {operand.rows, Axis::K})
        span = std::max(span, runAlong(read, axis, problem.extents[axis], rules).span());
      const auto divisions = llvm::count_if(read.access.offset.terms(), [](const auto& term) {
        return term.first.axis == Axis::K && term.first.divisor != 1 &&
               term.first.divisor.constant().value_or(kStep) < kStep;
      });
      if (divisions == 0) continue;
      operand.arithmetic += static_cast<int>(
          (kBound * std::ssize(read.access.bounds) + kDivision * divisions) / span);
    }
  }
}

/// The bytes at all points of the operands and the result, over the bytes in their buffers. It is
/// about 9 for an image under a window of 3 by 3.
double overlapOf(const gemm::Problem& problem, std::span<const int64_t> sizes) {
  double atPoints = 0, inBuffers = 0;
  const auto add = [&](const Transfer& transfer) {
    double points = 1;
    for (const Axis axis : kAxes)
      points *=
          transfer.access.uses(axis) ? static_cast<double>(problem.extents[axis].at(sizes)) : 1;
    atPoints += points * bytesOf(transfer.type);
    inBuffers += std::min(points, static_cast<double>(transfer.access.elements.at(sizes))) *
                 bytesOf(transfer.type);
  };
  for (const gemm::Operand& operand : problem.operands) llvm::for_each(operand.reads, add);
  llvm::for_each(problem.writes, add);
  return inBuffers > 0 ? atPoints / inBuffers : 1;
}

double lanesPerSecond(const Target& target) {
  const Architecture& architecture = *target.architecture;
  return target.chip->peakHertz * target.chip->units * architecture.simdsPerUnit *
         architecture.waveSize / architecture.issueCycles;
}

/// Its bytes or its arithmetic, whichever takes longer.
double secondsOfElementwise(const gemm::Problem& problem, const Target& target) {
  const Chip& chip = *target.chip;
  const auto pointsAlong = [&](auto counts) {
    double points = 1;
    for (const Axis axis : kAxes)
      points *= counts(axis) ? static_cast<double>(problem.expected[axis]) : 1;
    return points;
  };
  double bytes = 0;
  for (const Transfer& each :
       llvm::concat<const Transfer>(problem.epilogue.reads, problem.writes)) {
    const double points = pointsAlong([&](Axis axis) { return each.access.uses(axis); });
    bytes += bytesOf(each.type) *
             std::min<double>(points, each.access.elements.constant().value_or(INT64_MAX));
  }
  const double arithmetic =
      problem.epilogue.arithmetic * pointsAlong([](Axis) { return true; }) / lanesPerSecond(target);
  return chip.launchSeconds + 2 * chip.memoryLatencySeconds +
         blend(bytes / chip.memoryBytesPerSecond, arithmetic, 2);
}

/// An operand that no instruction takes as it is may be flipped or widened in a launch before,
/// which is done only for a product that has a launch to itself.
bool mustStayAlone(const gemm::Problem& problem, const Target& target) {
  const auto usable = gemm::usableInstructions(problem, target, {});
  return usable.empty() ||
         llvm::any_of(problem.operands,
                      [&](const gemm::Operand& operand) {
                        return bitsOf(operand.type) == 8 &&
                               bitsOf(usable.front().first->lhs().type) != 8;
                      }) ||
         llvm::is_contained({problem.operands[0].type, problem.operands[1].type}, ElementType::U8);
}

/// The products' estimate lets a prologue run while loads are under way. A long one hardly does,
/// since a wave that computes issues no loads: in the timing model, about this share of it shows.
double withPrologueExposed(gemm::Problem problem, const Target& target,
                           const gemm::Candidate& best) {
  constexpr double kExposed = 0.75;
  double instructions = 0;
  for (gemm::Operand& operand : problem.operands) {
    const Axis other = otherRows(operand.rows);
    instructions += 1.0 * std::exchange(operand.arithmetic, 0) * problem.expected.batch *
                    problem.expected.k *
                    roundUp(problem.expected[operand.rows], best.schedule.tile[operand.rows]) *
                    ceilDiv(problem.expected[other], best.schedule.tile[other]);
  }
  const gemm::Facts bare(problem, target, best.schedule.vectorBytes);
  return gemm::estimate(bare, best.schedule, best.plan).seconds +
         kExposed * instructions / lanesPerSecond(target);
}

/// The products' estimate leaves out what an epilogue reads, since every schedule reads the same.
double secondsOfReadingBack(const gemm::Problem& problem, const Chip& chip) {
  double bytes = 0;
  for (const Transfer& read : problem.epilogue.reads) {
    if (read.access.uses(Axis::M) && read.access.uses(Axis::N)) bytes += bytesOf(read.type);
  }
  const PerAxis<int64_t>& extents = problem.expected;
  return bytes * extents.batch * extents.m * extents.n / problem.parts / chip.memoryBytesPerSecond;
}

double secondsOfProduct(gemm::Problem problem, const CompileOptions& options) {
  const std::vector<int64_t> sizes(kMaxSizes, rows::kExpectedBatch);
  const gemm::Problem asWritten = problem;
  addAddressing(problem, *options.target.architecture);
  // What windows read again comes from L2, which is as if the levels past it were faster.
  Chip chip = *options.target.chip;
  const double overlap = overlapOf(problem, sizes);
  for (double* rate : {&chip.memoryBytesPerSecond, &chip.lastLevelBytesPerSecond})
    *rate = std::min(*rate * overlap, chip.l2BytesPerSecond);
  Target target = options.target;
  target.chip = &chip;
  const auto ranked = gemm::rankSchedules(problem, target, options.gemm.constraints, 1);
  if (!ranked) return INFINITY;
  // Rows that each workgroup folds are so few that their prologue hides behind the weights' loads.
  if (problem.folding.folds > 0 && !problem.folding.isInLoop)
    return ranked->front().estimate.seconds;
  return std::max(ranked->front().estimate.seconds,
                  withPrologueExposed(asWritten, target, ranked->front()));
}

double secondsOfRows(const KernelCall& kernel, const CompileOptions& options,
                     std::optional<int64_t> expectedRows) {
  rows::KernelSet set(
      kernel, options.target,
      {.constraints = options.rows, .strict = options.strict, .expectedRows = expectedRows});
  return set.schedule() ? set.estimatedSeconds() : INFINITY;
}

/// With no range, an axis is taken to be from a few rows long to a prompt's length.
int64_t atEndOfRange(const Polynomial& extent, const gemm::Interval& range, bool isLarge) {
  constexpr int64_t kFew = 16, kMany = 2048;
  const auto [least, most] = range;
  if (isLarge && most != gemm::Interval::kNoEnd) return std::max<int64_t>(most, 1);
  const int64_t usual =
      std::max(isLarge ? kMany : kFew, extent.knownFactor() * (isLarge ? kFew : 1));
  return std::max({least, std::min(usual, most), int64_t{1}});
}

}  // namespace

double Estimates::secondsOf(const KernelCall& kernel) {
  if (lw::attentionOf(kernel.function)) {
    // Settings that cannot work are refused later. They must not just lead to separate launches.
    attention::KernelSet set(kernel, options_.target, {});
    return set.schedule() ? set.estimatedSeconds() : INFINITY;
  }
  const lw::ContractionOp contraction = lw::contractionOf(kernel.function);
  if (!contraction) return secondsOfRows(kernel, options_, std::nullopt);
  // All kernels of a convolution must be estimated at the same dynamic sizes.
  const std::vector<int64_t> sizes(kMaxSizes, rows::kExpectedBatch);
  gemm::Problem problem =
      gemm::problemWithCodes(kernel, options_.target, options_.gemm, options_.strict);
  for (const Axis axis : kAxes)
    problem.expected[axis] =
        std::clamp<int64_t>(problem.extents[axis].at(sizes), 1, kMaxAxisExtent);
  problem.expected.n *= problem.parts;
  return secondsOf(contraction, problem);
}

double Estimates::secondsOf(lw::ContractionOp contraction, gemm::Problem problem) {
  const size_t parts = contraction.getEpilogue().getNumArguments();
  if (!problem.multiplies()) {
    problem.epilogue.arithmetic =
        static_cast<int>(gemm::lengthPerPoint(contraction.getEpilogue(), kRowAxes, problem));
    return secondsOfElementwise(problem, options_.target);
  }
  if ((parts > 1 || problem.folding.folds > 0) && mustStayAlone(problem, options_.target))
    return INFINITY;
  const auto [found, isNew] = products_.try_emplace(fmt::format(
      "{} {} {} {} {}", problem.text(), problem.folding.length, problem.folding.isInLoop,
      problem.operands[0].arithmetic, problem.operands[1].arithmetic));
  if (isNew) found->second = secondsOfProduct(problem, options_);
  return found->second + secondsOfReadingBack(problem, *options_.target.chip);
}

Seconds Estimates::acrossSizes(const KernelCall& kernel, const Bundle& interface) {
  const lw::ContractionOp contraction = lw::contractionOf(kernel.function);
  const auto ranges = rangesFor(interface, options_).value_or(std::vector<gemm::Interval>());
  if (lw::RowsOp rows = lw::rowsOf(kernel.function);
      rows && !rows.getExtents().getValue().m.constant()) {
    const PerAxis<Polynomial>& extents = rows.getExtents().getValue();
    const gemm::Interval range = gemm::rangeOf({extents}, kernel, ranges).m;
    return {secondsOfRows(kernel, options_, atEndOfRange(extents.m, range, false)),
            secondsOfRows(kernel, options_, atEndOfRange(extents.m, range, true))};
  }
  if (!contraction || !kernel.isDynamic()) return Seconds(secondsOf(kernel), 2);
  gemm::Problem problem =
      gemm::problemWithCodes(kernel, options_.target, options_.gemm, options_.strict);
  const gemm::SizeBox range = gemm::rangeOf(problem, kernel, ranges);
  Seconds seconds(2);
  for (const bool isLarge : {false, true}) {
    for (const Axis axis : kAxes) {
      if (problem.extents[axis].constant()) continue;
      problem.expected[axis] = atEndOfRange(problem.extents[axis], range[axis], isLarge) *
                               (axis == Axis::N ? problem.parts : 1);
    }
    seconds[isLarge ? 1 : 0] = secondsOf(contraction, problem);
  }
  return seconds;
}

}  // namespace lanewise

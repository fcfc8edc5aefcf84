#include "compiler/estimates.h"

#include "frontend/limits.h"
#include "kernels/gemm/pending_kernel.h"
#include "kernels/rows/kernel_set.h"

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

double secondsOfProduct(gemm::Problem problem, const CompileOptions& options) {
  // All kernels of a convolution must be estimated at the same dynamic sizes.
  const std::vector<int64_t> sizes(kMaxSizes, rows::kExpectedBatch);
  for (const Axis axis : kAxes)
    problem.expected[axis] =
        std::clamp<int64_t>(problem.extents[axis].at(sizes), 1, kMaxAxisExtent);
  addAddressing(problem, *options.target.architecture);
  // What windows read again comes from L2, which is as if the levels past it were faster.
  Chip chip = *options.target.chip;
  const double overlap = overlapOf(problem, sizes);
  for (double* rate : {&chip.memoryBytesPerSecond, &chip.lastLevelBytesPerSecond})
    *rate = std::min(*rate * overlap, chip.l2BytesPerSecond);
  Target target = options.target;
  target.chip = &chip;
  const auto ranked = gemm::rankSchedules(problem, target, options.gemm.constraints, 1);
  return ranked ? ranked->front().estimate.seconds : INFINITY;
}

}  // namespace

double Estimates::secondsOf(const KernelCall& kernel) {
  const lw::ContractionOp contraction = lw::contractionOf(kernel.function);
  if (!contraction) {
    rows::KernelSet set(kernel, options_.target, {options_.rows, options_.strict});
    return set.schedule() ? set.estimatedSeconds() : INFINITY;
  }
  const gemm::Problem problem = gemm::problemOf(contraction);
  const auto [found, isNew] = products_.try_emplace(problem.text());
  if (isNew) found->second = secondsOfProduct(problem, options_);
  return found->second;
}

}  // namespace lanewise

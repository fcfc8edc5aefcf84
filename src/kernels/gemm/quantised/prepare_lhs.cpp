#include "kernels/gemm/quantised/prepare_lhs.h"

#include "kernels/gemm/quantised/describe.h"
#include "kernels/gemm/scheduling/scheduler.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

using namespace mlir;

/// With fewer rows, the weights take all the time.
constexpr int64_t kFewestRows = 128;
constexpr double kWorthALaunch = 0.97;

/// A value of the lhs, by the place of its op, which is the same in a copy of the kernel.
struct Part {
  ptrdiff_t place;
  int64_t unit;  ///< The points along k that share it.

  [[nodiscard]] Operation& in(const PendingKernel& kernel) const {
    return *std::next(kernel.contraction().getLhs().front().begin(), place);
  }
};

std::vector<Part> partsOf(const PendingKernel& kernel, const Facts& facts) {
  Region& lhs = kernel.contraction().getLhs();
  const auto partFor = [&](Operation* op, int64_t unit) {
    return Part{std::distance(lhs.front().begin(), op->getIterator()), unit};
  };
  std::vector<Part> parts;
  for (auto value : lhs.getOps<lw::CodeValueOp>()) {
    if (parseEncoding(value.getEncoding()) == Encoding::Halved) parts.push_back(partFor(value, 1));
  }
  lw::GroupScaleOp scale = groupScaleOf(lhs);
  if (scale && facts.scales.m.rowsApart && facts.scales.m.sharedBy == 1) {
    const Value stored = scale.getExponent() ? Value(scale.getExponent()) : scale.getFactor();
    parts.push_back(partFor(stored.getDefiningOp(), static_cast<int64_t>(scale.getGroup())));
  }
  return parts;
}

/// Adds a buffer for the part, and gives its access.
Access addBuffer(PendingKernel& kernel, const Part& part, std::vector<Scratch>& scratch) {
  const PerAxis<int64_t> extents = kernel.problem().expected;
  const int64_t groups = ceilDiv(extents.k, part.unit);
  const IndexForm row = IndexForm::quotient(Axis::M),
                  group = IndexForm::quotient(Axis::K, part.unit);
  const int64_t rows = part.unit == 1 ? extents.m : roundUp(extents.m, 16);
  const Type type = part.in(kernel).getResult(0).getType();
  kernel.addBuffer(KernelArgument::scratch(static_cast<int>(scratch.size())), type);
  scratch.push_back({fmt::format("prepared_{}", scratch.size()),
                     rows * groups * type.getIntOrFloatBitWidth() / 8});
  return {part.unit == 1 ? row * groups + group : group * rows + row, rows * groups};
}

Value lastBuffer(const PendingKernel& kernel) {
  return func::FuncOp(kernel.function).getArgument(kernel.buffers.size() - 1);
}

void readBack(PendingKernel& kernel, const Part& part, const Access& access) {
  Operation& op = part.in(kernel);
  ImplicitLocOpBuilder builder(op.getLoc(), &op);
  op.replaceAllUsesWith(lw::ReadOp::create(builder, op.getResult(0).getType(), lastBuffer(kernel),
                                           lw::AccessAttr::get(op.getContext(), access)));
  lw::eraseDeadOps(kernel.function);
}

/// An elementwise kernel, whose n counts the groups.
PendingKernel kernelFor(const PendingKernel& product, const Part& part, const Access& access) {
  PendingKernel kernel = product.copy("_prepare_lhs");
  kernel.constraints = {};
  kernel.movedRoundings.reset();
  kernel.notes = {part.unit == 1 ? "this halves the lhs, once for all columns of tiles"
                                 : "this stores the scales of the lhs by group"};
  const Value value = part.in(kernel).getResult(0);
  lw::ContractionOp op = kernel.contraction();
  op.getEpilogue().takeBody(op.getLhs());
  op.getRhs().getBlocks().clear();
  Block& block = op.getEpilogue().front();
  if (const lw::GroupScaleOp scale = groupScaleOf(op.getEpilogue())) scale->erase();
  block.getTerminator()->setOperands({});
  auto builder = ImplicitLocOpBuilder::atBlockTerminator(op.getLoc(), &block);
  lw::WriteOp::create(builder, value, lastBuffer(kernel),
                      lw::AccessAttr::get(op.getContext(), access));
  lw::eraseDeadOps(kernel.function);
  lw::countInUnits(op.getEpilogue(), Axis::K, part.unit);
  const PerAxis<Polynomial> extents = op.getExtents().getValue();
  lw::rewriteIndices(
      op, [](Axis axis) { return axis == Axis::K ? Axis::N : axis; }, std::identity());
  op.setExtentsAttr(lw::ExtentsAttr::get(
      op.getContext(), {1, extents.m, ceilDiv(*extents.k.constant(), part.unit), 1}));
  return kernel;
}

double secondsOf(const PendingKernel& kernel, const Target& target) {
  const auto ranked = rankSchedules(kernel.problem(), target, kernel.constraints, 1);
  return ranked ? ranked->front().estimate.seconds : INFINITY;
}

}  // namespace

std::optional<PendingKernel> prepareLhs(PendingKernel& kernel, const Target& target,
                                        std::vector<Scratch>& scratch) {
  const Problem problem = kernel.problem();
  if (!problem.multiplies() || !problem.operand(Axis::M).codes || kernel.isDynamic() ||
      problem.expected.batch > 1 || problem.expected.m < kFewestRows)
    return std::nullopt;
  const std::vector<Part> parts = partsOf(kernel, Facts(problem, target, 16));
  if (parts.empty()) return std::nullopt;

  const Part* best = nullptr;
  double least = kWorthALaunch * secondsOf(kernel, target);
  for (const Part& part : parts) {
    PendingKernel trial = kernel.copy("");
    std::vector<Scratch> own = scratch;
    readBack(trial, part, addBuffer(trial, part, own));
    const double seconds = secondsOf(trial, target) + 1.5 * target.chip->launchSeconds +
                           2.0 * *own.back().bytes.asConstant() / target.chip->memoryBytesPerSecond;
    trial.function.erase();
    if (seconds < least) std::tie(best, least) = std::pair(&part, seconds);
  }
  if (!best) return std::nullopt;
  const Access access = addBuffer(kernel, *best, scratch);
  PendingKernel preparer = kernelFor(kernel, *best, access);
  readBack(kernel, *best, access);
  return preparer;
}

}  // namespace lanewise::gemm

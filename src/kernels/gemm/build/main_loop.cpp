#include "kernels/gemm/build/main_loop.h"

#include "kernels/fusion.h"
#include "kernels/gemm/build/row_factor.h"
#include "kernels/gemm/contraction.h"

namespace lanewise::gemm {
namespace {

using mlir::Value;

/// A loop's body is unrolled over its slots in LDS only up to so many multiply-adds per wave.
constexpr int64_t kMostUnrolledWork = 1 << 20;

/// Only the loads of an operand's largest buffer. Lines of scales, say, serve many steps.
void markNonTemporal(mlir::scf::ForOp loop, const Transfer* largest) {
  for (auto load : loop.getOps<lw::LoadOp>()) {
    if (largest && load.getAccess().getValue().offset.terms() == largest->access.offset.terms())
      load->setAttr(lw::kNonTemporal, mlir::UnitAttr::get(loop.getContext()));
  }
}

class MainLoop {
 public:
  MainLoop(TileBuilder& tiles, lw::ContractionOp contraction, const Facts& facts,
           const Schedule& schedule, const Plan& plan, const KernelLayouts& layouts)
      : op_(contraction),
        tiles_(tiles),
        facts_(facts),
        problem_(facts.problem),
        schedule_(schedule),
        plan_(plan),
        layouts_(layouts),
        limits_(limitsOf(problem_, schedule)) {}

  Tiles build(const Work& work) {
    Tiles zeros(
        op_.getEpilogue().getNumArguments(),
        tiles_.zeros(mlirTypeOf(problem_.accumulator, op_.getContext()), layouts_.accumulator));
    if (work.rowFactor) zeros.push_back(work.rowFactor->start());
    const auto [first, end] = work.steps;
    auto loop = tiles_.loop(first, end, 1, zeros, [&](const Index& step, mlir::ValueRange carried) {
      Origin origin = work.origin;
      origin.k = step * schedule_.tile.k;
      const Value lhs = operand(Axis::M, origin, work.rowValues)[0];
      const Tiles rhs = operand(Axis::N, origin, {});
      Tiles all = carried;
      for (int k = 0; k < schedule_.tile.k; k += schedule_.tile.k / plan_.slices) {
        const Value left = slice(lhs, Axis::M, k);
        for (auto [part, sums] : llvm::zip(rhs, all)) {
          const Value right = slice(part, Axis::N, k);
          sums = tiles_.expand(sums, layouts_.nativeAccumulator);
          sums = tiles_.multiply(facts_.architecture, *plan_.instruction, schedule_.swapOperands,
                                 left, right, sums);
          sums = tiles_.collapse(sums, layouts_.accumulator);
        }
      }
      if (work.rowFactor) all.back() = work.rowFactor->step(all.back(), origin, sideStage());
      return all;
    });
    direct(loop, work);
    for (const Axis rows : kRowAxes) {
      if (schedule_.isNonTemporal(rows)) markNonTemporal(loop, facts_.operands[rows].main);
    }
    return loop.getResults();
  }

 private:
  /// One K step of the operand whose rows lie along `rows`, as the instructions take it. There
  /// is a tile for each of its parts.
  Tiles operand(Axis rows, const Origin& origin, const Tiles& arguments) {
    const OperandLayouts& layouts = layouts_.operands[rows];
    const mlir::Type type = mlirTypeOf(
        plan_.instruction->operandFor(rows, schedule_.swapOperands).type, op_.getContext());
    const Tiles loaded = fuse(tiles_, prologueOf(op_, rows),
                              {.layout = layouts.loaded,
                               .origin = origin,
                               .limits = limits_,
                               .arguments = arguments,
                               .stage = loadStage(rows),
                               .hoistsLoads = schedule_.path(rows) != Path::Async,
                               .widened = type,
                               .isUnsigned = problem_.operand(rows).type == ElementType::U8});
    return llvm::map_to_vector<6>(loaded, [&](Value part) { return toFragments(part, rows); });
  }

  Value toFragments(Value loaded, Axis rows) {
    const mlir::Type type = lw::tileOf(loaded).getElementType();
    lw::ConvertLayoutOp fragments = tiles_.convert(loaded, layouts_.operands[rows].fragments);
    // Fill after the prologue: dequantising a padded zero gives -zeroPoint * scale. Fill both
    // operands: zero times a neighbour's infinity is NaN.
    fragments->setAttr(lw::kFill, tiles_.getZeroAttr(type));
    lw::setPath(fragments, schedule_.path(rows));
    if (schedule_.path(rows) != Path::Registers) {
      lw::setNumber(fragments, lw::kSlots, schedule_.ldsBuffers);
      lw::setNumber(fragments, lw::kStage, schedule_.stages > 1 ? 1 : 0);
    }
    return fragments;
  }

  /// Of loads that stay in registers. To wait for one is to wait for every copy before it, so it
  /// must be as early as they are.
  [[nodiscard]] int sideStage() const {
    const bool copies = schedule_.lhsPath == Path::Async || schedule_.rhsPath == Path::Async;
    return schedule_.stages == 1 ? 0 : std::max(schedule_.stages - 1, copies ? plan_.copyStage : 0);
  }

  /// A tile is in flight for `stages` - 1 steps, and then perhaps waits one step in LDS.
  [[nodiscard]] int loadStage(Axis rows) const {
    if (schedule_.stages == 1) return 0;
    const Path path = schedule_.path(rows);
    if (path == Path::Async) return plan_.copyStage;
    return schedule_.stages - (path == Path::Lds ? 0 : 1);
  }

  Value slice(Value fragments, Axis rows, int k) {
    lw::SliceOp part = tiles_.slice(fragments, layouts_.operands[rows].slice, Axis::K, k);
    if (k == 0 && schedule_.prefetchFragments && schedule_.path(rows) != Path::Registers)
      lw::setNumber(part, lw::kStage, 1);
    return part;
  }

  /// Tells the passes what they need to know of the K loop.
  void direct(mlir::scf::ForOp loop, const Work& work) {
    // Even where k divides evenly, a vector in the last row may reach past the end of the buffer.
    if (schedule_.padded != PerAxis<bool>())
      loop->setAttr(lw::kKLimit, lw::IndexAttr::get(op_.getContext(), limits_.k));
    lw::setSteps(loop, work.stepCount);
    if (schedule_.drain) loop->setAttr(lw::kDrain, tiles_.getUnitAttr());
    const PerAxis<int>& tile = schedule_.tile;
    const int64_t perWave =
        int64_t{tile.m} * tile.n * tile.k * loop.getNumResults() / schedule_.waveCount();
    lw::setNumber(loop, lw::kMostUnrolled, static_cast<int>(kMostUnrolledWork / perWave));
  }

  lw::ContractionOp op_;
  TileBuilder& tiles_;
  const Facts& facts_;
  const Problem& problem_;
  const Schedule& schedule_;
  const Plan& plan_;
  const KernelLayouts& layouts_;
  PerAxis<Polynomial> limits_;
};

}  // namespace

PerAxis<Polynomial> limitsOf(const Problem& problem, const Schedule& schedule) {
  PerAxis<Polynomial> limits;
  for (const Axis axis : kTileAxes) {
    if (schedule.padded[axis]) limits[axis] = problem.extents[axis];
  }
  return limits;
}

Tiles multiply(TileBuilder& tiles, lw::ContractionOp contraction, const Facts& facts,
               const Schedule& schedule, const Plan& plan, const KernelLayouts& layouts,
               const Work& work) {
  return MainLoop(tiles, contraction, facts, schedule, plan, layouts).build(work);
}

lw::KernelConfig configOf(const Facts& facts, const Schedule& schedule, const Plan& plan) {
  return {.waves = schedule.waveCount(),
          .addressBits = schedule.addressBits,
          .vectorBytes = schedule.vectorBytes,
          // With one stage, each part of a trip needs the one before.
          .interleaves = schedule.stages > 1,
          .productsPerBurst = slicesPerBurst(facts.architecture, schedule, plan.slices),
          .sumsApart = plan.sumsApart};
}

}  // namespace lanewise::gemm

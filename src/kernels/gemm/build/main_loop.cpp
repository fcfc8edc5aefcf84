#include "kernels/gemm/build/main_loop.h"

#include "kernels/fusion.h"
#include "kernels/gemm/build/row_factor.h"
#include "kernels/gemm/contraction.h"
#include "kernels/gemm/quantised/describe.h"
#include "kernels/gemm/scheduling/scales.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

using mlir::Value;

/// A loop's body is unrolled over its slots in LDS only up to so many multiply-adds per wave.
constexpr int64_t kMostUnrolledWork = 1 << 20;

/// Only the loads of an operand's largest buffer. Lines of scales, say, serve many steps.
void markNonTemporal(mlir::scf::ForOp loop, const Transfer* largest) {
  for (auto load : loop.getOps<lw::LoadOp>()) {
    const IndexForm& own = load.getAccess().getValue().offset;
    const auto isSame = [&](Axis axis) {
      return own.along(axis) == largest->access.offset.along(axis) ||
             (largest->shift && axis != Axis::K && !own.uses(axis) && own.uses(Axis::K));
    };
    if (largest && llvm::all_of(kAxes, isSame))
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
      PerAxis<Tiles> operands;
      PerAxis<Value> scales;
      for (const Axis rows : kRowAxes) {
        operands[rows] = operand(rows, origin, rows == Axis::M ? work.rowValues : Tiles());
        if (plan_.operands[rows].scale.perSlice > 0) scales[rows] = scale(rows, origin, step);
      }
      for (const Axis rows : kRowAxes) {
        if (decodesLate(rows)) operands[rows] = {decode(operands[rows][0], rows, origin)};
      }
      Tiles all = carried;
      for (int number = 0; number < plan_.slices; ++number) {
        const Value left = slice(operands.m[0], layouts_.operands.m.slice, number);
        PerAxis<Value> factors;
        for (const Axis rows : kRowAxes) {
          if (scales[rows])
            factors[rows] = slice(scales[rows], layouts_.scales[rows].slice, number);
        }
        for (auto [part, sums] : llvm::zip(operands.n, all)) {
          const Value right = slice(part, layouts_.operands.n.slice, number);
          sums = tiles_.expand(sums, layouts_.nativeAccumulator);
          sums = tiles_.multiply(facts_.architecture, *plan_.instruction, schedule_.swapOperands,
                                 left, right, sums, factors);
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
  /// is a tile for each of its parts. If it `decodesLate`, that tile still holds its codes.
  Tiles operand(Axis rows, const Origin& origin, const Tiles& arguments) {
    const OperandLayouts& layouts = layouts_.operands[rows];
    mlir::Region& region = prologueOf(op_, rows);
    FusionSite site = siteOf(rows, layouts.loaded, origin, loadStage(rows));
    site.arguments = arguments;
    site.hoistsLoads = schedule_.path(rows) != Path::Async && schedule_.path(rows) != Path::Tensor;
    // A tensor map has the whole extents, whether or not a tile can hang over them.
    if (schedule_.path(rows) == Path::Tensor) site.limits = problem_.extents;
    const Tiles loaded =
        decodesLate(rows) ? FusedTiles(tiles_, site).of(mlir::ValueRange(codesOf(region)))
        : problem_.operand(rows).scale ? FusedTiles(tiles_, site).widened(valueOf(rows))
                                       : fuse(tiles_, region, site);
    return llvm::map_to_vector<6>(loaded, [&](Value part) -> Value {
      return take(part, layouts.fragments, schedule_.path(rows));
    });
  }

  [[nodiscard]] bool decodesLate(Axis rows) const {
    return decodesAfterLds(problem_.operand(rows), schedule_) && plan_.operands[rows].decoding > 0;
  }

  /// Runs the rest of the prologue on codes that have come through LDS.
  Value decode(Value codes, Axis rows, const Origin& origin) {
    const TileLayout& fragments = layouts_.operands[rows].fragments;
    FusedTiles fused(tiles_, siteOf(rows, fragments, origin, sideStage()));
    fused.define(codesOf(prologueOf(op_, rows)), codes);
    return take(fused.widened(valueOf(rows))[0], fragments, Path::Registers);
  }

  /// What is multiplied: the operand, or that without the scale which its sums will take.
  Value valueOf(Axis rows) {
    mlir::Region& region = prologueOf(op_, rows);
    return plan_.operands[rows].scale.perSlice > 0 ? groupScaleOf(region).getUnscaled()
                                                   : region.front().back().getOperand(0);
  }

  FusionSite siteOf(Axis rows, const TileLayout& layout, const Origin& origin, int stage) {
    const ElementType type = plan_.instruction->operandFor(rows, schedule_.swapOperands).type;
    return {.layout = layout,
            .origin = origin,
            .limits = limits_,
            .stage = stage,
            .widened = mlirTypeOf(type, op_.getContext()),
            .isUnsigned = problem_.operand(rows).type == ElementType::U8};
  }

  /// One K step of an operand's scales, as `lw.mma` takes them.
  Value scale(Axis rows, Origin origin, const Index& step) {
    const int unit = plan_.scaleUnit;
    const bool throughLds = plan_.operands[rows].scale.ldsBytes > 0;
    origin.k = step * (schedule_.tile.k / unit);
    FusionSite site{.layout = layouts_.scales[rows].loaded,
                    .origin = origin,
                    .limits = limits_,
                    .stage = sideStage() + (throughLds && schedule_.stages > 1 ? 1 : 0),
                    .kUnit = unit};
    const std::optional<int64_t> depth = limits_.k.constant();
    site.limits.k = depth ? ceilDiv(*depth, unit) : limits_.k.dividedBy(unit).value();
    lw::GroupScaleOp op = groupScaleOf(prologueOf(op_, rows));
    const Value loaded =
        FusedTiles(tiles_, site)
            .of(plan_.scalesInInstruction ? Value(op.getExponent()) : op.getFactor());
    lw::ConvertLayoutOp scales =
        take(loaded, layouts_.scales[rows].fragments, throughLds ? Path::Lds : Path::Registers);
    scales->setAttr(lw::kKLimit, lw::IndexAttr::get(op_.getContext(), site.limits.k));
    return scales;
  }

  lw::ConvertLayoutOp take(Value loaded, const TileLayout& layout, Path path) {
    const mlir::Type type = lw::tileOf(loaded).getElementType();
    lw::ConvertLayoutOp fragments = tiles_.convert(loaded, layout);
    // Fill after the prologue: dequantising a padded zero gives -zeroPoint * scale. Fill both
    // operands: zero times a neighbour's infinity is NaN.
    fragments->setAttr(lw::kFill, tiles_.getZeroAttr(type));
    lw::setPath(fragments, path);
    if (path != Path::Registers) {
      lw::setNumber(fragments, lw::kSlots, schedule_.ldsBuffers);
      lw::setNumber(fragments, lw::kStage, schedule_.stages > 1 && path != Path::Tensor ? 1 : 0);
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
    const Path path = schedule_.path(rows);
    if (schedule_.stages == 1 || path == Path::Tensor) return 0;
    if (path == Path::Async) return plan_.copyStage;
    return schedule_.stages - (path == Path::Lds ? 0 : 1);
  }

  Value slice(Value fragments, const TileLayout& layout, int number) {
    lw::SliceOp part = tiles_.slice(fragments, layout, Axis::K, number * layout.extent(Axis::K));
    if (number == 0 && schedule_.prefetchFragments && !plan_.readsLds() &&
        lw::pathOf(fragments.getDefiningOp<lw::ConvertLayoutOp>()) != Path::Registers)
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
    if (schedule_.prefetchFragments && plan_.readsLds())
      loop->setAttr(lw::kOverlaps, tiles_.getUnitAttr());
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
          .interleaves = schedule.stages > 1 && !plan.readsLds(),
          .productsPerBurst = slicesPerBurst(facts.architecture, schedule, plan.slices),
          .sumsApart = plan.sumsApart};
}

}  // namespace lanewise::gemm

// A matrix product, as one workgroup sees it:
//
//   find this workgroup's tile of the result, and its slice of k
//   for each K step:
//     load a tile of each operand, run its prologue, and take it to the instruction's layout
//     multiply, slice by slice
//   add up the waves that split k, and then the workgroups that do
//   run the epilogue, and store
//
// It is written as a plain loop. The passes pad it, take it through LDS and pipeline it.
#include "kernels/gemm/build/build.h"

#include "index/memory_order.h"
#include "kernels/fusion.h"
#include "kernels/gemm/build/end_to_end.h"
#include "kernels/gemm/build/main_loop.h"
#include "kernels/gemm/build/row_factor.h"
#include "kernels/gemm/build/row_values.h"
#include "kernels/gemm/build/split_sum.h"
#include "kernels/gemm/contraction.h"
#include "kernels/gemm/unused_sums.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

using mlir::Value;

class ProductBuilder {
 public:
  ProductBuilder(lw::ContractionOp contraction, const Facts& facts, const Schedule& schedule,
                 const Plan& plan)
      : op_(contraction),
        tiles_(contraction.getLoc(), contraction),
        facts_(facts),
        problem_(facts.problem),
        schedule_(schedule),
        plan_(plan),
        rows_(otherRows(facts.result.axis)),
        limits_(limitsOf(problem_, schedule)),
        rowFactor_(RowFactor::take(tiles_, contraction, facts, schedule)) {}

  void build() {
    forEachWork(tiles_, facts_, schedule_, [&](const Work& work) { buildFor(work); });
  }

 private:
  void buildFor(const Work& work) {
    work_ = work;
    if (!problem_.multiplies()) {
      finish({}, elementwiseLayout(), 0, 0);
      return;
    }
    layouts_ = layoutsOf(facts_, schedule_, plan_);
    const Tiles products = pickProduct(tiles_, op_, work_.origin);
    const mlir::OpBuilder::InsertionGuard whole(tiles_);
    if (problem_.skipsBatches) skipUnlessUsed();
    if (rowFactor_) {
      work_.rowFactor = &*rowFactor_;
    } else {
      work_.rowValues = computeRowValues(tiles_, op_, facts_, schedule_, work_.origin,
                                         layouts_.operands.m.loaded);
    }
    Tiles parts = multiply(tiles_, op_, facts_, schedule_, plan_, layouts_, work_);
    if (rowFactor_) parts.back() = rowFactor_->asPart(parts.back(), layouts_.accumulator);
    std::vector<Tiles> bands = cutIntoBands(parts);
    if (schedule_.splitK > 1) bands = sumSlices(tiles_, facts_, schedule_, plan_, work_, bands);
    for (const auto [product, isOwn] : llvm::enumerate(products)) {
      const mlir::OpBuilder::InsertionGuard guard(tiles_);
      if (products.size() > 1) tiles_.continueIf(isOwn);
      for (const auto [number, band] : llvm::enumerate(bands))
        finish(band, lw::layoutOf(band[0]), static_cast<int>(number) * plan_.bandRows, product);
    }
  }

  /// A workgroup whose sums would go unused just runs the epilogue, and goes no further.
  void skipUnlessUsed() {
    const Value condition = whetherSumsAreUsed(op_);
    const TileLayout one = layoutOfShifts(layouts_.accumulator, {});
    const auto widen = [](mlir::ImplicitLocOpBuilder& inner, mlir::ValueRange bit) {
      return Tiles{mlir::arith::ExtUIOp::create(inner, inner.getI32Type(), bit[0])};
    };
    const Value bit = FusedTiles(tiles_, {one, {work_.origin.batch}}).of(condition);
    const Index isUsed = tiles_.uniform(tiles_.map(bit, one, widen)[0]);
    tiles_.when(isLess(tiles_, isUsed + work_.slice, 1), [&] {
      const TileLayout band =
          inMemoryOrder(layouts_.accumulator.part(rows_, plan_.bandRows), problem_.writes[0]);
      const mlir::Type type = mlirTypeOf(problem_.accumulator, op_.getContext());
      const Tiles zeros(op_.getEpilogue().getNumArguments(), tiles_.zeros(type, band));
      for (int start = 0; start < rowsInUse(); start += plan_.bandRows)
        finish(zeros, band, start, 0, false);
      return Tiles();
    });
    tiles_.continueIf(isLess(tiles_, 0, isUsed));
  }

  [[nodiscard]] int64_t rowsInUse() const {
    const int tile = schedule_.tile[rows_];
    return std::min<int64_t>(tile, problem_.extents[rows_].constant().value_or(tile));
  }

  /// Bands of rows keep the epilogue's registers and LDS small. Each adds up the waves that split
  /// k, and has a tile for each part.
  std::vector<Tiles> cutIntoBands(const Tiles& parts) {
    const TileLayout layout = layouts_.accumulator.part(rows_, plan_.bandRows);
    const TileLayout summed = inMemoryOrder(layout, problem_.writes[0]);
    TileLayout gathered = summed;
    append(gathered.linear[Dim::Register], bitRange(Dim::K, 0, log2Of(schedule_.waves.k)));

    std::vector<Tiles> bands;
    for (int start = 0; start < rowsInUse(); start += plan_.bandRows) {
      bands.push_back(llvm::map_to_vector<6>(parts, [&](Value sums) {
        const Value band = tiles_.slice(sums, layout, rows_, start);
        return schedule_.waves.k > 1 ? tiles_.collapse(tiles_.convert(band, gathered), summed)
                                     : band;
      }));
    }
    return bands;
  }

  /// Runs the epilogue on the band that starts at row `start` of the tile, and stores its results.
  void finish(const Tiles& sums, const TileLayout& layout, int start, size_t product,
              bool hasSums = true) {
    Origin origin = work_.origin;
    origin[rows_] = origin[rows_] + start;
    mlir::Region& epilogue = op_.getEpilogue();
    FusedTiles fused(tiles_, {layout, origin, limits_});
    if (problem_.skipsBatches)
      fused.define(whetherSumsAreUsed(op_), tiles_.splat(tiles_.getBoolAttr(hasSums), layout));
    const Tiles scaled = rowFactor_ && hasSums ? rowFactor_->applyTo(sums, origin) : sums;
    for (const auto [argument, sum] : llvm::zip(epilogue.getArguments(), scaled))
      fused.define(argument, sum);
    llvm::SmallVector<std::pair<lw::WriteOp, const Transfer*>> writes;
    Tiles values;
    for (auto [write, transfer] : llvm::zip(epilogue.getOps<lw::WriteOp>(), problem_.writes)) {
      if (partOf(write) != product) continue;
      writes.emplace_back(write, &transfer);
      values.push_back(write.getValue());
    }
    Tiles results = fused.of(values);
    for (const lw::BadIndexOp op : epilogue.getOps<lw::BadIndexOp>()) fused.alert(op);
    for (auto [each, result] : llvm::zip(writes, results)) {
      auto [write, transfer] = each;
      if (schedule_.promoteResult)
        result = tiles_.convert(result, inMemoryOrder(layout, *transfer));
      tiles_.store(result, {write.getBuffer(), write.getAccess(), origin, limits_});
    }
  }

  /// A tile of the result in the memory order of one of its buffers.
  [[nodiscard]] TileLayout inMemoryOrder(const PerAxis<int>& tile, const Transfer& transfer) const {
    const auto span = [&](Axis axis) {
      const Run run = runAlong(transfer, axis, problem_.extents[axis], facts_.rules);
      return run.length > 1 ? static_cast<int>(run.span()) : 1;
    };
    const Axis axis = span(Axis::M) > span(Axis::N) ? Axis::M : Axis::N;
    return blockedLayout({.tile = tile,
                          .axis = axis,
                          .span = span(axis),
                          .waveSize = facts_.architecture.waveSize,
                          .waves = schedule_.waveCount()},
                         transfer.access.offset);
  }
  [[nodiscard]] TileLayout inMemoryOrder(const TileLayout& band, const Transfer& transfer) const {
    return inMemoryOrder(PerAxis<int>{1, band.extent(Axis::M), band.extent(Axis::N), 1}, transfer);
  }

  /// A kernel that transposes loads in the order of its input, and converts before it stores.
  [[nodiscard]] TileLayout elementwiseLayout() const {
    const Transfer* leader = problem_.writes.data();
    for (const Transfer& read : problem_.epilogue.reads) {
      const IndexForm& offset = read.access.offset;
      if (schedule_.promoteResult && offset.uses(Axis::M) && offset.uses(Axis::N)) leader = &read;
    }
    return inMemoryOrder(schedule_.tile, *leader);
  }

  lw::ContractionOp op_;
  TileBuilder tiles_;
  const Facts& facts_;
  const Problem& problem_;
  const Schedule& schedule_;
  const Plan& plan_;
  Axis rows_;                   ///< The result's axis that is not contiguous.
  PerAxis<Polynomial> limits_;  ///< The extents of the padded axes, and 0 for the others.
  std::optional<RowFactor> rowFactor_;
  KernelLayouts layouts_;
  Work work_;
};

/// A contraction whose rhs has several parts is scheduled as one wide product, and built from the
/// tiles of a single part.
Status buildParts(lw::ContractionOp contraction, const Facts& whole, const Target& target,
                  Schedule schedule, const Plan& wholePlan) {
  Problem problem = whole.problem;
  const int parts = std::exchange(problem.parts, 1);
  problem.expected.n /= parts;
  schedule.tile.n /= parts;
  const Facts facts(problem, target, schedule.vectorBytes);
  Plan plan = LW_TRY(checkedPlan(facts, schedule));
  plan.partialsAtOnce = wholePlan.partialsAtOnce;
  if (facts.result.axis == Axis::N) plan.bandRows = wholePlan.bandRows;
  ProductBuilder(contraction, facts, schedule, plan).build();
  return {};
}

}  // namespace

Status build(mlir::func::FuncOp kernel, const Schedule& schedule) {
  lw::ContractionOp contraction = lw::contractionOf(kernel);
  const Problem problem = problemOf(contraction);
  const Target target = LW_TRY(lw::targetOf(kernel));
  const Facts facts(problem, target, schedule.vectorBytes);
  const Plan plan = LW_TRY(checkedPlan(facts, schedule));
  kernel.getContext()->loadDialect<mlir::arith::ArithDialect, mlir::scf::SCFDialect>();
  LW_TRY(buildParts(contraction, facts, target, schedule, plan));
  contraction.erase();
  lw::eraseDeadOps(kernel);
  lw::setConfig(kernel, configOf(facts, schedule, plan));
  return {};
}

}  // namespace lanewise::gemm

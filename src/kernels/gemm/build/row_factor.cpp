#include "kernels/gemm/build/row_factor.h"

#include "index/memory_order.h"
#include "kernels/fusion.h"
#include "kernels/gemm/build/main_loop.h"

namespace lanewise::gemm {

namespace arith = mlir::arith;
using mlir::Value;

std::optional<RowFactor> RowFactor::take(TileBuilder& tiles, lw::ContractionOp contraction,
                                         const Facts& facts, const Schedule& schedule) {
  if (!facts.problem.folding.isInLoop) return std::nullopt;
  mlir::Operation& yield = contraction.getLhs().front().back();
  const Value factor = yield.getOperand(1);
  yield.eraseOperand(1);

  // The terms are loaded on their own, since the lhs may never pass through registers as it is.
  const TensorOrder& lhs = facts.operands.m;
  const Blocking blocking{.tile = {1, schedule.tile.m, 1, schedule.tile.k},
                          .axis = lhs.axis,
                          .span = lhs.span,
                          .waveSize = facts.architecture.waveSize,
                          .waves = schedule.waveCount()};
  return RowFactor(tiles, factor,
                   blockedLayout(blocking, lhs.main ? lhs.main->access.offset : IndexForm()),
                   limitsOf(facts.problem, schedule));
}

lw::FoldOp RowFactor::fold() const {
  return *factor_.getDefiningOp()->getBlock()->getOps<lw::FoldOp>().begin();
}

Value RowFactor::start() const {
  return tiles_.zeros(factor_.getType(), layout_.reduced(Dim::Register));
}

Value RowFactor::step(Value carried, const Origin& origin, int stage) const {
  FusedTiles points(tiles_,
                    {.layout = layout_, .origin = origin, .limits = limits_, .stage = stage});
  const Value own = tiles_.reduce(Combiner::addf, points.of(fold().getTerm()), Dim::Register);
  own.getDefiningOp()->setAttr(lw::kFill, tiles_.getZeroAttr(factor_.getType()));
  return tiles_.add({carried, own});
}

Value RowFactor::asPart(Value carried, const TileLayout& sums) const {
  Value total = tiles_.reduce(Combiner::addf, carried, Dim::Wave);
  // Waves that split k will add up their tiles. There are a power of two of them.
  if (const int waves = sums.extent(Axis::K); waves > 1) {
    const auto divide = [&](mlir::ImplicitLocOpBuilder& inner, mlir::ValueRange whole) {
      const Value share = arith::ConstantOp::create(inner, inner.getF32FloatAttr(1.0F / waves));
      return Tiles{arith::MulFOp::create(inner, whole[0], share)};
    };
    total = tiles_.map(total, lw::layoutOf(total), divide)[0];
  }
  return tiles_.broadcast(tiles_.convert(total, without(without(sums, Axis::N), Axis::K)), sums);
}

Tiles RowFactor::applyTo(const Tiles& parts, const Origin& origin) const {
  const TileLayout& layout = lw::layoutOf(parts[0]);
  FusedTiles perRow(tiles_, {layout, origin, limits_});
  perRow.define(fold(), parts.back());
  const Value factor = perRow.of(factor_);
  const auto multiply = [](mlir::ImplicitLocOpBuilder& inner, mlir::ValueRange two) {
    return Tiles{arith::MulFOp::create(inner, two[0], two[1])};
  };
  return llvm::map_to_vector<6>(llvm::drop_end(parts), [&](Value sums) {
    return tiles_.map({sums, factor}, layout, multiply)[0];
  });
}

}  // namespace lanewise::gemm

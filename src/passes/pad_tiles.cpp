// A loop with `lw.k_limit` walks along k, one tile per step, and its last tile may be ragged.
//
// Rows and columns past an edge are computed from whatever is read in their place, and never
// stored. But what lies past the end of k would be combined with real values, so each op that has
// an `lw.fill` gets that value there. Only one step needs this, and only there must loads be
// clamped. That step is taken first, so that once the loop is pipelined all of it is in the
// prologue: with four steps, the order is 3, 0, 1, 2.
#include "dialect/build/index.h"
#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "passes/passes.h"

namespace lanewise {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

/// Whether the load's k is the loop's step times its tile, so that only the last reaches the end.
bool followsSteps(lw::LoadOp load, Value step) {
  const Value k = load.getOrigin().back();
  const int extent = load.getType().getLayout().extent(Axis::K);
  if (k == step) return extent == 1;
  auto product = k.getDefiningOp<arith::MulIOp>();
  return product && product.getLhs() == step &&
         mlir::getConstantIntValue(product.getRhs()) == extent;
}

/// Zero bits need no attribute, and are what a copy into LDS fills with.
mlir::TypedAttr unlessZero(mlir::TypedAttr fill) {
  return matchPattern(fill, mlir::m_PosZeroFloat()) || matchPattern(fill, mlir::m_Zero()) ? nullptr
                                                                                          : fill;
}

Status pad(mlir::scf::ForOp loop, const Polynomial& limit) {
  if (mlir::getConstantIntValue(loop.getStep()) != 1 ||
      !loop.getInductionVar().getType().isInteger(32))
    return badInput("a loop with lw.k_limit must count its steps in an i32, one by one");
  auto builder = mlir::ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  const Value trip = loop.getInductionVar();
  const auto uses = llvm::to_vector(llvm::make_pointer_range(trip.getUses()));
  const Value isLast =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, trip, loop.getLowerBound());
  for (auto load : loop.getOps<lw::LoadOp>()) {
    if (followsSteps(load, trip)) load.getLastMutable().assign(isLast);
  }
  const Index step =
      Index(builder, arith::SelectOp::create(builder, isLast, loop.getUpperBound(), trip)) - 1;
  const Value stepValue = step.value(builder);
  for (mlir::OpOperand* use : uses) use->set(stepValue);
  if (limit == 0) return {};

  std::map<std::pair<Polynomial, int>, Value> lefts;
  for (mlir::Operation& op : loop.getOps()) {
    const auto fill = op.getAttrOfType<mlir::TypedAttr>(lw::kFill);
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      const auto tile = dyn_cast<lw::TileType>(operand.get().getType());
      if (!fill || !tile) continue;
      const int extent = tile.getLayout().extent(Axis::K);
      // A tile of scales has one k for a whole group, and so a limit of its own.
      const auto own = op.getAttrOfType<lw::IndexAttr>(lw::kKLimit);
      const Polynomial end = own ? own.getValue().constant() : limit;
      Value& left = lefts[{end, extent}];
      if (!left) left = (Index(builder, end) - step * extent).value(builder);
      mlir::OpBuilder before(&op);
      operand.set(lw::MaskOp::create(before, op.getLoc(), tile, operand.get(), left, isLast,
                                     unlessZero(fill)));
    }
  }
  return {};
}

}  // namespace

Status padTiles(mlir::func::FuncOp kernel) {
  llvm::SmallVector<mlir::scf::ForOp> loops;
  kernel.walk([&](mlir::scf::ForOp loop) { loops.push_back(loop); });
  for (mlir::scf::ForOp loop : loops) {
    if (const mlir::Attribute limit = loop->removeAttr(lw::kKLimit))
      LW_TRY(pad(loop, cast<lw::IndexAttr>(limit).getValue().constant()));
    for (mlir::Operation& op : loop.getOps()) {
      op.removeAttr(lw::kFill);
      if (!isa<mlir::scf::ForOp>(op)) op.removeAttr(lw::kKLimit);
    }
  }
  lw::eraseDeadOps(kernel);
  return {};
}

}  // namespace lanewise

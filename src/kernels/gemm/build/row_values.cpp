#include "kernels/gemm/build/row_values.h"

#include "kernels/fusion.h"
#include "kernels/rows/places.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

using mlir::Value;

/// All of k at once, dealt to all the lanes. Each lane has every row in its registers, so the rows
/// that pad the tile are clamped to one that exists, and LLVM computes that only once.
TileLayout layoutOfRows(const Facts& facts, const Schedule& schedule) {
  const int waveSize = facts.architecture.waveSize;
  const int64_t threads = int64_t{waveSize} * schedule.waveCount(),
                depth = facts.problem.expected.k;
  const int widest = facts.operands.m.axis == Axis::K ? facts.operands.m.span : 1;
  const int64_t vector =
      std::min<int64_t>(widest, std::bit_ceil<uint64_t>(ceilDiv(depth, threads)));
  const int64_t turns = ceilDiv(depth, threads * vector);

  TileLayout layout;
  layout.deal(Dim::Register, Axis::K, vector);
  layout.deal(Dim::Lane, Axis::K, waveSize);
  layout.deal(Dim::Wave, Axis::K, schedule.waveCount());
  layout.deal(Dim::Register, Axis::K, turns);
  layout.deal(Dim::Register, Axis::M, schedule.tile.m);
  return layout;
}

}  // namespace

Tiles computeRowValues(TileBuilder& tiles, lw::ContractionOp contraction, const Facts& facts,
                       const Schedule& schedule, const Origin& origin, const TileLayout& loaded) {
  mlir::Block& lhs = contraction.getLhs().front();
  if (lhs.getOps<lw::FoldOp>().empty()) return {};
  const rows::Places places(lhs);
  const auto isOfRow = [&](Value value) {
    return places[value].scope == rows::Scope::Row && places[value].pass > 0;
  };

  const PerAxis<Polynomial>& extents = facts.problem.extents;
  const TileLayout layout = layoutOfRows(facts, schedule);
  const bool isRagged = extents.k != layout.extent(Axis::K);
  FusedTiles perRow(tiles, {layout.reduced(Dim::Wave), origin, {.m = extents.m}});
  FusedTiles perPoint(
      tiles, {layout, origin, {.m = extents.m, .k = isRagged ? extents.k : 0}},
      {isOfRow, [&](Value value) { return tiles.broadcast(perRow.of(value), layout); }});
  for (lw::FoldOp fold : lhs.getOps<lw::FoldOp>()) {
    Value term = perPoint.of(fold.getTerm());
    if (isRagged)
      term =
          tiles.mask(term, tiles.size(extents.k), identityOf(fold.getCombiner(), fold.getType()));
    perRow.define(fold, tiles.reduce(fold.getCombiner(), term, Dim::Wave));
  }

  // What the K loop needs lies on the way back from the yielded value.
  llvm::SetVector<Value> needed(llvm::from_range, lhs.back().getOperands());
  llvm::SmallVector<Value> wanted;
  for (size_t next = 0; next < needed.size(); ++next) {
    const Value value = needed[next];
    if (!value.getDefiningOp()) continue;
    isOfRow(value) ? wanted.push_back(value)
                   : needed.insert_range(value.getDefiningOp()->getOperands());
  }
  Tiles values = perRow.of(wanted);
  for (auto [value, tile] : llvm::zip(wanted, values)) {
    tile = tiles.broadcast(tiles.convert(tile, loaded.reduced(Dim::Wave)), loaded);
    value.replaceAllUsesWith(lhs.addArgument(value.getType(), value.getLoc()));
  }
  return values;
}

}  // namespace lanewise::gemm

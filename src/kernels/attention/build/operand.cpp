#include "kernels/attention/build/operand.h"

#include "dialect/attention.h"
#include "dialect/directives.h"

namespace lanewise::attention {
namespace {

using mlir::Value;

/// The same site with no `axis`, and `earlier` more steps early.
FusionSite across(const FusionSite& site, Axis axis, int earlier) {
  FusionSite narrower{without(site.layout, axis), site.origin, site.limits};
  narrower.origin[axis] = 0;
  narrower.limits[axis] = 0;
  narrower.hoistsLoads = false;
  if (site.stage > 0 && earlier > 0) narrower.stage = *site.stage + earlier;
  return narrower;
}

}  // namespace

Value loadOperand(TileBuilder& tiles, mlir::Region& region, const FusionSite& site, Axis size) {
  if (region.getOps<lw::LookupOp>().empty()) return fuse(tiles, region, site)[0];
  // Queries are loaded once, and only their batch is the same for them all.
  const Axis rows = size == Axis::K ? Axis::N : Axis::K;
  auto loop = dyn_cast<mlir::scf::ForOp>(tiles.getInsertionBlock()->getParentOp());

  const FusionSite ofRows = across(site, size, 1);
  FusedTiles once(tiles, across(ofRows, rows, 0));
  FusedTiles perRow(tiles, ofRows,
                    {[&](Value value) { return loop && !lw::variesAlong(value, rows); },
                     [&](Value value) {
                       const mlir::OpBuilder::InsertionGuard guard(tiles);
                       tiles.setInsertionPoint(loop);
                       return tiles.broadcast(once.of(value), ofRows.layout);
                     }});
  FusedTiles points(tiles, site,
                    {[&](Value value) { return !lw::variesAlong(value, size); },
                     [&](Value value) { return tiles.broadcast(perRow.of(value), site.layout); }});
  const Value tile = points.of(region.front().getTerminator()->getOperand(0));
  for (lw::BadIndexOp report : region.getOps<lw::BadIndexOp>())
    (lw::variesAlong(report.getCondition(), size) ? points : perRow).alert(report);

  for (auto gather : tiles.getInsertionBlock()->getOps<lw::GatherOp>()) {
    const bool isOfRows = lw::layoutOf(gather) != site.layout;
    if (!gather->hasAttr(lw::kStage))
      lw::setNumber(gather, lw::kStage, (isOfRows ? ofRows : site).stage.value_or(0));
  }
  return tile;
}

}  // namespace lanewise::attention

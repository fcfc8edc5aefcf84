#include "kernels/fusion.h"

#include <mlir/IR/IRMapping.h>

#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "kernels/lookup_runs.h"

namespace lanewise {
namespace {

namespace arith = mlir::arith;
using mlir::Value;
using Builder = mlir::ImplicitLocOpBuilder;

Value extend(Builder& builder, Value value, const FusionSite& site) {
  if (!site.widened || site.widened == value.getType()) return value;
  if (isa<mlir::FloatType>(site.widened))
    return arith::ExtFOp::create(builder, site.widened, value);
  if (site.isUnsigned) return arith::ExtUIOp::create(builder, site.widened, value);
  return arith::ExtSIOp::create(builder, site.widened, value);
}

/// A block's arguments come before its ops.
bool comesBefore(Value first, Value second) {
  mlir::Operation *earlier = first.getDefiningOp(), *later = second.getDefiningOp();
  if (earlier != later) return later != nullptr && (!earlier || earlier->isBeforeInBlock(later));
  if (!earlier)
    return cast<mlir::BlockArgument>(first).getArgNumber() <
           cast<mlir::BlockArgument>(second).getArgNumber();
  return cast<mlir::OpResult>(first).getResultNumber() <
         cast<mlir::OpResult>(second).getResultNumber();
}

}  // namespace

FusedTiles::FusedTiles(TileBuilder& tiles, FusionSite site, Outside outside)
    : tiles_(tiles), site_(std::move(site)), outside_(std::move(outside)) {}

bool FusedTiles::isInput(Value scalar) const {
  mlir::Operation* op = scalar.getDefiningOp();
  if (isa_and_present<arith::ConstantOp>(op)) return false;
  return known_.contains(scalar) || isa<lw::ReadOp, lw::CoordinateOp, lw::LookupOp>(op) ||
         (outside_.has && outside_.has(scalar));
}

Value FusedTiles::input(Value scalar) {
  if (const Value tile = known_.lookup(scalar)) return tile;
  Value tile;
  if (outside_.has && outside_.has(scalar)) {
    tile = outside_.tileOf(scalar);
  } else if (auto read = scalar.getDefiningOp<lw::ReadOp>()) {
    tile = load(read);
  } else if (auto coordinate = scalar.getDefiningOp<lw::CoordinateOp>()) {
    tile = tiles_.iota(coordinate.getForm(), site_.origin, scalar.getType(), site_.layout);
  } else {
    tile = gather(scalar.getDefiningOp<lw::LookupOp>());
  }
  return known_[scalar] = tile;
}

Value FusedTiles::load(lw::ReadOp read) {
  BufferTile from{read.getBuffer(), read.getAccess(), site_.origin, site_.limits};
  if (site_.stage && site_.hoistsLoads && !read.getAccess().getValue().uses(Axis::K)) {
    const mlir::OpBuilder::InsertionGuard guard(tiles_);
    tiles_.setInsertionPoint(tiles_.getInsertionBlock()->getParentOp());
    from.origin.k = 0;
    return tiles_.load(from, site_.layout);
  }
  lw::LoadOp load = tiles_.load(from, site_.layout);
  lw::setNumber(load, lw::kStage, site_.stage.value_or(0));
  return load;
}

Value FusedTiles::withinLimits(Value conditions) {
  Tiles inputs = {conditions};
  for (const Axis axis : kTileAxes) {
    if (site_.limits[axis] == 0) continue;
    const auto past =
        lw::IndexAttr::get(tiles_.getContext(), IndexForm::quotient(axis) - site_.limits[axis]);
    inputs.push_back(tiles_.iota(past, site_.origin, tiles_.getI32Type(), site_.layout));
  }
  return tiles_.map(inputs, site_.layout, [](Builder& inner, mlir::ValueRange elements) {
    const Value zero = arith::ConstantIntOp::create(inner, 0, 32);
    Value holds = elements[0];
    for (const Value past : elements.drop_front()) {
      holds = arith::AndIOp::create(
          inner, holds, arith::CmpIOp::create(inner, arith::CmpIPredicate::slt, past, zero));
    }
    return Tiles{holds};
  })[0];
}

Value FusedTiles::gather(lw::LookupOp lookup) {
  const Access& access = lookup.getAccess().getValue();
  const Tiles given = of({lookup.getShift(), lookup.getValid()});
  const Value starts = tiles_.iota(lw::IndexAttr::get(tiles_.getContext(), access.offset),
                                   site_.origin, tiles_.getI64Type(), site_.layout);
  const Value offsets = tiles_.add({starts, given[0]});
  const Value valid = withinLimits(given[1]);
  const PerAxis<int> runs = runsOf(lookup, site_.limits, *lw::targetOf(lookup)->architecture);
  return lw::GatherOp::create(
      tiles_, lw::TileType::get(tiles_.getContext(), lookup.getType(), site_.layout),
      lookup.getBuffer(), offsets, valid, llvm::ArrayRef{runs.m, runs.n, runs.k},
      !access.elements.constant());
}

Tiles FusedTiles::of(mlir::ValueRange scalars) {
  llvm::SetVector<Value> needed(scalars.begin(), scalars.end());
  llvm::SmallVector<Value> inputs, computed;
  for (size_t next = 0; next < needed.size(); ++next) {
    const Value scalar = needed[next];
    (isInput(scalar) ? inputs : computed).push_back(scalar);
    if (!isInput(scalar)) needed.insert_range(scalar.getDefiningOp()->getOperands());
  }
  llvm::sort(inputs, comesBefore);
  llvm::sort(computed, comesBefore);
  const auto inputOf = [&](Value scalar) { return input(scalar); };
  const Tiles tiles = llvm::map_to_vector<6>(inputs, inputOf);
  if (computed.empty() && (!site_.widened || site_.widened == scalars[0].getType()))
    return llvm::map_to_vector<6>(scalars, inputOf);

  Tiles results = tiles_.map(tiles, site_.layout, [&](Builder& inner, mlir::ValueRange elements) {
    mlir::IRMapping mapping;
    mapping.map(inputs, elements);
    for (const Value scalar : computed) {
      if (!mapping.contains(scalar)) inner.clone(*scalar.getDefiningOp(), mapping);
    }
    return llvm::map_to_vector<6>(
        scalars, [&](Value scalar) { return extend(inner, mapping.lookup(scalar), site_); });
  });
  if (site_.widened) return results;
  for (const auto [scalar, tile] : llvm::zip(scalars, results)) known_.try_emplace(scalar, tile);
  return results;
}

void FusedTiles::alert(lw::BadIndexOp op) {
  lw::AlertOp::create(tiles_, withinLimits(of(op.getCondition())));
}

Tiles fuse(TileBuilder& tiles, mlir::Region& region, const FusionSite& site) {
  FusedTiles fused(tiles, site);
  for (const auto [argument, tile] : llvm::zip(region.getArguments(), site.arguments))
    fused.define(argument, tile);
  llvm::SmallVector<Value> outputs;
  for (lw::WriteOp write : region.getOps<lw::WriteOp>()) outputs.push_back(write.getValue());
  llvm::append_range(outputs, region.front().back().getOperands());
  Tiles results = fused.of(outputs);
  for (const lw::BadIndexOp op : region.getOps<lw::BadIndexOp>()) fused.alert(op);
  return results;
}

}  // namespace lanewise

#include "kernels/fusion.h"

#include <mlir/IR/IRMapping.h>

#include "dialect/directives.h"
#include "dialect/kernel.h"
#include "kernels/lookup_runs.h"
#include "kernels/views.h"
#include "target/decoding.h"

namespace lanewise {
namespace {

namespace arith = mlir::arith;
using mlir::Value;
using Builder = mlir::ImplicitLocOpBuilder;

Value extend(Builder& builder, Value value, const FusionSite& site) {
  if (site.widened == value.getType()) return value;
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
  return known_.contains(scalar) ||
         isa<lw::ReadOp, lw::CoordinateOp, lw::LookupOp, lw::CodeValueOp>(op) ||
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
    const IndexForm form = coordinate.getForm().getValue().inUnitsOf(Axis::K, site_.kUnit);
    tile = tiles_.iota(lw::IndexAttr::get(tiles_.getContext(), form), site_.origin,
                       scalar.getType(), site_.layout);
  } else if (auto value = scalar.getDefiningOp<lw::CodeValueOp>()) {
    tile = decode(value, scalar.getType());
  } else {
    tile = gather(scalar.getDefiningOp<lw::LookupOp>());
  }
  return known_[scalar] = tile;
}

Value FusedTiles::bufferOf(lw::ReadOp read) {
  auto view = read.getBuffer().getDefiningOp<lw::ViewOp>();
  if (!view) return read.getBuffer();
  const mlir::OpBuilder::InsertionGuard guard(tiles_);
  if (site_.stage) tiles_.setInsertionPoint(tiles_.getInsertionBlock()->getParentOp());
  const PerAxis<bool> along = shiftOf(view).along;
  FusionSite rows{layoutOfShifts(site_.layout, along), {site_.origin.batch}};
  for (const Axis axis : kRowAxes) {
    if (along[axis])
      std::tie(rows.origin[axis], rows.limits[axis]) =
          std::tie(site_.origin[axis], site_.limits[axis]);
  }
  const Tiles places = FusedTiles(tiles_, rows).of({view.getShift(), view.getValid()});
  return lw::ShiftOp::create(tiles_, view.getType(), view.getBuffer(), places[0], places[1],
                             view.getMultiple());
}

Value FusedTiles::load(lw::ReadOp read) {
  const Access access = read.getAccess().getValue().inUnitsOf(Axis::K, site_.kUnit);
  BufferTile from{bufferOf(read), lw::AccessAttr::get(tiles_.getContext(), access), site_.origin,
                  site_.limits};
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
      lookup.getBuffer(), offsets, valid, llvm::ArrayRef{runs.m, runs.n, runs.k});
}

Value FusedTiles::decode(lw::CodeValueOp op, mlir::Type type) {
  const Value codes = of(op.getCode());
  const Value zero = op.getZero() ? of(op.getZero()) : Value();
  const Value scale = op.getScale() ? of(op.getScale()) : Value();
  return lw::DecodeOp::create(tiles_, lw::TileType::get(tiles_.getContext(), type, site_.layout),
                              op.getEncoding(), codes, zero, scale);
}

/// Null unless the value is a code's, and there is a way straight to the wider type.
Value FusedTiles::widenedByWords(Value scalar) {
  auto value = scalar.getDefiningOp<lw::CodeValueOp>();
  if (site_.widened.isUnsignedInteger(4)) return of(value.getCode());
  if (site_.widened == scalar.getType() || !(value || scalar.getDefiningOp<lw::ReadOp>()) ||
      !isa<mlir::FloatType>(site_.widened))
    return nullptr;
  const auto exists = [&](Value code, Encoding encoding) {
    return costOf({*elementTypeOf(code.getType()), encoding}, *elementTypeOf(site_.widened),
                  *lw::targetOf(scalar.getDefiningOp())->architecture);
  };
  if (value && !value.getScale() && exists(value.getCode(), *parseEncoding(value.getEncoding())))
    return decode(value, site_.widened);
  if (!exists(scalar, Encoding::Float)) return nullptr;
  const Value codes = of(scalar);
  return lw::DecodeOp::create(tiles_,
                              lw::TileType::get(tiles_.getContext(), site_.widened, site_.layout),
                              nameOf(Encoding::Float), codes, Value(), Value());
}

/// What is combined with decoded values, such as a scale, gets a map of its own. That runs once for
/// each group, and leaves only the arithmetic that every element needs.
void FusedTiles::computeGroupValues(mlir::Block& block, Value wanted) {
  llvm::SetVector<Value> decoded;
  for (auto value : block.getOps<lw::CodeValueOp>()) decoded.insert(value);
  for (size_t next = 0; next < decoded.size() && decoded[next] != wanted; ++next) {
    for (mlir::Operation* user : decoded[next].getUsers()) decoded.insert_range(user->getResults());
  }
  for (const Value value : decoded) {
    if (isInput(value)) continue;
    for (const Value operand : value.getDefiningOp()->getOperands()) {
      if (!decoded.contains(operand) && !operand.getDefiningOp<arith::ConstantOp>()) of(operand);
    }
  }
}

Tiles FusedTiles::of(mlir::ValueRange scalars) { return compute(scalars, false); }

Tiles FusedTiles::widened(mlir::ValueRange scalars) {
  if (!site_.widened) return of(scalars);
  Tiles decoded;
  for (const Value scalar : scalars) decoded.push_back(widenedByWords(scalar));
  if (!llvm::is_contained(decoded, nullptr)) return decoded;
  if (!isInput(scalars[0])) computeGroupValues(*scalars[0].getParentBlock(), scalars[0]);
  return compute(scalars, true);
}

Tiles FusedTiles::compute(mlir::ValueRange scalars, bool widens) {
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
  if (computed.empty() && (!widens || site_.widened == scalars[0].getType()))
    return llvm::map_to_vector<6>(scalars, inputOf);

  Tiles results = tiles_.map(tiles, site_.layout, [&](Builder& inner, mlir::ValueRange elements) {
    mlir::IRMapping mapping;
    mapping.map(inputs, elements);
    for (const Value scalar : computed) {
      if (!mapping.contains(scalar)) inner.clone(*scalar.getDefiningOp(), mapping);
    }
    return llvm::map_to_vector<6>(scalars, [&](Value scalar) {
      return widens ? extend(inner, mapping.lookup(scalar), site_) : mapping.lookup(scalar);
    });
  });
  if (widens) return results;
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
  Tiles results = fused.widened(outputs);
  for (const lw::BadIndexOp op : region.getOps<lw::BadIndexOp>()) fused.alert(op);
  return results;
}

}  // namespace lanewise

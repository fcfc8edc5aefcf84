#include "dialect/build/tile_builder.h"

namespace lanewise {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
using mlir::Value;

Tiles TileBuilder::valuesOf(const Origin& origin) {
  Tiles values;
  for (const Axis axis : kAxes) values.push_back(origin[axis].value(*this));
  return values;
}

lw::ExtentsAttr TileBuilder::limitsOf(const BufferTile& tile) {
  return tile.limits == PerAxis<Polynomial>() ? nullptr
                                              : lw::ExtentsAttr::get(getContext(), tile.limits);
}

Index TileBuilder::workgroupId() { return {*this, lw::WorkgroupIdOp::create(*this, getI32Type())}; }

Value TileBuilder::zeros(mlir::Type element, const TileLayout& layout) {
  return lw::ZerosOp::create(*this, lw::TileType::get(getContext(), element, layout));
}

Value TileBuilder::splat(mlir::TypedAttr element, const TileLayout& layout) {
  return map({}, layout, [&](mlir::ImplicitLocOpBuilder& inner, mlir::ValueRange) {
    return Tiles{arith::ConstantOp::create(inner, element)};
  })[0];
}

Value TileBuilder::iota(lw::IndexAttr form, const Origin& origin, mlir::Type element,
                        const TileLayout& layout) {
  return lw::IotaOp::create(*this, lw::TileType::get(getContext(), element, layout), form,
                            valuesOf(origin));
}

lw::LoadOp TileBuilder::load(const BufferTile& from, const TileLayout& layout) {
  const mlir::Type element = cast<mlir::MemRefType>(from.buffer.getType()).getElementType();
  const Tiles origin = valuesOf(from.origin);
  const Value yes = boolean(*this, true);
  return lw::LoadOp::create(*this, lw::TileType::get(getContext(), element, layout), from.buffer,
                            from.access, origin, limitsOf(from), yes, yes);
}

void TileBuilder::store(Value tile, const BufferTile& to) {
  lw::StoreOp::create(*this, tile, to.buffer, to.access, valuesOf(to.origin), limitsOf(to));
}

Tiles TileBuilder::map(mlir::ValueRange inputs, const TileLayout& layout, ScalarBody body) {
  auto* program = new mlir::Block;
  for (const Value input : inputs)
    program->addArgument(lw::tileOf(input).getElementType(), getLoc());
  mlir::ImplicitLocOpBuilder inner(getLoc(), getContext());
  inner.setInsertionPointToEnd(program);
  const Tiles results = body(inner, program->getArguments());
  lw::YieldOp::create(inner, results);

  llvm::SmallVector<mlir::Type> types;
  for (const Value result : results)
    types.push_back(lw::TileType::get(getContext(), result.getType(), layout));
  auto op = lw::MapOp::create(*this, types, inputs);
  op.getBody().push_back(program);
  return op.getResults();
}

Value TileBuilder::add(mlir::ValueRange tiles) {
  return map(
      tiles, lw::layoutOf(tiles[0]), [](mlir::ImplicitLocOpBuilder& inner, mlir::ValueRange terms) {
        Value sum = terms[0];
        for (const Value term : terms.drop_front()) {
          sum = isa<mlir::FloatType>(sum.getType()) ? Value(arith::AddFOp::create(inner, sum, term))
                                                    : arith::AddIOp::create(inner, sum, term);
        }
        return Tiles{sum};
      })[0];
}

lw::SliceOp TileBuilder::slice(Value tile, const TileLayout& layout, Axis axis, int start) {
  PerAxis<int> at;
  at[axis] = start;
  return lw::SliceOp::create(*this, lw::tileOf(tile).withLayout(layout), tile,
                             llvm::ArrayRef{at.m, at.n, at.k});
}

lw::ConvertLayoutOp TileBuilder::convert(Value tile, const TileLayout& layout) {
  return lw::ConvertLayoutOp::create(*this, lw::tileOf(tile).withLayout(layout), tile);
}

Value TileBuilder::expand(Value sums, const TileLayout& layout) {
  if (lw::layoutOf(sums) == layout) return sums;
  return lw::ExpandOp::create(*this, lw::tileOf(sums).withLayout(layout), sums);
}

Value TileBuilder::collapse(Value partialSums, const TileLayout& layout) {
  if (lw::layoutOf(partialSums) == layout) return partialSums;
  return lw::CollapseOp::create(*this, lw::tileOf(partialSums).withLayout(layout), partialSums);
}

Value TileBuilder::reduce(Combiner combiner, Value tile, Dim upTo) {
  const TileLayout layout = lw::layoutOf(tile).reduced(std::min(upTo, Dim::Lane));
  tile = lw::ReduceOp::create(*this, lw::tileOf(tile).withLayout(layout), combiner, tile);
  if (upTo != Dim::Wave || layout.extent(Axis::K) == 1) return tile;
  TileLayout gathered = layout.reduced(Dim::Wave);
  append(gathered.linear[Dim::Register], basesAlong(layout.linear[Dim::Wave], Dim::K));
  return reduce(combiner, convert(tile, gathered), Dim::Register);
}

Value TileBuilder::relabel(Value tile, const TileLayout& layout) {
  if (lw::layoutOf(tile) == layout) return tile;
  return lw::RelabelOp::create(*this, lw::tileOf(tile).withLayout(layout), tile);
}

Index TileBuilder::uniform(Value tile) {
  return {*this, lw::UniformOp::create(*this, getI32Type(), tile)};
}

Value TileBuilder::any(Value conditions) {
  return lw::AnyOp::create(*this, getI1Type(), conditions);
}

Value TileBuilder::broadcast(Value tile, const TileLayout& layout) {
  if (lw::layoutOf(tile) == layout) return tile;
  return lw::BroadcastOp::create(*this, lw::tileOf(tile).withLayout(layout), tile);
}

Value TileBuilder::mask(Value tile, const Index& depth, mlir::TypedAttr fill) {
  const Value left = depth.value(*this);
  return lw::MaskOp::create(*this, tile.getType(), tile, left, boolean(*this, true), fill);
}

Value TileBuilder::multiply(const Architecture& architecture, const Instruction& instruction,
                            bool swapped, Value lhs, Value rhs, Value sums,
                            const PerAxis<Value>& scales) {
  const auto row = &instruction - instructionsOf(architecture).data();
  return lw::MmaOp::create(*this, sums.getType(), lhs, rhs, sums, scales.m, scales.n,
                           instruction.mnemonic, row, swapped);
}

scf::ForOp TileBuilder::loop(const Index& begin, const Index& end, int stride,
                             mlir::ValueRange carried, LoopBody body) {
  const Value from = begin.value(*this);
  const Value to = end.value(*this);
  auto op = scf::ForOp::create(*this, from, to, Index(stride).value(*this), carried);
  const InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  const Tiles next = body({*this, op.getInductionVar()}, op.getRegionIterArgs());
  // A loop that carries nothing is made with its yield.
  if (!carried.empty()) scf::YieldOp::create(*this, next);
  return op;
}

Tiles TileBuilder::when(Value condition, llvm::function_ref<Tiles()> body,
                        mlir::ValueRange otherwise) {
  auto op = scf::IfOp::create(*this, otherwise.getTypes(), condition, !otherwise.empty());
  const InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  const Tiles results = body();
  // A branch with no results is made with its yield.
  if (otherwise.empty()) return {};
  scf::YieldOp::create(*this, results);
  setInsertionPointToStart(op.elseBlock());
  scf::YieldOp::create(*this, otherwise);
  return op.getResults();
}

void TileBuilder::continueIf(Value condition) {
  setInsertionPointToStart(scf::IfOp::create(*this, condition, false).thenBlock());
}

void TileBuilder::continueIfLast(Value counters, const Index& counter, int count,
                                 const std::optional<Index>& only) {
  const Value index = counter.value(*this);
  continueIf(lw::ArriveOp::create(*this, getI1Type(), counters, index, count,
                                  only ? only->value(*this) : nullptr));
}

}  // namespace lanewise

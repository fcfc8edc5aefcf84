#include "frontend/fuse/elements.h"

#include "dialect/attention.h"
#include "dialect/directives.h"
#include "frontend/import/function.h"
#include "frontend/limits.h"
#include "frontend/match/progression.h"
#include "frontend/match/short_table.h"
#include "frontend/refusal.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

/// The op of the function's own block that holds `op`.
Operation* outermost(Operation* op) {
  return isa<func::FuncOp>(op->getParentOp()) ? op : op->getParentOp();
}

}  // namespace

void Elements::define(Value value, Value element) {
  known_[value].push_back(
      {context_.located(*context_.plan[value].index), kernel_.bounds(), element});
}

std::optional<std::pair<Value, TensorIndex>> Elements::computedOnTheWay(Value value) {
  const Space& space = kernel_.space();
  const Extents extents = context_.shapes.of(value);
  if (productOf(extents) != productOf(space.loopExtents())) return std::nullopt;
  for (const Known& known : known_[value]) {
    if (known.bounds.empty() &&
        linearise(known.index, extents) == linearise(space.loops(), space.loopExtents()))
      return std::pair(known.element, known.index);
  }
  return std::nullopt;
}

bool Elements::isInThisEpilogue(Value value) const {
  return context_.plan[value].index && context_.plan[value].latest == group_;
}

Result<Value> Elements::at(Value value, TensorIndex index) {
  const Extents extents = context_.shapes.of(value);
  if (llvm::is_contained(extents, 0)) return kernel_.zero(value.getType());
  for (auto [position, extent] : llvm::zip(index, extents)) {
    if (extent == 1) position = IndexForm();
  }
  const bool fused = isInThisEpilogue(value);
  if (fused) index = context_.located(*context_.plan[value].index);
  for (const Known& known : known_[value]) {
    if (known.index == index && known.bounds == kernel_.bounds()) return known.element;
  }
  if (--context_.budget < 0) {
    return refuse(context_.op, "would fuse more than {} ops", kMaxOperations);
  }
  const Value element =
      LW_TRY(context_.plan[value].stored && !fused ? load(value, linearise(index, extents))
                                                   : compute(value, index));
  known_[value].push_back({std::move(index), kernel_.bounds(), element});
  return element;
}

Result<Value> Elements::load(Value value, const IndexForm& offset) {
  if (const std::optional<Progression> progression = asProgression(value)) {
    if (const std::optional<IndexForm> form = progression->at(offset, kernel_.space()))
      return kernel_.coordinate(*form, value.getType());
  }
  const Value element = kernel_.read(LW_TRY(context_.bufferOf(value)), offset,
                                     productOf(context_.shapes.of(value)), value.getType());
  // What unpacks an operand may be spelt with a list of shifts.
  const DenseElementsAttr table = asShortTable(value);
  if (lookups_ != Lookups::Any && table && table.getElementType().isInteger() &&
      element.getDefiningOp<lw::ReadOp>())
    element.getDefiningOp()->setAttr(lw::kValues, table);
  return element;
}

Result<Value> Elements::compute(Value value, const TensorIndex& index) {
  Operation* op = value.getDefiningOp();
  if (auto constant = dyn_cast_or_null<arith::ConstantOp>(op)) {
    const Attribute attribute = constant.getValue();
    if (isa<IntegerAttr, FloatAttr>(attribute)) return kernel_.constant(attribute);
    if (const auto splat = dyn_cast<SplatElementsAttr>(attribute)) {
      return kernel_.constant(splat.getSplatValue<Attribute>());
    }
  }
  if (!op || isa<arith::ConstantOp>(op)) {
    return load(value, linearise(index, context_.shapes.of(value)));
  }
  if (isReshape(op)) return ofReshape(value, index);
  if (const Reduction* reduction = context_.plan.reductionOf(op))
    return ofReduction(cast<OpResult>(value),
                       {context_.located(reduction->loops), reduction->accumulations});
  if (isa<linalg::LinalgOp>(op)) return ofStructured(cast<OpResult>(value), index);
  if (isa<tensor::EmptyOp>(op)) return kernel_.zero(value.getType());
  if (isa<tensor::SplatOp>(op)) return at(op->getOperand(0), {});
  if (isa<tensor::GenerateOp>(op)) return ofIndexedBody(op, index);
  if (auto pad = dyn_cast<tensor::PadOp>(op)) return ofPad(pad, index);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) return ofSlice(slice, index);
  if (auto slice = dyn_cast<tensor::InsertSliceOp>(op)) return ofInsertion(slice, index);
  if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    return ofPieces(op->getOperands(), concat.getDim(), index);
  }
  if (isa<tensor::FromElementsOp>(op)) {
    return ofPieces(op->getOperands(), 0, {linearise(index, context_.shapes.of(value))});
  }
  SmallVector<Value> operands;
  for (const Value operand : op->getOperands()) {
    const bool isTensor = isa<TensorType>(operand.getType());
    operands.push_back(isTensor && !isArithmetic(op)
                           ? Value()
                           : LW_TRY(at(operand, isTensor ? index : TensorIndex())));
  }
  return LW_TRY(step(op, operands))[cast<OpResult>(value).getResultNumber()];
}

Result<Value> Elements::ofReshape(Value value, const TensorIndex& index) {
  Operation* op = value.getDefiningOp();
  if (isInThisEpilogue(value)) return at(op->getOperand(0), {});
  Value source = op->getOperand(0);
  while (!context_.plan[source].stored && isReshape(source.getDefiningOp())) {
    source = source.getDefiningOp()->getOperand(0);
  }
  const Extents extents = context_.shapes.of(value);
  if (context_.plan[source].stored) return load(source, linearise(index, extents));
  const auto reshaped = kernel_.space().reshape(index, extents, context_.shapes.of(source));
  if (!reshaped) return cannotIndex(op, source);
  return at(source, *reshaped);
}

Result<Value> Elements::ofStructured(OpResult result, const TensorIndex& index) {
  auto op = cast<linalg::LinalgOp>(result.getOwner());
  TensorIndex loops(op.getNumLoops());
  for (const auto [expr, position] :
       llvm::zip(op.getIndexingMapMatchingResult(result).getResults(), index)) {
    if (auto loop = dyn_cast<AffineDimExpr>(expr)) loops[loop.getPosition()] = position;
  }
  return inBody(op, op.getBlock()->back().getOperand(result.getResultNumber()), loops);
}

Result<Value> Elements::inBody(linalg::LinalgOp op, Value value, const TensorIndex& loops) {
  return run(
      *op.getBlock(), value, [&](BlockArgument argument) { return operandOf(op, argument, loops); },
      loops);
}

Result<Value> Elements::operandOf(linalg::LinalgOp op, BlockArgument argument,
                                  const TensorIndex& loops) {
  OpOperand* operand = op.getOpOperandsMatchingBBargs()[argument.getArgNumber()];
  TensorIndex index;
  for (const auto [expr, extent] : llvm::zip(op.getMatchingIndexingMap(operand).getResults(),
                                             context_.shapes.of(operand->get()))) {
    Polynomial divisor = 1;
    if (const std::optional<IndexForm> form = formOf(expr, loops, loops.size(), divisor)) {
      index.push_back(*form);
      continue;
    }
    if (!context_.plan.reductionOf(op) && !context_.separations.lookup(op->getResult(0)).isSpent())
      return cannotIndex(op, op->getResult(0), divisor);
    const auto values = llvm::map_to_vector(loops, [&](const IndexForm& loop) {
      return kernel_.coordinate(loop, kernel_.ops().getI64Type());
    });
    index.push_back(runTimeIndex(op, valueOf(expr, values, loops.size()), extent));
  }
  return at(operand->get(), index);
}

Result<Value> Elements::ofIndexedBody(Operation* op, const TensorIndex& index) {
  Block& body = op->getRegion(0).front();
  const auto position = [&](BlockArgument argument) -> Result<Value> {
    return kernel_.coordinate(index[argument.getArgNumber()], argument.getType());
  };
  return run(body, body.back().getOperand(0), position, index);
}

Result<Value> Elements::ofSlice(tensor::ExtractSliceOp slice, const TensorIndex& index) {
  const llvm::SmallBitVector dropped = slice.getDroppedDims();
  auto position = index.begin();
  TensorIndex source;
  for (const auto [i, offset] : llvm::enumerate(context_.shapes.offsetsOf(slice))) {
    const int64_t stride = *getConstantIntValue(slice.getMixedStrides()[i]);
    source.push_back(dropped[i] ? offset : *position++ * stride + offset);
  }
  return at(slice.getSource(), source);
}

Result<Value> Elements::ofInsertion(tensor::InsertSliceOp slice, const TensorIndex& index) {
  const llvm::SmallBitVector dropped = slice.getDroppedDims();
  const Extents window = context_.shapes.windowOf(slice);
  std::vector<Bound> bounds;
  TensorIndex source;
  for (const auto [i, offset] : llvm::enumerate(context_.shapes.offsetsOf(slice))) {
    const int64_t stride = *getConstantIntValue(slice.getMixedStrides()[i]);
    // Dividing before taking off the offset keeps the quotient an index form.
    const int64_t phase = offset.constant().value_or(0) % stride;
    const IndexForm shifted = index[i] - (offset - phase);
    const auto position = kernel_.space().floorDiv(shifted, stride);
    if (!position) return cannotIndex(slice, slice.getResult(), stride);
    bounds.push_back({shifted - *position * stride - IndexForm(phase), 1});
    bounds.push_back({*position, window[i]});
    if (!dropped[i]) source.push_back(*position);
  }
  return kernel_.choose({bounds, [&] { return at(slice.getSource(), source); },
                         [&] { return at(slice.getDest(), index); }});
}

Result<Value> Elements::ofPad(tensor::PadOp pad, const TensorIndex& index) {
  const Extents extents = context_.shapes.of(pad.getSource());
  const Extents padded = context_.shapes.of(pad.getResult());
  std::vector<Bound> bounds;
  TensorIndex source;
  for (const auto [i, low] : llvm::enumerate(context_.shapes.offsetsOf(pad))) {
    source.push_back(index[i] - low);
    if (padded[i] != extents[i]) bounds.push_back({source.back(), extents[i]});
  }
  return kernel_.choose({bounds, [&] { return at(pad.getSource(), source); },
                         [&] { return ofIndexedBody(pad, index); }});
}

Result<Value> Elements::ofPieces(ValueRange pieces, size_t along, const TensorIndex& index) {
  Result<Value> element = Value();
  TensorIndex position = index;
  for (const Value piece : pieces) {
    const Extents extents = context_.shapes.of(piece);
    const Polynomial extent = extents.empty() ? 1 : extents[along];
    const auto inside = [&] { return at(piece, extents.empty() ? TensorIndex() : position); };
    element =
        LW_TRY(kernel_.choose({{{position[along], extent}}, inside, [&] { return element; }}));
    position[along] = position[along] - extent;
  }
  return *element ? element : kernel_.zero(pieces[0].getType());
}

Result<Value> Elements::run(Block& body, Value wanted, Arguments arguments,
                            const TensorIndex& loops) {
  DenseMap<Value, Value> scalars;
  const auto scalarOf = [&](Value value) -> Result<Value> {
    if (value.getParentBlock() != &body) {
      return isa<TensorType>(value.getType()) ? Value() : at(value, {});
    }
    const auto argument = dyn_cast<BlockArgument>(value);
    return argument ? arguments(argument) : scalars.at(value);
  };
  for (Operation* op : sliceOf(body, wanted)) {
    SmallVector<Value> operands;
    for (const Value operand : op->getOperands()) operands.push_back(LW_TRY(scalarOf(operand)));
    auto loop = dyn_cast<linalg::IndexOp>(op);
    const SmallVector<Value> results =
        loop ? SmallVector<Value>{kernel_.coordinate(loops[loop.getDim()], loop.getType())}
             : LW_TRY(step(op, operands));
    for (const auto [result, scalar] : llvm::zip(op->getResults(), results))
      scalars[result] = scalar;
    --context_.budget;
  }
  return scalarOf(wanted);
}

Result<SmallVector<Value>> Elements::step(Operation* op, ValueRange operands) {
  const auto one = [](Value value) { return SmallVector<Value>{value}; };
  if (isArithmetic(op)) return kernel_.replay(op, operands);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return one(kernel_.constant(constant.getValue()));

  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return one(LW_TRY(ofElement(extract, operands.drop_front())));

  const Type type = op->getResultTypes()[0];
  if (isa<tensor::DimOp>(op)) {
    for (const auto [i, extent] : llvm::enumerate(context_.shapes.of(op->getOperand(0)))) {
      if (kernel_.formOf(operands[1]) == IndexForm(i)) return one(kernel_.coordinate(extent, type));
    }
    return refuse(op, "needs a constant dimension of its tensor");
  }
  const AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
  TensorIndex forms;
  for (const Value operand : operands) {
    if (const std::optional<IndexForm> form = kernel_.formOf(operand)) forms.push_back(*form);
  }
  Polynomial divisor = 1;
  const std::optional<IndexForm> form =
      forms.size() == operands.size() ? formOf(map.getResult(0), forms, map.getNumDims(), divisor)
                                      : std::nullopt;
  return one(form ? kernel_.coordinate(*form, type)
                  : valueOf(map.getResult(0), operands, map.getNumDims()));
}

Result<Value> Elements::ofElement(tensor::ExtractOp extract, ValueRange positions) {
  const DenseElementsAttr table = asShortTable(extract.getTensor());
  if (lookups_ != Lookups::Any && table && !table.empty() && positions.size() == 1 &&
      !kernel_.formOf(positions[0]) && kernel_.bounds().empty())
    return chooseFromTable(kernel_.ops(), table, positions[0]);
  TensorIndex index;
  std::vector<Bound> bounds;
  for (const auto [position, extent] :
       llvm::zip(positions, context_.shapes.of(extract.getTensor()))) {
    const std::optional<IndexForm> form = kernel_.formOf(position);
    index.push_back(form ? *form : runTimeIndex(extract, position, extent));
    bounds.push_back({index.back(), extent});
  }
  // The source leaves an index out of range undefined. Here it gives zero.
  return kernel_.choose({bounds, [&] { return at(extract.getTensor(), index); },
                         [&] { return Result<Value>(kernel_.zero(extract.getType())); }});
}

IndexForm Elements::runTimeIndex(Operation* op, Value index, const Polynomial& extent) {
  if (lookups_ == Lookups::Any || (lookups_ == Lookups::Steady && !lw::variesAlong(index, Axis::K)))
    return kernel_.runTimeIndex(index, extent);
  context_.separations.try_emplace(outermost(op)->getResult(0), Separation{.failures = 1});
  context_.isIncomplete = true;
  return {};
}

std::optional<IndexForm> Elements::formOf(AffineExpr expr, const TensorIndex& operands,
                                          unsigned dimensions, Polynomial& divisor) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) return IndexForm(constant.getValue());
  if (auto dimension = dyn_cast<AffineDimExpr>(expr)) return operands[dimension.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr)) {
    return operands[dimensions + symbol.getPosition()];
  }
  const auto binary = cast<AffineBinaryOpExpr>(expr);
  const std::optional<IndexForm> lhs = formOf(binary.getLHS(), operands, dimensions, divisor);
  const std::optional<IndexForm> rhs = formOf(binary.getRHS(), operands, dimensions, divisor);
  if (!lhs || !rhs) return std::nullopt;
  const AffineExprKind kind = expr.getKind();
  if (kind == AffineExprKind::Add) return *lhs + *rhs;
  if (!rhs->terms().empty()) return std::nullopt;
  const Polynomial& by = rhs->constant();
  if (kind == AffineExprKind::Mul) return *lhs * by;
  const auto quotient =
      kernel_.space().floorDiv(kind == AffineExprKind::CeilDiv ? *lhs + (by - 1) : *lhs, by);
  if (!quotient) divisor = by;
  return quotient && kind == AffineExprKind::Mod ? *lhs - *quotient * by : quotient;
}

Value Elements::valueOf(AffineExpr expr, ValueRange operands, unsigned dimensions) {
  ImplicitLocOpBuilder& ops = kernel_.ops();
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return kernel_.constant(ops.getI64IntegerAttr(constant.getValue()));
  if (auto dimension = dyn_cast<AffineDimExpr>(expr)) return operands[dimension.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[dimensions + symbol.getPosition()];
  const auto binary = cast<AffineBinaryOpExpr>(expr);
  const Value lhs = valueOf(binary.getLHS(), operands, dimensions);
  const Value rhs = valueOf(binary.getRHS(), operands, dimensions);
  const AffineExprKind kind = expr.getKind();
  if (kind == AffineExprKind::Add) return arith::AddIOp::create(ops, lhs, rhs);
  if (kind == AffineExprKind::Mul) return arith::MulIOp::create(ops, lhs, rhs);
  if (kind == AffineExprKind::CeilDiv) return arith::CeilDivSIOp::create(ops, lhs, rhs);
  const Value quotient = arith::FloorDivSIOp::create(ops, lhs, rhs);
  if (kind == AffineExprKind::FloorDiv) return quotient;
  return arith::SubIOp::create(ops, lhs, arith::MulIOp::create(ops, quotient, rhs));
}

Failure Elements::cannotIndex(Operation* op, Value obstacle, const Polynomial& divisor) {
  // An op's results share one kernel, and so one record.
  context_.separations[obstacle.getDefiningOp()->getResult(0)].addFailure(divisor);
  return refuse(op, "uses an index that is not supported")
      .note("write it as a 'tensor.extract' in a 'linalg.generic', which takes any index");
}

}  // namespace lanewise::frontend

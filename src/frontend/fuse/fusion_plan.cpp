#include "frontend/fuse/fusion_plan.h"

#include "frontend/import/function.h"
#include "frontend/match/sum.h"
#include "frontend/refusal.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

/// A longer chain of ops is cut by a trip through memory, which bounds the recursion over it.
constexpr int kMaxDepth = 128;
/// A layer norm has three reductions, and a softmax after it two more.
constexpr int kMaxReductionsInGroup = 6;

/// An op that chooses between tensors can double the work under it, so few of them may be nested.
int depthOf(Operation* op) {
  return isa<tensor::ConcatOp, tensor::InsertSliceOp>(op) ? kMaxDepth / 8 : 1;
}

bool isExactExtension(Operation* op) {
  return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op) ||
         (isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
          getElementTypeOrSelf(op->getOperand(0)).getIntOrFloatBitWidth() <= 8);
}

/// It costs nothing to repeat, so its readers are better off with its input, which may be narrower.
bool onlyMovesOrWidens(Operation* op) {
  if (isReshape(op) || isExactExtension(op)) return true;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured && llvm::all_of(structured.getBlock()->without_terminator(),
                                    [](Operation& inner) { return isExactExtension(&inner); });
}

bool computesNothing(Operation* op) {
  return onlyMovesOrWidens(op) ||
         isa<arith::ConstantOp, tensor::EmptyOp, tensor::SplatOp, tensor::PadOp, tensor::ConcatOp,
             tensor::ExtractSliceOp, tensor::InsertSliceOp>(op);
}

/// The op's operands that some values of its body are computed from.
SetVector<Value> tensorsBehind(linalg::LinalgOp op, ArrayRef<Value> values) {
  SetVector<Value> used(values.begin(), values.end()), tensors;
  for (const Value value : values) {
    for (Operation* inner : sliceOf(*op.getBlock(), value)) used.insert_range(inner->getOperands());
  }
  for (OpOperand* operand : op.getDpsInputOperands()) {
    if (used.contains(op.getMatchingBlockArgument(operand))) tensors.insert(operand->get());
  }
  return tensors;
}

bool isStoredConstant(Operation* op) {
  auto constant = dyn_cast<arith::ConstantOp>(op);
  return constant && isa<ShapedType>(constant.getType()) &&
         !isa<SplatElementsAttr>(constant.getValue());
}

/// For each dimension, the loop that indexes it or -1 for a unit one; nothing unless each element
/// is reached exactly once by the loops that the map uses.
std::optional<SmallVector<int>> loopsOfDimensions(AffineMap map, const Extents& extents) {
  SmallVector<int> loops;
  for (const auto [index, extent] : llvm::zip(map.getResults(), extents)) {
    const auto loop = dyn_cast<AffineDimExpr>(index);
    if (extent != 1 && (!loop || llvm::is_contained(loops, loop.getPosition())))
      return std::nullopt;
    loops.push_back(extent == 1 ? -1 : static_cast<int>(loop.getPosition()));
  }
  return loops;
}

std::set<int> asSet(ArrayRef<int> loops) {
  std::set<int> set(loops.begin(), loops.end());
  set.erase(-1);
  return set;
}

bool coversLoops(ArrayRef<int> used, const Extents& loops) {
  return llvm::all_of(llvm::enumerate(loops), [&](const auto& loop) {
    return loop.value() == 1 || llvm::is_contained(used, loop.index());
  });
}

TensorIndex resultIndex(linalg::LinalgOp op, OpResult result, const Extents& extents,
                        const TensorIndex& loops) {
  const auto dimensions = loopsOfDimensions(op.getIndexingMapMatchingResult(result), extents);
  TensorIndex index;
  for (const int loop : *dimensions) index.push_back(loop < 0 ? IndexForm() : loops[loop]);
  return index;
}

/// Gives the loops that are not `known` the digits of k, if between them they have a row's points.
bool spreadAlongRow(TensorIndex& loops, ArrayRef<int> known, const Extents& extents,
                    const Space& rows) {
  PerAxis<std::vector<int>> axes;
  for (const auto [loop, extent] : llvm::enumerate(extents)) {
    if (extent != 1 && !llvm::is_contained(known, loop)) axes.k.push_back(loop);
  }
  const Space along(extents, axes);
  for (const int loop : axes.k) loops[loop] = along.loops()[loop];
  return along.extents().k == rows.extents().k && rows.extents().k != 0;
}

bool usesK(const TensorIndex& index) {
  return llvm::any_of(index, [](const IndexForm& form) { return form.uses(Axis::K); });
}

/// Whether each phase of the group can tell where its points lie in a tensor.
bool servesAllPhases(const Group& group, const TensorIndex& index) {
  return group.phases.empty() || (!usesK(index) && group.space.atLoops(index, group.space.loops()));
}

bool isCode(Value value) {
  const Type type = getElementTypeOrSelf(value);
  return type.isIntOrFloat() && !type.isInteger(1) && type.getIntOrFloatBitWidth() <= 8;
}

/// Whether other codes are computed from these, as bytes are from nibbles.
bool feedsCodes(Value codes) {
  return llvm::any_of(codes.getUsers(), [](Operation* user) {
    if (isReshape(user) || isa<tensor::PadOp>(user)) return feedsCodes(user->getResult(0));
    return isa<linalg::LinalgOp>(user) && llvm::any_of(user->getResults(), isCode);
  });
}

}  // namespace

Result<FusionPlan> FusionPlan::make(func::FuncOp function, const Shapes& shapes,
                                    const Separations& separations, const DenseSet<Value>& stored,
                                    const Arrangement& arrangement,
                                    const std::set<Rewrite>& asWritten) {
  FusionPlan plan(shapes, arrangement, asWritten);
  for (const Value argument : function.getArguments()) {
    const int order = plan.placements_.size();
    plan.placements_[argument] = {.order = order,
                                  .stored = true,
                                  .footprint = Footprint::rowMajor(shapes.of(argument), argument)};
  }
  for (Operation& op : function.front()) {
    LW_TRY(plan.place(
        &op,
        llvm::any_of(op.getResults(), [&](Value result) { return separations.contains(result); }),
        stored));
  }
  return plan;
}

Status FusionPlan::place(Operation* op, bool separate, const DenseSet<Value>& stored) {
  Placement common;
  int depthInEpilogue = 0;
  const SmallVector<Value> inputs = dataInputsOf(op);
  for (const Value input : inputs) common.latest = std::max(common.latest, (*this)[input].latest);
  for (const Value value : inputs) {
    const Placement& input = (*this)[value];
    const int depth = input.stored ? 0 : input.depth + depthOf(op);
    common.depth = std::max(common.depth, depth);
    const bool inEpilogue = input.index && input.latest == common.latest;
    depthInEpilogue = std::max(depthInEpilogue, inEpilogue ? input.depth + 1 : depth);
  }
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  const int group = structured ? LW_TRY(addIfReduction(structured, common.latest, separate)) : -1;
  for (const OpResult result : op->getResults()) {
    Placement placement = common;
    placement.order = placements_.size();
    if (group >= 0) {
      const Reduction* reduction = reductionOf(op);
      placement.latest = group;
      placement.index = resultIndex(structured, result, shapes_->of(result),
                                    reduction ? reduction->loops : groups_[group].space.loops());
    } else if (common.latest >= 0 && !separate && depthInEpilogue < kMaxDepth) {
      placement.index = fusedIndex(result, common.latest);
      if (placement.index && !servesAllPhases(groups_[common.latest], *placement.index))
        placement.index.reset();
      if (placement.index) placement.depth = depthInEpilogue;
    }
    placement.isDecoded = group < 0 && placement.index &&
                          !asWritten_.contains(Rewrite::KeepCodes) &&
                          decodes(result, common.latest);
    const bool areNewCodes = group < 0 && common.latest >= 0 && structured && !placement.index &&
                             !asWritten_.contains(Rewrite::KeepCodes) && makesCodes(result);
    if (placement.isDecoded || areNewCodes) rewrites_.insert(Rewrite::KeepCodes);
    placement.stored =
        group >= 0 || areNewCodes || separate || isStoredConstant(op) || stored.contains(result) ||
        arrangement_->copies.contains(result) ||
        (placement.index
             ? !placement.isDecoded && isWorthStoring(result, *placement.index, common.latest)
             : placement.depth >= kMaxDepth);
    placement.footprint =
        placement.stored ? Footprint::rowMajor(shapes_->of(result), result) : footprintOf(result);
    placements_[result] = std::move(placement);
  }
  return {};
}

bool FusionPlan::isWorthStoring(OpResult result, const TensorIndex& index, int latest) const {
  if (onlyMovesOrWidens(result.getOwner())) return false;
  // What is spread along a row from smaller tensors is better read from those.
  return groups_[latest].product || !usesK(index) ||
         footprintOf(result).elements >= Footprint::rowMajor(shapes_->of(result)).elements;
}

bool FusionPlan::makesCodes(Value value) const {
  const Polynomial own = productOf(shapes_->of(value));
  return isCode(value) && !feedsCodes(value) &&
         llvm::any_of(dataInputsOf(value.getDefiningOp()), [&](Value input) {
           const Polynomial given = productOf(shapes_->of(input));
           if (!isCode(input)) return isa<FloatType>(getElementTypeOrSelf(input)) && given == own;
           return given == own * 2 || given == own * 4;
         });
}

bool FusionPlan::decodes(Value value, int latest) const {
  if (isCode(value)) return false;
  bool found = false;
  for (const Value input : dataInputsOf(value.getDefiningOp())) {
    const Placement& from = (*this)[input];
    if (from.latest != latest || !from.index || !usesK(*from.index)) continue;
    if (isCode(input) || from.isDecoded) {
      found = true;
    } else if (from.footprint.elements >= Footprint::rowMajor(shapes_->of(value)).elements) {
      // A scale that is only spread along its row has fewer.
      return false;
    }
  }
  return found;
}

Producers FusionPlan::producers() const {
  Producers found;
  for (const Group& group : groups_) {
    if (!group.product) continue;
    linalg::LinalgOp op = group.op;
    for (const bool isRhs : {false, true}) {
      SetVector<Value> read = tensorsBehind(op, isRhs ? group.product->rhs : group.product->lhs);
      for (size_t next = 0; next < read.size(); ++next) {
        const Value value = read[next];
        if ((*this)[value].stored || !isa<TensorType>(value.getType())) continue;
        if (Operation* source = value.getDefiningOp(); computesNothing(source)) {
          read.insert_range(dataInputsOf(source));
          continue;
        }
        found[value].readers.push_back(op);
        found[value].feedsRhs |= isRhs;
      }
    }
  }
  return found;
}

const Reduction* FusionPlan::reductionOf(Operation* op) const {
  const auto found = reductions_.find(op);
  return found == reductions_.end() ? nullptr : &found->second;
}

Result<int> FusionPlan::addIfReduction(linalg::LinalgOp op, int latest, bool separate) {
  const Extents loops = shapes_->loopsOf(op);
  SmallVector<int> kept;
  for (const OpResult result : op->getResults()) {
    const auto used =
        loopsOfDimensions(op.getIndexingMapMatchingResult(result), shapes_->of(result));
    if (!used) return refuse(op, "must index each dimension of its result by a loop of its own");
    if (result.getResultNumber() == 0) kept = *used;
    // One result's dynamic dimension may have the loop of another's unit dimension.
    const auto differs = [&](int loop) {
      return loops[loop] != 1 && llvm::is_contained(*used, loop) != llvm::is_contained(kept, loop);
    };
    if (llvm::any_of(llvm::seq<int>(0, static_cast<int>(loops.size())), differs))
      return refuse(op, "must reduce the same loops for all its results");
  }
  const bool reduces = !coversLoops(kept, loops);
  const std::optional<Sum> sum = matchSum(op);
  const bool multiplies = sum && sum->factors.size() > 1;
  if (!reduces && (!multiplies || op.getNumReductionLoops() == 0)) return -1;

  // A product is separated when its own body looks something up, which only rows can do.
  const auto footprintOf = [&](ArrayRef<Value> values) { return footprintOverLoops(op, values); };
  if (auto product = LW_TRY(asProduct(op, *shapes_, footprintOf)); product && !separate) {
    const bool hasNoMatrix = reduces && !hasMatrix(*product);
    const bool folds = hasNoMatrix ? !asWritten_.contains(Rewrite::FoldSums)
                                   : reduces && arrangement_->folded.contains(op);
    if (!folds) {
      splitIntoPhases(*product);
      groups_.push_back(*std::move(product));
      return groups_.size() - 1;
    }
    if (hasNoMatrix) rewrites_.insert(Rewrite::FoldSums);
  }
  if (!reduces) return -1;
  Group own = LW_TRY(asRows(op, loops, kept));
  SmallVector<Value> inputs(op.getRegionInputArgs());
  llvm::erase_if(inputs, [](Value input) { return input.use_empty(); });
  own.footprint = footprintOf(inputs);
  if (!separate) splitIntoPhases(own);
  return addRows(std::move(own), latest, separate);
}

void FusionPlan::splitIntoPhases(Group& group) {
  if (asWritten_.contains(Rewrite::SplitPhases)) return;
  group.phases = phasesOf(group.op, group.space, group.product.has_value(), *shapes_);
  if (!group.phases.empty()) rewrites_.insert(Rewrite::SplitPhases);
}

int FusionPlan::addRows(Group own, int latest, bool separate) {
  Reduction& reduction = reductions_[own.op] = {own.space.loops(), matchAccumulations(own.op)};
  const bool isOrdered = llvm::any_of(reduction.accumulations, [](const Accumulation& each) {
    return std::holds_alternative<Recurrence>(each);
  });
  const bool staysAlone =
      isOrdered || separate || own.space.extents().k == 0 || !own.phases.empty();
  // A reduction that needs no other may still share its input with the one before it.
  for (const int number : {latest, static_cast<int>(groups_.size()) - 1}) {
    if (staysAlone || number < 0 || groups_[number].room == 0) continue;
    const std::optional<TensorIndex> loops = loopsInGroup(own, number, latest);
    if (!loops) continue;
    reduction.loops = *loops;
    --groups_[number].room;
    return number;
  }
  own.room = staysAlone ? 0 : kMaxReductionsInGroup - 1;
  groups_.push_back(std::move(own));
  return groups_.size() - 1;
}

std::optional<TensorIndex> FusionPlan::loopsInGroup(const Group& own, int number,
                                                    int latest) const {
  const Group& group = groups_[number];
  if (own.space.extents() != group.space.extents()) return std::nullopt;
  if (number != latest) {
    const bool readsAlike = own.footprint.buffer == group.footprint.buffer &&
                            own.footprint.strides == group.footprint.strides &&
                            own.space.loops() == group.space.loops();
    return readsAlike ? std::optional(own.space.loops()) : std::nullopt;
  }
  std::optional<TensorIndex> loops = fusedLoops(own.op, latest);
  if (!loops) return std::nullopt;
  // The rows may be numbered in any way, but a row's points must come in the same order.
  for (const auto [fused, alone] : llvm::zip(*loops, own.space.loops())) {
    if ((fused.uses(Axis::K) || alone.uses(Axis::K)) && fused != alone) return std::nullopt;
  }
  return loops;
}

std::optional<TensorIndex> FusionPlan::fusedIndex(OpResult result, int latest) const {
  Operation* op = result.getOwner();
  const Extents extents = shapes_->of(result);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    const auto loops = fusedLoops(structured, latest);
    return loops ? resultIndex(structured, result, extents, *loops) : loops;
  }
  if (!isReshape(op) && !isArithmetic(op)) return std::nullopt;
  std::optional<TensorIndex> index;
  for (const Value value : dataInputsOf(op)) {
    const Placement& input = (*this)[value];
    if (input.latest != latest) continue;
    if (!input.index) return std::nullopt;
    if (isReshape(op)) {
      return groups_[latest].space.reshape(*input.index, shapes_->of(value), extents);
    }
    if (input.index->size() != extents.size() || (index && index != input.index))
      return std::nullopt;
    index = input.index;
  }
  return index;
}

std::optional<TensorIndex> FusionPlan::fusedLoops(linalg::LinalgOp op, int latest) const {
  const auto isLate = [&](Value value) { return (*this)[value].latest == latest; };
  for (Operation& inner : *op.getBlock()) {
    for (Value operand : inner.getOperands()) {
      if (operand.getParentBlock() != op.getBlock() && isLate(operand)) return std::nullopt;
    }
  }
  const Extents extents = shapes_->loopsOf(op);
  const Group& group = groups_[latest];
  TensorIndex loops(extents.size());
  SmallVector<int> known;
  std::optional<std::set<int>> rowLoops;
  for (OpOperand* operand : op.getOpOperandsMatchingBBargs()) {
    if (!op.payloadUsesValueFromOperand(operand) || !isLate(operand->get())) continue;
    const auto& index = (*this)[operand->get()].index;
    const auto used =
        loopsOfDimensions(op.getMatchingIndexingMap(operand), shapes_->of(operand->get()));
    if (!index || !used) return std::nullopt;
    // Only a row's value may be repeated, and only along its row.
    if ((group.product || usesK(*index)) && !coversLoops(*used, extents)) return std::nullopt;
    if (!usesK(*index)) {
      const std::set<int> own = asSet(*used);
      if (rowLoops.value_or(own) != own) return std::nullopt;
      rowLoops = own;
    }
    for (const auto [loop, position] : llvm::zip(*used, *index)) {
      if (loop < 0) continue;
      if (llvm::is_contained(known, loop) && loops[loop] != position) return std::nullopt;
      loops[loop] = position;
      known.push_back(loop);
    }
  }
  if (coversLoops(known, extents) || spreadAlongRow(loops, known, extents, group.space))
    return loops;
  return std::nullopt;
}

Footprint FusionPlan::footprintOverLoops(linalg::LinalgOp op, ArrayRef<Value> values) const {
  Footprint footprint{std::vector<double>(op.getNumLoops())};
  SetVector<Value> used(values.begin(), values.end());
  double lookedUp = 0;
  for (const Value value : values) {
    for (Operation* inner : sliceOf(*op.getBlock(), value)) {
      used.insert_range(inner->getOperands());
      if (auto lookup = dyn_cast<tensor::ExtractOp>(inner))
        lookedUp = std::max(lookedUp, (*this)[lookup.getTensor()].footprint.elements);
      auto index = dyn_cast<linalg::IndexOp>(inner);
      if (!index) continue;
      const AffineMap map =
          AffineMap::getMultiDimMapWithTargets(op.getNumLoops(), index.getDim(), op.getContext());
      footprint = footprint.with(Footprint::unknown(1).through(map));
    }
  }
  for (OpOperand* operand : op.getOpOperandsMatchingBBargs()) {
    if (!used.contains(op.getMatchingBlockArgument(operand))) continue;
    footprint = footprint.with(
        (*this)[operand->get()].footprint.through(op.getMatchingIndexingMap(operand)));
  }
  // How small tensors of indices lie says nothing of the large one that they point into.
  return lookedUp > footprint.elements ? footprint.scattered() : footprint;
}

Footprint FusionPlan::footprintOf(OpResult result) const {
  Operation* op = result.getOwner();
  const Extents extents = shapes_->of(result);
  Footprint footprint{std::vector<double>(extents.size())};
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    const Footprint overLoops = footprintOverLoops(
        structured, structured.getBlock()->back().getOperand(result.getResultNumber()));
    const auto loops = loopsOfDimensions(structured.getIndexingMapMatchingResult(result), extents);
    for (auto [stride, loop] : llvm::zip(footprint.strides, *loops)) {
      stride = loop < 0 ? 0 : overLoops.strides[loop];
    }
    footprint.elements = overLoops.elements;
    footprint.buffer = overLoops.buffer;
    return footprint;
  }
  if (isReshape(op)) {
    return (*this)[op->getOperand(0)].footprint.reshaped(shapes_->of(op->getOperand(0)), extents);
  }
  if (!isArithmetic(op) && !isa<arith::ConstantOp, tensor::EmptyOp, tensor::SplatOp>(op)) {
    footprint = Footprint::unknown(extents.size());
  }
  for (const Value input : dataInputsOf(op)) {
    const Footprint& other = (*this)[input].footprint;
    if (other.strides.size() == extents.size()) footprint = footprint.with(other);
  }
  return footprint;
}

}  // namespace lanewise::frontend

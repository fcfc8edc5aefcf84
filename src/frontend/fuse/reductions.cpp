// The part of Elements that turns a reduction's accumulators into the ops of `lw.rows`.
#include "frontend/fuse/elements.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// Folds work on 32 or 64 bits. So a sum of narrow floats is rounded once, at its end.
Value widen(KernelBuilder& kernel, Value value, Combiner combiner) {
  ImplicitLocOpBuilder& ops = kernel.ops();
  const unsigned bits = value.getType().getIntOrFloatBitWidth();
  if (isa<FloatType>(value.getType()))
    return bits == 64 ? value : kernel.convert(value, ops.getF32Type());
  const Type wide = ops.getIntegerType(bits > 32 ? 64 : 32);
  const bool isSigned = combiner == Combiner::maxs || combiner == Combiner::mins;
  return isSigned || wide == value.getType() ? kernel.convert(value, wide)
                                             : ops.createOrFold<ExtUIOp>(wide, value);
}

/// Whether `best` takes the place of the value that the accumulator started with.
Value beats(ImplicitLocOpBuilder& ops, Combiner combiner, Value best, Value start, bool winsTies) {
  const StringRef name = stringifyAtomicRMWKind(combiner);
  const std::string order =
      fmt::format("{}{}", name.starts_with("max") ? 'g' : 'l', winsTies ? 'e' : 't');
  if (isa<FloatType>(best.getType()))
    return CmpFOp::create(ops, *symbolizeCmpFPredicate("o" + order), best, start);
  return CmpIOp::create(ops, *symbolizeCmpIPredicate(name.back() + order), best, start);
}

/// An index form, at the k that `position` holds.
Value atPosition(KernelBuilder& kernel, const IndexForm& form, Value position, Type type) {
  ImplicitLocOpBuilder& ops = kernel.ops();
  const IndexForm alongK = form.along(Axis::K);
  IndexForm rest = form;
  Value sum = kernel.zero(ops.getI64Type());
  for (const auto& [quotient, factor] : alongK.terms()) {
    rest = rest - IndexForm::quotient(Axis::K, quotient.divisor) * factor;
    // A dynamic divisor is 0 only if the row is empty.
    const Value divisor =
        ops.createOrFold<MaxUIOp>(kernel.coordinate(quotient.divisor, position.getType()),
                                  kernel.coordinate(Polynomial(1), position.getType()));
    const Value digits =
        kernel.convert(ops.createOrFold<DivUIOp>(position, divisor), sum.getType());
    sum = ops.createOrFold<AddIOp>(
        ops.createOrFold<MulIOp>(digits, kernel.coordinate(factor, sum.getType())), sum);
  }
  return kernel.convert(ops.createOrFold<AddIOp>(sum, kernel.coordinate(rest, sum.getType())),
                        type);
}

/// Any value of a row's points, at the k that `position` holds. It takes a further pass.
Value pick(KernelBuilder& kernel, Value value, Value position) {
  ImplicitLocOpBuilder& ops = kernel.ops();
  const Type integer = ops.getIntegerType(value.getType().getIntOrFloatBitWidth());
  const Value bits = widen(kernel, ops.createOrFold<BitcastOp>(integer, value), Combiner::ori);
  const Value k = kernel.coordinate(IndexForm::quotient(Axis::K), position.getType());
  const Value isThere = CmpIOp::create(ops, CmpIPredicate::eq, k, position);
  const Value only = SelectOp::create(ops, isThere, bits, kernel.zero(bits.getType()));
  const Value found = lw::FoldOp::create(ops, only.getType(), Combiner::ori, only, false);
  return ops.createOrFold<BitcastOp>(value.getType(), kernel.convert(found, integer));
}

}  // namespace

Result<Value> Elements::ofReduction(OpResult result, const Reduction& reduction) {
  auto op = cast<linalg::LinalgOp>(result.getOwner());
  const Space& space =
      context_.phase ? context_.phase->space : context_.plan.groups()[group_].space;
  if (space.extents().k == 0) return startOf(op, result.getResultNumber(), reduction.loops);
  const Accumulation& accumulation = reduction.accumulations[result.getResultNumber()];
  if (const Fold* fold = std::get_if<Fold>(&accumulation))
    return ofFold(result, *fold, reduction.loops);
  return std::holds_alternative<Companion>(accumulation) ? ofCompanion(result, reduction)
                                                         : ofRecurrence(result, reduction);
}

Result<Value> Elements::startOf(linalg::LinalgOp op, size_t number, const TensorIndex& loops) {
  return operandOf(op, op.getRegionOutputArgs()[number], loops);
}

Result<Value> Elements::ofFold(OpResult result, const Fold& fold, const TensorIndex& loops) {
  auto op = cast<linalg::LinalgOp>(result.getOwner());
  ImplicitLocOpBuilder& ops = kernel_.ops();
  const auto product = [&]() -> Result<Value> {
    Value value;
    for (const Value factor : fold.factors) {
      const Value wide = widen(kernel_, LW_TRY(inBody(op, factor, loops)), fold.combiner);
      value = value ? MulFOp::create(ops, value, wide) : wide;
    }
    return value;
  };
  const auto nothing = [&]() -> Result<Value> {
    return widen(kernel_, kernel_.zero(result.getType()), fold.combiner);
  };
  // An output that does not exist has the terms of one that does, so their reads need no test.
  std::vector<Bound> outputs = kernel_.exchangeBounds({});
  const Value term =
      LW_TRY(context_.phase ? kernel_.choose({context_.phase->taps, product, nothing}) : product());
  kernel_.exchangeBounds(std::move(outputs));
  const Value narrow = LW_TRY(startOf(op, result.getResultNumber(), loops));
  const Value start = widen(kernel_, narrow, fold.combiner);
  Value total = lw::FoldOp::create(ops, term.getType(), fold.combiner, term, false);
  if (fold.combiner == Combiner::addf) context_.foldedSums.push_back(result);

  if (fold.subtracts) {
    total = kernel_.arithmetic<SubFOp, SubIOp>(start, total);
  } else if (fold.chosenIf) {
    total = SelectOp::create(ops, CmpFOp::create(ops, *fold.chosenIf, total, start), total, start);
  } else if (fold.combiner != Combiner::addf || !matchPattern(start, m_PosZeroFloat())) {
    total = getReductionOp(fold.combiner, ops, ops.getLoc(), total, start);
  }
  return kernel_.convert(total, narrow.getType());
}

Result<Value> Elements::ofCompanion(OpResult result, const Reduction& reduction) {
  auto op = cast<linalg::LinalgOp>(result.getOwner());
  ImplicitLocOpBuilder& ops = kernel_.ops();
  const TensorIndex& loops = reduction.loops;
  const auto& companion = std::get<Companion>(reduction.accumulations[result.getResultNumber()]);
  const Fold& fold = std::get<Fold>(reduction.accumulations[companion.of]);

  const Value term = widen(kernel_, LW_TRY(inBody(op, fold.factors[0], loops)), fold.combiner);
  auto found = lw::LocateOp::create(ops, term.getType(), ops.getI32Type(), fold.combiner, term,
                                    companion.takesLast);
  const Value position = found.getPosition();
  const Value start = widen(kernel_, LW_TRY(startOf(op, companion.of, loops)), fold.combiner);
  const Value exists =
      CmpIOp::create(ops, CmpIPredicate::sge, position, kernel_.zero(position.getType()));
  const Value wins = AndIOp::create(
      ops, exists, beats(ops, fold.combiner, found.getBest(), start, companion.takesLast));

  Value kept = LW_TRY(inBody(op, companion.kept, loops));
  const std::optional<IndexForm> form = kernel_.formOf(kept);
  kept =
      form ? atPosition(kernel_, *form, position, kept.getType()) : pick(kernel_, kept, position);
  const Value otherwise = LW_TRY(startOf(op, result.getResultNumber(), loops));
  return SelectOp::create(ops, wins, kept, otherwise).getResult();
}

Result<Value> Elements::ofRecurrence(OpResult result, const Reduction& reduction) {
  auto op = cast<linalg::LinalgOp>(result.getOwner());
  const TensorIndex& loops = reduction.loops;
  // The accumulators that this one depends on, each with its value before the current point.
  SmallVector<std::pair<size_t, Value>> running;
  const auto argumentAt = [&](BlockArgument argument) -> Result<Value> {
    const auto accumulators = op.getRegionOutputArgs();
    const size_t number = llvm::find(accumulators, argument) - accumulators.begin();
    if (number == accumulators.size()) return operandOf(op, argument, loops);
    for (const auto& [other, previous] : running) {
      if (other == number) return previous;
    }
    const Value start = LW_TRY(startOf(op, number, loops));
    return running
        .emplace_back(number, lw::PreviousOp::create(kernel_.ops(), start.getType(), start))
        .second;
  };
  LW_TRY(argumentAt(op.getRegionOutputArgs()[result.getResultNumber()]));
  SmallVector<Value> next;
  while (next.size() < running.size()) {
    const Value update = op.getBlock()->back().getOperand(running[next.size()].first);
    next.push_back(LW_TRY(run(*op.getBlock(), update, argumentAt, loops)));
  }
  for (const auto [accumulator, value] : llvm::zip(running, next))
    define(op->getResult(accumulator.first),
           lw::FinalOp::create(kernel_.ops(), value.getType(), accumulator.second, value));
  return known_[result].back().element;
}

}  // namespace lanewise::frontend

#include "kernels/rows/folds.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>

#include "dialect/build/number.h"
#include "dialect/kernel.h"
#include "kernels/rows/places.h"

namespace lanewise::rows {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using mlir::Value;
using Builder = mlir::ImplicitLocOpBuilder;

/// Past every k, and negative once it is read as signed.
constexpr int kNowhere = -1;

Number fold(Combiner combiner, const Number& term, bool across = false) {
  return {term.builder(),
          lw::FoldOp::create(term.builder(), term.type(), combiner, term.value(), across)};
}

/// What an `lw.locate` knows of one point, or of one slice. Positions are compared as unsigned.
struct Candidate {
  Number value, position;
  Number firstNan;
};

/// The best of the candidates, as three folds: where the first NaN is, the best value before that,
/// and where that value is.
Candidate bestOf(lw::LocateOp op, const Candidate& each, bool across) {
  const Combiner combiner = op.getCombiner();
  const bool stopsAtNan = combiner == Combiner::maximumf || combiner == Combiner::minimumf;
  const Number firstNan = fold(Combiner::minu, each.firstNan, across);
  const Number counts = each.position < (stopsAtNan ? firstNan : firstNan.like(kNowhere));

  const Combiner pastNans = combiner == Combiner::maximumf   ? Combiner::maxnumf
                            : combiner == Combiner::minimumf ? Combiner::minnumf
                                                             : combiner;
  Builder& builder = each.value.builder();
  const Number worst(builder,
                     arith::ConstantOp::create(builder, identityOf(combiner, each.value.type())));
  const Number best =
      fold(pastNans, stopsAtNan || across ? worst.unless(counts, each.value) : each.value, across);
  Number isBest = each.value.equals(best);
  if (stopsAtNan || across) isBest = isBest & counts;
  const Number position = each.position.like(kNowhere).unless(isBest, each.position);
  return {best, fold(op.getLast() ? Combiner::maxs : Combiner::minu, position, across), firstNan};
}

void expand(lw::LocateOp op, bool sliced) {
  Builder builder(op.getLoc(), op);
  const Number term(builder, op.getTerm());
  const auto k = lw::IndexAttr::get(op.getContext(), IndexForm::quotient(Axis::K));
  const Number position(builder, lw::CoordinateOp::create(builder, builder.getI32Type(), k));
  const Number nowhere = position.like(kNowhere);
  const bool isFloat = isa<mlir::FloatType>(term.type());
  Candidate best = bestOf(
      op, {term, position, isFloat ? nowhere.unless(term.isNan(), position) : nowhere}, false);
  if (sliced) best = bestOf(op, best, true);
  op->replaceAllUsesWith(mlir::ValueRange{best.value.value(), best.position.value()});
  op.erase();
}

Number isFinite(const Number& x) { return x.abs() < HUGE_VAL; }
Number zeroUnlessFinite(const Number& x) { return x.like(0).unless(isFinite(x), x); }

/// One slice's sum of exp(x - m), which is exp(c - m) times its sum of exp(x - c).
Number sumOfExponentials(const Number& x, const Number& m, math::ExpOp like) {
  const Number greatest = fold(Combiner::maxnumf, x);
  const Number power = (x - zeroUnlessFinite(greatest)).apply<math::ExpOp>();
  power.value().getDefiningOp<math::ExpOp>().setFastmath(like.getFastmath());
  const Number sum = fold(Combiner::addf, power);
  // A slice with no number in it has a sum of 0 or NaN already.
  return sum.unless(greatest.equals(greatest), sum * (greatest - m).apply<math::ExpOp>());
}

/// One slice's sum of (x - m)^2, from its sums about its own mean c. With d = c - m, that is
///
///   sum (x - c)^2 + d * (2 * sum (x - c) + count * d)
///
/// The middle sum is only what rounding took from c, so nothing cancels.
Number sumOfSquares(const Number& x, const Number& m) {
  Builder& builder = x.builder();
  const Number one(builder, arith::ConstantIntOp::create(builder, 1, 32));
  const Number count = fold(Combiner::addi, one).cast<arith::SIToFPOp>(x.type());
  const Number mean = zeroUnlessFinite(fold(Combiner::addf, x) / count);
  const Number deviation = x - mean;
  const Number squares = fold(Combiner::addf, deviation * deviation);
  const Number d = mean - m;
  const Number moved = squares + d * (fold(Combiner::addf, deviation) * 2 + count * d);
  return moved.unless(count.equals(0) | (squares.equals(HUGE_VAL) & isFinite(m)), squares);
}

/// Null unless the op squares something.
Value baseOfSquare(mlir::Operation* op) {
  if (isa<arith::MulFOp>(op) && op->getOperand(0) == op->getOperand(1)) return op->getOperand(0);
  llvm::APInt whole;
  llvm::APFloat real(0.0);
  const bool squares =
      isa<math::FPowIOp, math::PowFOp>(op) &&
      ((matchPattern(op->getOperand(1), mlir::m_ConstantInt(&whole)) && whole == 2) ||
       (matchPattern(op->getOperand(1), mlir::m_ConstantFloat(&real)) && real.isExactlyValue(2)));
  return squares ? op->getOperand(0) : Value();
}

class Slicer {
 public:
  Slicer(lw::RowsOp op, bool mayMoveRoundings)
      : body_(op.getBody().front()), mayMoveRoundings_(mayMoveRoundings) {}

  std::vector<std::string> run() {
    for (mlir::Operation& op : llvm::make_early_inc_range(body_)) {
      if (auto locate = dyn_cast<lw::LocateOp>(op)) {
        expand(locate, true);
      } else if (auto whole = dyn_cast<lw::FoldOp>(op)) {
        Builder builder(op.getLoc(), &op);
        whole.replaceAllUsesWith(fold(whole.getCombiner(), ofSlice(builder, whole), true).value());
        whole.erase();
      }
    }
    return {notes_.begin(), notes_.end()};
  }

 private:
  Number ofSlice(Builder& builder, lw::FoldOp whole) {
    const Number term(builder, whole.getTerm());
    auto power = whole.getTerm().getDefiningOp<math::ExpOp>();
    const Value base = power ? power.getOperand() : baseOfSquare(whole.getTerm().getDefiningOp());
    auto difference = base ? base.getDefiningOp<arith::SubFOp>() : nullptr;
    if (!mayMoveRoundings_ || whole.getCombiner() != Combiner::addf || !difference)
      return fold(whole.getCombiner(), term);
    const Places places(body_, true);
    const Place shift = places[difference.getRhs()];
    if (shift.scope != Scope::Row || shift.launch <= places[difference.getLhs()].launch)
      return fold(whole.getCombiner(), term);

    const Number x(builder, difference.getLhs()), m(builder, difference.getRhs());
    notes_.insert(fmt::format(
        "each slice of a row sums {}, and is corrected when the slices meet (not with --strict)",
        power ? "exponentials from its own maximum" : "squares about its own mean"));
    return power ? sumOfExponentials(x, m, power) : sumOfSquares(x, m);
  }

  mlir::Block& body_;
  bool mayMoveRoundings_;
  std::set<std::string> notes_;
};

/// The bits of absolute values are in the order of those values, and a NaN's are greater still. To
/// take the greatest as integers needs no test for NaN, which most targets' maximum does.
template <class Fold>
void compareAsIntegers(Fold op) {
  if (op.getCombiner() != Combiner::maximumf || !op.getType().isF32()) return;
  Value term = op.getTerm();
  if (auto extension = term.getDefiningOp<arith::ExtFOp>()) term = extension.getIn();
  if (!term.getDefiningOp<math::AbsFOp>()) return;
  Builder builder(op.getLoc(), op);
  const Number bits = Number(builder, op.getTerm()).bits();
  auto copy = cast<Fold>(builder.clone(*op));
  copy.setCombiner(Combiner::maxu);
  copy.getTermMutable().set(bits.value());
  copy.getResult().setType(bits.type());
  op->replaceAllUsesWith(arith::BitcastOp::create(builder, op.getType(), copy));
  op.erase();
}

void tidy(lw::RowsOp op) {
  // Of no terms at all, the greatest is minus infinity.
  if (op.getExtents().getValue().k.constant() > 0) op.walk(compareAsIntegers<lw::FoldOp>);
  op.walk(compareAsIntegers<lw::FoldSegmentOp>);
  mlir::IRRewriter rewriter(op.getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, op);
  lw::eraseDeadOps(op->getParentOfType<mlir::func::FuncOp>());
}

}  // namespace

void foldWholeRows(lw::RowsOp op) {
  for (const lw::LocateOp locate : llvm::to_vector(op.getBody().getOps<lw::LocateOp>()))
    expand(locate, false);
  tidy(op);
}

std::vector<std::string> foldInSlices(lw::RowsOp op, bool mayMoveRoundings) {
  std::vector<std::string> notes = Slicer(op, mayMoveRoundings).run();
  tidy(op);
  return notes;
}

llvm::SmallVector<lw::FoldOp> sharedFolds(lw::RowsOp op) {
  llvm::DenseSet<mlir::Operation*> merged;
  llvm::SmallVector<lw::FoldOp> shared;
  for (mlir::Operation& each : llvm::reverse(op.getBody().front())) {
    auto fold = dyn_cast<lw::FoldOp>(each);
    if (fold && !fold.getAcross()) {
      if (merged.contains(fold)) shared.push_back(fold);
    } else if (fold || merged.contains(&each)) {
      for (const Value operand : each.getOperands()) merged.insert(operand.getDefiningOp());
    }
  }
  return shared;
}

}  // namespace lanewise::rows

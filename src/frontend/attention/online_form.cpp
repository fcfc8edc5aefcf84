#include "frontend/attention/online_form.h"

#include <numbers>

#include "dialect/build/number.h"
#include "dialect/rows.h"
#include "frontend/attention/band.h"
#include "frontend/attention/scalar_copy.h"
#include "frontend/attention/scales.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

/// exp(rate * (score - shift)), where the shift is the same along a row.
struct Exponential {
  Value score, shift;
  double rate = 1;
};

/// A rounding that the kernel may leave out.
bool isFloatCast(Operation* op) {
  return isa_and_present<arith::ExtFOp, arith::TruncFOp>(op) &&
         op->getResult(0).getType().getIntOrFloatBitWidth() >= 16;
}

bool fitsF32(Value value) { return value.getType().getIntOrFloatBitWidth() <= 32; }

class Derivation {
 public:
  Derivation(const Stitched& stitched, lw::AttentionOp op)
      : stitched_(stitched),
        op_(op),
        epilogue_(op.getLoc(), op.getEpilogue().emplaceBlock(),
                  [this](Value value) { return inEpilogue(value); }),
        ops_(epilogue_.ops()) {}

  bool run() {
    for (Operation& each : *stitched_.program) {
      if (const std::optional<Exponential> found = asExponential(&each)) power_ = *found;
    }
    return power_.score && writeScore() && writeEpilogue();
  }

 private:
  [[nodiscard]] bool isOfRow(Value value) const {
    return !lw::variesAlong(value, Axis::K, stitched_.firstSum);
  }

  [[nodiscard]] std::optional<Exponential> asExponential(Operation* op) const {
    if (!isa_and_present<math::ExpOp, math::Exp2Op>(op) || !fitsF32(op->getResult(0)))
      return std::nullopt;
    double rate = isa<math::ExpOp>(op) ? 1 : std::numbers::ln2;
    Operation* inner = op->getOperand(0).getDefiningOp();
    for (; isFloatCast(inner) || isa_and_present<arith::MulFOp>(inner);
         inner = inner->getOperand(0).getDefiningOp()) {
      if (!isFloatCast(inner)) rate *= constantOf(inner->getOperand(1)).value_or(0);
    }
    auto difference = dyn_cast_or_null<arith::SubFOp>(inner);
    const bool isModerate = rate > 0x1p-30 && rate < 0x1p30;
    if (!difference || !isModerate || !fitsF32(difference) || isOfRow(difference.getLhs()) ||
        !isOfRow(difference.getRhs()) || !needsMaximum(difference.getRhs()))
      return std::nullopt;
    return Exponential{beforeExtensions(difference.getLhs()), difference.getRhs(), rate};
  }

  static bool isMaximum(lw::FoldOp fold) {
    return fold && llvm::is_contained({Combiner::maximumf, Combiner::maxnumf}, fold.getCombiner());
  }

  static bool needsMaximum(Value value) {
    SetVector<Operation*> reached;
    reached.insert(value.getDefiningOp());
    for (size_t next = 0; next < reached.size(); ++next) {
      if (!reached[next]) continue;
      if (isMaximum(dyn_cast<lw::FoldOp>(reached[next]))) return true;
      for (const Value operand : reached[next]->getOperands())
        reached.insert(operand.getDefiningOp());
    }
    return false;
  }

  Value toF32(Value value) {
    return value ? Number(ops_, value).toFloat(ops_.getF32Type()).value() : value;
  }

  // The score.

  bool writeScore() {
    const std::vector<Edge> edges = edgesOf(power_.score);
    writeBand(edges, op_.getExtents().getValue().k, op_.getLoc(), op_.getBand().emplaceBlock());

    Block& block = op_.getScore().emplaceBlock();
    ScalarCopy copy(op_.getLoc(), block, [&](Value value) -> std::optional<Value> {
      Operation* op = value.getDefiningOp();
      if (isa_and_present<lw::FoldOp, lw::LocateOp, lw::PreviousOp>(op)) return Value();
      // Inside the band, this is what is left of an additive mask.
      for (const unsigned side : llvm::seq(isa_and_present<arith::AddFOp>(op) ? 2U : 0U)) {
        const Value term = copy.of(op->getOperand(side));
        if (term && constantOf(term) == 0) return copy.of(op->getOperand(1 - side));
      }
      return std::nullopt;
    });
    ImplicitLocOpBuilder& ops = copy.ops();
    copy.define(stitched_.firstSum, block.addArgument(ops.getF32Type(), op_.getLoc()));
    for (auto [test, keepsIf] : edges)
      copy.define(test, arith::ConstantIntOp::create(ops, keepsIf ? 1 : 0, 1));

    for (const Value condition : stitched_.badIndices) {
      if (isOfRow(condition)) continue;
      if (!copy.of(condition)) return false;
      lw::BadIndexOp::create(ops, copy.of(condition));
    }
    const Value score = copy.of(power_.score);
    if (!score) return false;
    const Scaled scaled = takeScale(ops, Number(ops, score).toFloat(ops.getF32Type()).value());
    lw::YieldOp::create(ops, scaled.rest);
    scale_ = static_cast<float>(scaled.factor);
    op_.setScale(APFloat(scale_ * power_.rate));
    return true;
  }

  // The epilogue.

  bool writeEpilogue() {
    for (Value* each : {&sum_, &total_, &shift_, &top_})
      *each = op_.getEpilogue().addArgument(ops_.getF32Type(), op_.getLoc());
    for (const Value condition : stitched_.badIndices) {
      if (!isOfRow(condition)) continue;
      if (!epilogue_.of(condition)) return false;
      lw::BadIndexOp::create(ops_, epilogue_.of(condition));
    }
    for (const auto& [value, buffer, access] : stitched_.outputs) {
      if (access.getValue().uses(Axis::K) || !isOfRow(value) || !epilogue_.of(value)) return false;
      lw::WriteOp::create(ops_, epilogue_.of(value), buffer, access);
    }
    lw::YieldOp::create(ops_, ValueRange());
    return !sum_.use_empty();
  }

  /// Gives the reductions along the keys their values, from the epilogue's arguments.
  std::optional<Value> inEpilogue(Value value) {
    if (value == stitched_.secondSum) return sumOf(stitched_.weight, sum_);
    Operation* op = value.getDefiningOp();
    if (isa_and_present<lw::LocateOp, lw::FinalOp>(op)) return Value();
    auto fold = dyn_cast_or_null<lw::FoldOp>(op);
    if (!fold) return std::nullopt;
    if (!fitsF32(value)) return Value();
    if (fold.getCombiner() == Combiner::addf) return sumOf(fold.getTerm(), total_);
    if (!isMaximum(fold)) return ofMaskedRowTest(fold);
    if (beforeExtensions(fold.getTerm()) != power_.score) return Value();

    const Number top = Number(ops_, top_) * scale_, total(ops_, total_);
    if (fold.getCombiner() == Combiner::maxnumf) return top.value();
    // The total is NaN if a score is, or if one is infinite.
    return top.unless(total.isNan() & (top < HUGE_VAL), total).value();
  }

  /// The sum over the keys of terms that have `term` as a factor, from that with plain weights.
  Value sumOf(Value term, Value plain) {
    const Value factor = factorOf(term);
    if (!factor) return {};
    Number kept(ops_, factor);
    const Polynomial& keys = op_.getExtents().getValue().k;
    if (!keys.constant()) {
      // With no keys at all the sum is 0, though the factor is mostly NaN.
      const auto form = lw::IndexAttr::get(op_.getContext(), keys);
      const Number count(ops_, lw::CoordinateOp::create(ops_, ops_.getI32Type(), form));
      kept = kept.unless(count.equals(0), 0);
    }
    return (Number(ops_, plain) * kept).value();
  }

  /// The value of a row that `term` is the plain weight times. Null if there is none.
  Value factorOf(Value term) {
    Operation* op = term.getDefiningOp();
    if (!op || !fitsF32(term)) return {};
    if (isFloatCast(op)) return factorOf(op->getOperand(0));
    if (const std::optional<Exponential> found = asExponential(op)) {
      const Value theirs = toF32(epilogue_.of(found->shift));
      if (found->score != power_.score || found->rate != power_.rate || !theirs) return {};
      const Number gap = Number(ops_, shift_) * scale_ - Number(ops_, theirs);
      return (gap * found->rate).apply<math::ExpOp>().value();
    }
    if (!isa<arith::MulFOp, arith::DivFOp, arith::SelectOp>(op)) return {};

    // All operands but the weight must be of the row, and a choice must be between it and zero.
    SmallVector<Value> operands;
    for (OpOperand& operand : op->getOpOperands()) {
      const Value value = operand.get();
      const bool isCondition = value.getType().isInteger(1);
      if (!isOfRow(value)) {
        operands.push_back(isCondition ? Value() : factorOf(value));
      } else if (isCondition) {
        operands.push_back(epilogue_.of(value));
      } else if (!isa<arith::SelectOp>(op) || constantOf(value) == 0) {
        operands.push_back(toF32(epilogue_.of(value)));
      }
    }
    const auto rows = llvm::count_if(op->getOperands(), [&](Value x) { return isOfRow(x); });
    if (operands.size() != op->getNumOperands() || llvm::is_contained(operands, Value()) ||
        std::cmp_not_equal(rows + 1, operands.size()) ||
        (isa<arith::DivFOp>(op) && !isOfRow(op->getOperand(1))))
      return {};
    return ops_.create(OperationState(op_.getLoc(), op->getName(), operands, ops_.getF32Type()))
        ->getResult(0);
  }

  /// Asks whether all of a row's scores are minus infinity, or whether any is not. They all are
  /// just where the total is 0.
  Value ofMaskedRowTest(lw::FoldOp fold) {
    const auto termIf = [&](bool isMasked) -> std::optional<APInt> {
      Block trial;
      ScalarCopy copy(op_.getLoc(), trial, [&](Value value) -> std::optional<Value> {
        using enum arith::CmpFPredicate;
        auto test = value.getDefiningOp<arith::CmpFOp>();
        if (!test || beforeExtensions(test.getLhs()) != power_.score ||
            constantOf(test.getRhs()) != -HUGE_VAL ||
            !llvm::is_contained({OEQ, UNE}, test.getPredicate()))
          return std::nullopt;
        const bool holds = isMasked == (test.getPredicate() == OEQ);
        return arith::ConstantIntOp::create(copy.ops(), holds ? 1 : 0, 1);
      });
      const Value term = copy.of(fold.getTerm());
      APInt constant;
      return term && matchPattern(term, m_ConstantInt(&constant)) ? std::optional(constant)
                                                                  : std::nullopt;
    };
    const std::optional<APInt> masked = termIf(true), seen = termIf(false);
    if (!masked || !seen) return {};
    const bool oneSeenKeyDecides =
        (fold.getCombiner() == Combiner::andi && seen->isSubsetOf(*masked)) ||
        (fold.getCombiner() == Combiner::ori && masked->isSubsetOf(*seen));
    if (!oneSeenKeyDecides) return {};
    const Number otherwise(ops_, arith::ConstantIntOp::create(ops_, fold.getType(), *seen));
    return otherwise.unless(Number(ops_, total_).equals(0), masked->getSExtValue()).value();
  }

  const Stitched& stitched_;
  lw::AttentionOp op_;
  ScalarCopy epilogue_;
  ImplicitLocOpBuilder& ops_;  ///< In the epilogue.
  Exponential power_;
  double scale_ = 1;  ///< The source's score is the op's times this.
  Value sum_, total_, shift_, top_;
};

}  // namespace

bool deriveOnlineForm(const Stitched& stitched, lw::AttentionOp op) {
  return Derivation(stitched, op).run();
}

}  // namespace lanewise::frontend

#include "frontend/attention/band.h"

#include <llvm/ADT/SetVector.h>

#include "dialect/attention.h"
#include "frontend/attention/scalar_copy.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;
using Predicate = arith::CmpIPredicate;

/// Whether the value needs the first product's sum, or one of a row's reductions.
bool needsScores(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation* op = reached[next].getDefiningOp();
    if (op) reached.insert_range(op->getOperands());
    if (!op && isa<FloatType>(reached[next].getType())) return true;
  }
  return false;
}

/// What an integer gains from one key to the next, if that is always the same.
std::optional<int64_t> slopeOf(Value value) {
  if (!lw::variesAlong(value, Axis::K)) return 0;
  if (auto extension = value.getDefiningOp<arith::ExtSIOp>()) return slopeOf(extension.getIn());
  auto coordinate = value.getDefiningOp<lw::CoordinateOp>();
  if (!coordinate) return std::nullopt;
  const IndexForm form = coordinate.getForm().getValue().along(Axis::K);
  for (const int64_t slope : {1, -1}) {
    if (form == IndexForm::quotient(Axis::K) * slope) return slope;
  }
  return std::nullopt;
}

/// Of the left side less the right. It is 0 if the test is no edge of a band.
int64_t slopeOf(arith::CmpIOp test) {
  const std::optional<int64_t> left = slopeOf(test.getLhs()), right = slopeOf(test.getRhs());
  const bool orders = llvm::is_contained(
      {Predicate::slt, Predicate::sle, Predicate::sgt, Predicate::sge}, test.getPredicate());
  if (!orders || !left || !right || std::abs(*left - *right) != 1 || needsScores(test)) return 0;
  return *left - *right;
}

/// Whether the score is minus infinity wherever the test has this value. Adding to minus infinity
/// is taken to leave it, as it does unless a masked key holds an infinity or a NaN.
bool hides(Value score, arith::CmpIOp test, bool value) {
  Block trial;
  ScalarCopy copy(score.getLoc(), trial, [&](Value each) -> std::optional<Value> {
    Operation* op = each.getDefiningOp();
    if (!op) return each;
    if (!isa<arith::AddFOp, arith::SubFOp>(op)) return std::nullopt;
    for (const Value term : op->getOperands().take_front(isa<arith::AddFOp>(op) ? 2 : 1)) {
      if (constantOf(copy.of(term)) == -HUGE_VAL) return copy.of(term);
    }
    return std::nullopt;
  });
  copy.define(test, arith::ConstantIntOp::create(copy.ops(), value ? 1 : 0, 1));
  return constantOf(copy.of(score)) == -HUGE_VAL;
}

}  // namespace

std::vector<Edge> edgesOf(Value score) {
  constexpr size_t kMostTests = 16;
  std::vector<Edge> edges;
  SetVector<Value> reached;
  reached.insert(score);
  for (size_t next = 0, tests = 0; next < reached.size() && tests < kMostTests; ++next) {
    Operation* op = reached[next].getDefiningOp();
    if (op) reached.insert_range(op->getOperands());
    auto test = dyn_cast_or_null<arith::CmpIOp>(op);
    if (!test || slopeOf(test) == 0) continue;
    ++tests;
    if (hides(score, test, false)) {
      edges.push_back({test, true});
    } else if (hides(score, test, true)) {
      edges.push_back({test, false});
    }
  }
  return edges;
}

void writeBand(std::span<const Edge> edges, const Polynomial& keys, Location location, Block& to) {
  ScalarCopy atFirstKey(location, to, [&](Value value) -> std::optional<Value> {
    auto coordinate = value.getDefiningOp<lw::CoordinateOp>();
    if (!coordinate) return std::nullopt;
    const IndexForm& form = coordinate.getForm().getValue();
    return lw::CoordinateOp::create(
        atFirstKey.ops(), value.getType(),
        lw::IndexAttr::get(value.getContext(), form - form.along(Axis::K)));
  });
  ImplicitLocOpBuilder& ops = atFirstKey.ops();
  const auto number = [&](int64_t value) { return arith::ConstantIntOp::create(ops, value, 64); };
  const auto clamp = [&](Value value, Value least, Value most) {
    return ops.createOrFold<arith::MaxSIOp>(ops.createOrFold<arith::MinSIOp>(value, most), least);
  };
  // A side that comes from a tensor may be any i64, and the difference must not overflow.
  const auto sideOf = [&](Value side) {
    constexpr int64_t kFar = int64_t{1} << 61;
    const Value narrow = atFirstKey.of(side);
    if (!narrow.getType().isInteger(64))
      return ops.createOrFold<arith::ExtSIOp>(ops.getI64Type(), narrow);
    return narrow.getDefiningOp<arith::ExtSIOp>() ? narrow
                                                  : clamp(narrow, number(-kFar), number(kFar));
  };

  const Value all =
      lw::CoordinateOp::create(ops, ops.getI32Type(), lw::IndexAttr::get(ops.getContext(), keys));
  const Value zero = number(0), last = arith::ExtSIOp::create(ops, ops.getI64Type(), all);
  Value first = zero, end = last;
  for (auto [test, keepsIf] : edges) {
    // A key is kept if lower + slope * k < upper, or is equal to it unless the test is strict.
    const Predicate kept =
        keepsIf ? test.getPredicate() : arith::invertPredicate(test.getPredicate());
    const bool isLess = kept == Predicate::slt || kept == Predicate::sle;
    const bool isStrict = kept == Predicate::slt || kept == Predicate::sgt;
    const Value lower = sideOf(isLess ? test.getLhs() : test.getRhs());
    const Value upper = sideOf(isLess ? test.getRhs() : test.getLhs());
    if (isLess == (slopeOf(test) > 0)) {
      const Value room = ops.createOrFold<arith::SubIOp>(upper, lower);
      end = clamp(ops.createOrFold<arith::AddIOp>(room, number(isStrict ? 0 : 1)), zero, end);
    } else {
      const Value excess = ops.createOrFold<arith::SubIOp>(lower, upper);
      first = clamp(ops.createOrFold<arith::AddIOp>(excess, number(isStrict ? 1 : 0)), first, last);
    }
  }
  const auto narrowed = [&](Value key) {
    return ops.createOrFold<arith::TruncIOp>(ops.getI32Type(), key);
  };
  lw::YieldOp::create(ops, ValueRange{narrowed(first), narrowed(end)});
}

}  // namespace lanewise::frontend

#include "check/softmax.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include <cfloat>

namespace lanewise::check {
namespace {

using namespace mlir;

/// What a reduction's accumulator is updated by. Null for any other value.
Operation* updateOf(Value value) {
  auto op = value.getDefiningOp<linalg::LinalgOp>();
  if (!op || op.getNumReductionLoops() == 0) return nullptr;
  return op.getBlock()->back().getOperand(cast<OpResult>(value).getResultNumber()).getDefiningOp();
}

bool isProduct(Value value) {
  Operation* update = updateOf(value);
  if (isa_and_present<math::FmaOp>(update)) return true;
  return isa_and_present<arith::AddFOp>(update) &&
         llvm::any_of(update->getOperands(), [](Value term) {
           return isa_and_present<arith::MulFOp>(term.getDefiningOp());
         });
}

/// The values that one is directly computed from, across the borders of linalg's bodies.
SmallVector<Value> sourcesOf(Value value) {
  if (auto element = dyn_cast<BlockArgument>(value)) {
    auto op = dyn_cast<linalg::LinalgOp>(element.getOwner()->getParentOp());
    return op ? SmallVector<Value>{op.getMatchingOpOperand(element)->get()} : SmallVector<Value>();
  }
  Operation* op = value.getDefiningOp();
  if (isProduct(value) || isa<tensor::DimOp>(op)) return {};
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return {structured.getBlock()->back().getOperand(cast<OpResult>(value).getResultNumber())};
  return op->getOperands();
}

Value isInfinite(Builder& b, Value x) {
  const Value size = math::AbsFOp::create(b, convertFloat(b, x, b.getF32Type()));
  return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, size,
                               constant(b, size.getType(), HUGE_VAL));
}

bool isShortFloat(Type type) { return type.isF16() || type.isBF16(); }

}  // namespace

SoftmaxLicence::SoftmaxLicence(func::FuncOp function, ElementType weights)
    : underflow_(weights == ElementType::F16 ? 0x1p-25 : 0) {
  SetVector<Value> behind;
  function.walk([&](Operation* op) {
    SmallVector<Value> values(op->getResults());
    if (auto structured = dyn_cast_or_null<linalg::LinalgOp>(op->getParentOp());
        structured && !op->getPrevNode())
      values.insert(values.begin(), op->getBlock()->args_begin(), op->getBlock()->args_end());
    for (const Value value : values) {
      Operation* update = updateOf(value);
      const bool isMaximum =
          isa_and_present<arith::MaximumFOp, arith::MaxNumFOp, arith::SelectOp>(update);
      if (isMaximum ||
          llvm::any_of(sourcesOf(value), [&](Value x) { return afterMaximum_.contains(x); }))
        afterMaximum_.insert(value);
      if (isa_and_present<arith::AddFOp>(update) ||
          isa_and_present<math::ExpOp, math::Exp2Op>(value.getDefiningOp()))
        behind.insert(value);
    }
  });
  for (size_t next = 0; next < behind.size(); ++next) behind.insert_range(sourcesOf(behind[next]));
  beforeTotal_.insert_range(behind);
}

Bounds SoftmaxLicence::bound(Builder& b, Operation* op, ArrayRef<Bounds> operands) const {
  const Value result = op->getResult(0);
  const Type type = result.getType();
  if (!isShortFloat(type) || !afterMaximum_.contains(result) || !beforeTotal_.contains(result) ||
      !isa<arith::SubFOp, arith::MulFOp, arith::TruncFOp, math::ExpOp, math::Exp2Op>(op))
    return boundOp(b, op, operands);

  Bounds wide = convertFloat(b, operands[0], b.getF32Type());
  if (!isa<arith::TruncFOp>(op)) {
    const OwningOpRef<Operation*> inF32 = op->clone();
    inF32.get()->getResult(0).setType(b.getF32Type());
    wide = boundOp(b, *inF32, operands);
  }
  // Half a unit further out, the nearest number is at or past the bound. An infinity stays one.
  const auto outwards = [&](Value end, double direction) {
    const double unit = direction * (type.isF16() ? 0x1p-11 : 0x1p-8);
    const Value size = arith::MinimumFOp::create(b, math::AbsFOp::create(b, end),
                                                 constant(b, end.getType(), FLT_MAX));
    const Value step = arith::MulFOp::create(b, size, constant(b, end.getType(), unit));
    const Value moved = convertFloat(b, arith::AddFOp::create(b, end, step), type);
    const Value overflows = isInfinite(b, moved);
    return arith::SelectOp::create(b, overflows, convertFloat(b, end, type), moved);
  };
  return {outwards(wide.low, -1), outwards(wide.high, 1)};
}

void SoftmaxLicence::widen(Builder& b, ArrayRef<Value> factors,
                           MutableArrayRef<Bounds> bounds) const {
  const auto isWeight = [&](Value factor) { return afterMaximum_.contains(factor); };
  if (factors.size() != 2 || isWeight(factors[0]) == isWeight(factors[1])) return;
  Bounds& weight = bounds[isWeight(factors[0]) ? 0 : 1];
  const Bounds& value = bounds[isWeight(factors[0]) ? 1 : 0];
  if (!isa<FloatType>(weight.low.getType())) return;
  weight = convertFloat(b, weight, b.getF64Type());
  const auto number = [&](double x) { return constant(b, b.getF64Type(), x); };
  const auto isAbove = [&](Value x, double y) -> Value {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, x, number(y));
  };

  const Value isZero = arith::CmpFOp::create(b, arith::CmpFPredicate::OLE, weight.low, number(0));
  if (underflow_ > 0) {
    const Value isTiny = arith::AndIOp::create(
        b, isAbove(weight.high, 0x1p-100), isAbove(arith::NegFOp::create(b, weight.low), -0x1p-14));
    const Value slack = arith::SelectOp::create(b, isTiny, number(underflow_), number(0));
    weight = {arith::SubFOp::create(b, weight.low, slack),
              arith::AddFOp::create(b, weight.high, slack)};
  }
  const Value isFinite = isAbove(
      arith::NegFOp::create(b, math::AbsFOp::create(b, convertFloat(b, value.low, b.getF64Type()))),
      -HUGE_VAL);
  const Value isRead = arith::XOrIOp::create(b, isZero, constant(b, b.getI1Type(), -1));
  weight = unknownUnless(b, arith::OrIOp::create(b, isFinite, isRead), weight);
}

}  // namespace lanewise::check

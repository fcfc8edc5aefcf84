#include "frontend/match/index_checks.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>
#include <mlir/Interfaces/InferIntRangeInterface.h>

namespace lanewise::frontend {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// How far back through the ops a range is followed.
constexpr int kLookBack = 6;

ConstantIntRanges rangeOf(Value value, int lookBack = kLookBack) {
  ConstantIntRanges range = ConstantIntRanges::maxRange(value.getType().getIntOrFloatBitWidth());
  auto op = value.getDefiningOp<InferIntRangeInterface>();
  const auto isInteger = [](Type type) { return type.isSignlessInteger(); };
  if (!op || lookBack == 0 || !llvm::all_of(op->getOperandTypes(), isInteger)) return range;
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return IntegerValueRange(rangeOf(operand, lookBack - 1));
  });
  op.inferResultRangesFromOptional(operands, [&](Value result, const IntegerValueRange& found) {
    if (result == value && !found.isUninitialized()) range = found.getValue();
  });
  return range;
}

bool isAlwaysBelow(Value index, Value end) {
  return rangeOf(index).umax().ult(rangeOf(end).umin());
}

/// The i32 whose sign `value` extends, or null. Such values are in the same unsigned order.
Value narrowed(ImplicitLocOpBuilder& ops, Value value) {
  if (!value.getType().isInteger(64)) return nullptr;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)) && constant.isSignedIntN(32))
    return ConstantIntOp::create(ops, constant.getSExtValue(), 32);
  auto extension = value.getDefiningOp<ExtSIOp>();
  return extension && extension.getIn().getType().isInteger(32) ? extension.getIn() : Value();
}

}  // namespace

Value isBelow(ImplicitLocOpBuilder& ops, Value index, Value end) {
  if (isAlwaysBelow(index, end)) return ConstantIntOp::create(ops, 1, 1);
  const Value x = narrowed(ops, index), y = narrowed(ops, end);
  return x && y ? ops.createOrFold<CmpIOp>(CmpIPredicate::ult, x, y)
                : ops.createOrFold<CmpIOp>(CmpIPredicate::ult, index, end);
}

Value atMost(ImplicitLocOpBuilder& ops, Value index, Value end) {
  if (isAlwaysBelow(index, end)) return index;
  const Value x = narrowed(ops, index), y = narrowed(ops, end);
  return x && y ? ops.createOrFold<ExtSIOp>(index.getType(), ops.createOrFold<MinUIOp>(x, y))
                : ops.createOrFold<MinUIOp>(index, end);
}

}  // namespace lanewise::frontend

#include "frontend/attention/scalar_copy.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

namespace lanewise::frontend {

using namespace mlir;

ScalarCopy::ScalarCopy(Location location, Block& to, Rule rule)
    : ops_(location, location.getContext()), rule_(std::move(rule)) {
  ops_.setInsertionPointToEnd(&to);
}

Value ScalarCopy::of(Value value) {
  if (const auto known = copies_.find(value); known != copies_.end()) return known->second;
  std::optional<Value> copy = rule_ ? rule_(value) : std::nullopt;
  if (!copy) copy = isa<OpResult>(value) ? ofResult(cast<OpResult>(value)) : Value();
  return copies_[value] = *copy;
}

Value ScalarCopy::ofResult(OpResult result) {
  Operation* op = result.getOwner();
  SmallVector<Value> operands;
  for (const Value operand : op->getOperands()) {
    operands.push_back(isa<MemRefType>(operand.getType()) ? operand : of(operand));
    if (!operands.back()) return {};
  }
  Operation* copy = ops_.clone(*op);
  copy->setOperands(operands);

  SmallVector<Value> folded;
  if (succeeded(ops_.tryFold(copy, folded)) && !folded.empty() &&
      !matchPattern(folded[result.getResultNumber()], m_Op("ub.poison"))) {
    copy->erase();
    result = dyn_cast<OpResult>(folded[result.getResultNumber()]);
    if (!result) return folded[0];
    copy = result.getOwner();
  }
  for (Operation& earlier : *copy->getBlock()) {
    if (OperationEquivalence::isEquivalentTo(&earlier, copy, OperationEquivalence::exactValueMatch,
                                             nullptr, OperationEquivalence::IgnoreLocations))
      return earlier.getResult(result.getResultNumber());
  }
  return copy->getResult(result.getResultNumber());
}

Value beforeExtensions(Value value) {
  while (auto extension = value.getDefiningOp<arith::ExtFOp>()) value = extension.getIn();
  return value;
}

std::optional<double> constantOf(Value value) {
  APFloat number(0.0);
  if (matchPattern(value, m_ConstantFloat(&number))) return number.convertToDouble();
  Operation* op = value.getDefiningOp();
  if (!isa_and_present<arith::ExtFOp, arith::TruncFOp>(op)) return std::nullopt;
  const std::optional<double> before = constantOf(op->getOperand(0));
  if (!before) return std::nullopt;
  return FloatAttr::get(value.getType(), *before).getValueAsDouble();
}

}  // namespace lanewise::frontend

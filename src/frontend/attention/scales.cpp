#include "frontend/attention/scales.h"

#include "dialect/attention.h"
#include "frontend/attention/scalar_copy.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

/// A factor above 1 could make the source's score overflow, where the scaled exponent would not.
bool isSmallScale(double factor) { return factor >= 0x1p-30 && factor <= 1; }

/// Whether it is 0 or minus infinity, which no positive factor changes.
bool isMask(Value value) {
  value = beforeExtensions(value);
  if (auto select = value.getDefiningOp<arith::SelectOp>())
    return isMask(select.getTrueValue()) && isMask(select.getFalseValue());
  return constantOf(value) == 0 || constantOf(value) == -HUGE_VAL;
}

/// The operands of a product or a quotient that may be its main one.
ArrayRef<unsigned> mainSidesOf(Operation* op) {
  static constexpr std::array<unsigned, 2> kBoth = {0, 1};
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op) || !op->getResult(0).getType().isF32())
    return {};
  return ArrayRef(kBoth).take_front(isa<arith::MulFOp>(op) ? 2 : 1);
}

}  // namespace

bool hoistScales(lw::ContractionOp product, Region& operand) {
  OpOperand& yielded = operand.front().getTerminator()->getOpOperand(0);
  SmallVector<std::pair<Operation*, Value>> scalings;
  Value element = yielded.get();
  for (bool found = true; std::exchange(found, false);) {
    Operation* op = element.getDefiningOp();
    for (const unsigned side : mainSidesOf(op)) {
      if (found || lw::variesAlong(op->getOperand(1 - side), Axis::K)) continue;
      scalings.emplace_back(op, op->getOperand(1 - side));
      element = op->getOperand(side);
      found = true;
    }
  }
  element = beforeExtensions(element);
  if (scalings.empty() || element.getType().isF32()) return false;
  yielded.set(element);

  Block& epilogue = product.getEpilogue().front();
  const auto uses = llvm::to_vector(llvm::make_pointer_range(epilogue.getArgument(0).getUses()));
  Block factors;
  ScalarCopy copy(product.getLoc(), factors);
  Value sum = epilogue.getArgument(0);
  for (const auto& [op, factor] : llvm::reverse(scalings)) {
    const Value copied = copy.of(factor);
    Operation* scaling = copy.ops().clone(*op);
    scaling->setOperands({sum, copied});
    sum = scaling->getResult(0);
  }
  epilogue.getOperations().splice(epilogue.begin(), factors.getOperations());
  for (OpOperand* use : uses) use->set(sum);
  return true;
}

Scaled takeScale(ImplicitLocOpBuilder& ops, Value score) {
  Operation* op = score.getDefiningOp();
  for (const unsigned side : mainSidesOf(op)) {
    const double constant = constantOf(op->getOperand(1 - side)).value_or(-1);
    const double factor = isa<arith::DivFOp>(op) ? 1 / constant : constant;
    if (!isSmallScale(factor)) continue;
    const Scaled inner = takeScale(ops, op->getOperand(side));
    if (!isSmallScale(inner.factor * factor)) return {op->getOperand(side), factor};
    return {inner.rest, inner.factor * factor};
  }
  if (!isa_and_present<arith::AddFOp, arith::SelectOp>(op) || !score.getType().isF32())
    return {score};
  const unsigned first = op->getNumOperands() - 2;
  for (const unsigned side : {0, 1}) {
    if (!isMask(op->getOperand(first + 1 - side))) continue;
    const Scaled inner = takeScale(ops, op->getOperand(first + side));
    Operation* masked = ops.clone(*op);
    masked->setOperand(first + side, inner.rest);
    return {masked->getResult(0), inner.factor};
  }
  return {score};
}

}  // namespace lanewise::frontend

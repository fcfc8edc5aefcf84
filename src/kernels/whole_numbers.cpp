#include "kernels/whole_numbers.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

namespace lanewise {
namespace {

using namespace mlir;
using namespace mlir::arith;

/// How far back through the ops each question looks.
constexpr int kLookBack = 8;

constexpr WholeRange kAnything = {-INFINITY, INFINITY};

int widthOf(Value value) { return value.getType().getIntOrFloatBitWidth(); }

WholeRange rangeWithin(Value value, int lookBack);

WholeRange rangeOfResult(Operation* op, int lookBack) {
  const auto operand = [&](int i) { return rangeWithin(op->getOperand(i), lookBack); };
  const auto unsignedOperand = [&](int i) {
    const WholeRange range = operand(i);
    return range.least >= 0 ? range : WholeRange::ofUnsigned(widthOf(op->getOperand(i)));
  };
  if (isa<ExtSIOp, TruncIOp, SIToFPOp, ExtFOp>(op)) return operand(0);
  if (isa<ExtUIOp, UIToFPOp>(op)) return unsignedOperand(0);
  if (isa<AndIOp>(op)) return {0, std::min(unsignedOperand(0).most, unsignedOperand(1).most)};
  if (isa<ShRUIOp, ShRSIOp>(op)) {
    const WholeRange x = isa<ShRUIOp>(op) ? unsignedOperand(0) : operand(0);
    const double scale = std::exp2(-std::clamp(operand(1).least, 0.0, 64.0));
    return {std::min(std::floor(x.least * scale), 0.0), std::max(std::floor(x.most * scale), 0.0)};
  }
  if (isa<SelectOp>(op)) {
    const WholeRange x = operand(1), y = operand(2);
    return {std::min(x.least, y.least), std::max(x.most, y.most)};
  }
  if (!isa<AddIOp, AddFOp, SubIOp, SubFOp>(op)) return kAnything;
  const WholeRange x = operand(0), y = operand(1);
  if (isa<AddIOp, AddFOp>(op)) return {x.least + y.least, x.most + y.most};
  return {x.least - y.most, x.most - y.least};
}

WholeRange rangeWithin(Value value, int lookBack) {
  const bool isFloat = isa<FloatType>(value.getType());
  WholeRange range = kAnything;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant))) {
    range.least = range.most = constant.signedRoundToDouble();
  } else if (APFloat real(0.0); matchPattern(value, m_ConstantFloat(&real))) {
    if (real.isInteger()) range.least = range.most = real.convertToDouble();
  } else if (lookBack > 0 && value.getDefiningOp()) {
    range = rangeOfResult(value.getDefiningOp(), lookBack - 1);
  }
  const WholeRange exact = isFloat ? WholeRange{-256, 256} : WholeRange::ofSigned(widthOf(value));
  if (isFloat && widthOf(value) < 16) return kAnything;
  // Past 2^53 the bounds themselves are rounded.
  if (range.within(exact) && range.within(WholeRange::ofSigned(50))) return range;
  return isFloat ? kAnything : exact;
}

}  // namespace

WholeRange rangeOf(Value value) { return rangeWithin(value, kLookBack); }

}  // namespace lanewise

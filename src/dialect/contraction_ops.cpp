#include "dialect/dialect.h"
#include "dialect/rows.h"

#define GET_OP_CLASSES
#include "dialect/contraction_ops.cpp.inc"

namespace lanewise::lw {
namespace {

bool readsAlong(mlir::Region& region, Axis axis) {
  return llvm::any_of(region.getOps(), [&](mlir::Operation& op) {
    if (auto coordinate = dyn_cast<CoordinateOp>(op)) {
      return coordinate.getForm().getValue().uses(axis);
    }
    const auto access = op.getAttrOfType<AccessAttr>("access");
    return access && access.getValue().uses(axis);
  });
}

bool yieldsElements(mlir::Region& region, size_t count) {
  auto yield = dyn_cast<YieldOp>(region.front().back());
  return yield && yield.getNumOperands() == count && llvm::all_equal(yield.getOperandTypes()) &&
         elementTypeOf(yield.getOperand(0).getType());
}

bool yieldsWithFactor(mlir::Region& lhs) {
  auto yield = dyn_cast<YieldOp>(lhs.front().back());
  return yield && yield.getNumOperands() == 2 && elementTypeOf(yield.getOperand(0).getType()) &&
         yield.getOperand(1).getType().isF32() && llvm::hasSingleElement(lhs.getOps<FoldOp>());
}

}  // namespace

mlir::LogicalResult ContractionOp::verifyRegions() {
  const bool multiplies = !getLhs().empty();
  const size_t sums = getEpilogue().getNumArguments();
  if (getRhs().empty() == multiplies || (sums > 0) != multiplies) {
    return emitOpError("needs lhs, rhs and an epilogue argument, or none of them");
  }
  if (multiplies && !((yieldsElements(getLhs(), 1) || yieldsWithFactor(getLhs())) &&
                      yieldsElements(getRhs(), sums))) {
    return emitOpError("needs lhs to yield one element, and rhs one of the same type for each sum");
  }
  if (readsAlong(getLhs(), Axis::N) || readsAlong(getRhs(), Axis::M) ||
      readsAlong(getEpilogue(), Axis::K)) {
    return emitOpError("uses n in lhs, m in rhs, or k in the epilogue");
  }
  const auto folds = [](mlir::Region& region) { return !region.getOps<FoldOp>().empty(); };
  if (folds(getRhs()) || folds(getEpilogue()) ||
      (folds(getLhs()) && !getExtents().getValue().k.constant()))
    return emitOpError("may fold only in its lhs, and only along a static k");
  if (getEpilogue().getOps<WriteOp>().empty()) return emitOpError("writes nothing");
  return mlir::success();
}

mlir::LogicalResult LookupOp::verify() {
  if (getAccess().getValue().bounds.empty()) return mlir::success();
  return emitOpError("needs its bounds to be part of its condition");
}

void LwDialect::addContractionOps() {
  addOperations<
#define GET_OP_LIST
#include "dialect/contraction_ops.cpp.inc"
      >();
}

}  // namespace lanewise::lw

#include "dialect/rows.h"

#define GET_OP_CLASSES
#include "dialect/rows_ops.cpp.inc"

namespace lanewise::lw {

RowsOp rowsOf(mlir::func::FuncOp kernel) {
  auto found = kernel.getOps<RowsOp>();
  return found.empty() ? nullptr : *found.begin();
}

mlir::LogicalResult RowsOp::verifyRegions() {
  const PerAxis<Polynomial>& extents = getExtents().getValue();
  if (extents.batch != 1 || extents.n != 1) return emitOpError("needs extents of 1 along b and n");
  if (getBody().getOps<WriteOp>().empty()) return emitOpError("writes nothing");
  for (PreviousOp previous : getBody().getOps<PreviousOp>()) {
    const auto ends = [&](FinalOp end) { return end.getPrevious() == previous; };
    if (llvm::count_if(getBody().getOps<FinalOp>(), ends) != 1)
      return previous.emitOpError("needs exactly one lw.final");
  }
  return mlir::success();
}

mlir::LogicalResult FoldOp::verify() {
  if (combines(getCombiner(), getType())) return mlir::success();
  return emitOpError("needs a combiner of its type");
}

mlir::LogicalResult FoldSegmentOp::verify() {
  if (!combines(getCombiner(), getType())) return emitOpError("needs a combiner of its type");
  const Polynomial& depth = cast<RowsOp>((*this)->getParentOp()).getExtents().getValue().k;
  if (std::has_single_bit(getLength()) && depth.knownFactor() % getLength() == 0)
    return mlir::success();
  return emitOpError("needs a length that is a power of two and divides k's extent");
}

mlir::LogicalResult LocateOp::verify() {
  const llvm::StringRef name = mlir::arith::stringifyAtomicRMWKind(getCombiner());
  if (combines(getCombiner(), getTerm().getType()) &&
      (name.starts_with("max") || name.starts_with("min")))
    return mlir::success();
  return emitOpError("needs a maximum or a minimum of its type");
}

mlir::LogicalResult FinalOp::verify() {
  if (getPrevious().getDefiningOp<PreviousOp>()) return mlir::success();
  return emitOpError("must take its accumulator straight from an lw.previous");
}

void LwDialect::addRowsOps() {
  addOperations<
#define GET_OP_LIST
#include "dialect/rows_ops.cpp.inc"
      >();
}

}  // namespace lanewise::lw

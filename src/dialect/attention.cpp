#include "dialect/attention.h"

#include <llvm/ADT/SetVector.h>

#include "dialect/rows.h"

#define GET_OP_CLASSES
#include "dialect/attention_ops.cpp.inc"

namespace lanewise::lw {
namespace {

bool indexesAlong(mlir::Operation* op, Axis axis) {
  if (auto coordinate = dyn_cast<CoordinateOp>(op))
    return coordinate.getForm().getValue().uses(axis);
  const auto access = op->getAttrOfType<AccessAttr>("access");
  return access && access.getValue().uses(axis);
}

bool indexesAlong(mlir::Region& region, Axis axis) {
  return llvm::any_of(region.getOps(),
                      [&](mlir::Operation& op) { return indexesAlong(&op, axis); });
}

/// Whether the region takes so many f32, and yields so many values that `fits` accepts.
bool hasSignature(mlir::Region& region, size_t arguments, size_t results,
                  llvm::function_ref<bool(mlir::Type)> fits) {
  auto yield = dyn_cast<YieldOp>(region.front().back());
  return yield && yield.getNumOperands() == results &&
         llvm::all_of(yield.getOperandTypes(), fits) && region.getNumArguments() == arguments &&
         llvm::all_of(region.getArgumentTypes(), llvm::IsaPred<mlir::Float32Type>);
}

}  // namespace

AttentionOp attentionOf(mlir::func::FuncOp kernel) {
  auto found = kernel.getOps<AttentionOp>();
  return found.empty() ? nullptr : *found.begin();
}

bool variesAlong(mlir::Value value, Axis axis, mlir::ValueRange varying) {
  llvm::SetVector<mlir::Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    mlir::Operation* op = reached[next].getDefiningOp();
    if (op ? indexesAlong(op, axis) : llvm::is_contained(varying, reached[next])) return true;
    if (op && (axis != Axis::K || !isa<FoldOp, LocateOp, FinalOp>(op)))
      reached.insert_range(op->getOperands());
  }
  return false;
}

mlir::LogicalResult AttentionOp::verifyRegions() {
  const auto isFloat = [](mlir::Type type) { return isa<mlir::FloatType>(type); };
  for (mlir::Region* operand : {&getQuery(), &getKey(), &getValue()}) {
    if (!hasSignature(*operand, 0, 1, isFloat))
      return emitOpError("needs query, key and value to yield one float each");
  }
  if (!hasSignature(getBand(), 0, 2, [](mlir::Type type) { return type.isInteger(32); }))
    return emitOpError("needs its band to yield two i32");
  if (!hasSignature(getScore(), 1, 1, [](mlir::Type type) { return type.isF32(); }) ||
      !hasSignature(getEpilogue(), 4, 0, isFloat))
    return emitOpError("needs its score to take and yield an f32, and its epilogue to take four");
  if (indexesAlong(getQuery(), Axis::N) || indexesAlong(getKey(), Axis::M) ||
      indexesAlong(getValue(), Axis::M) || indexesAlong(getBand(), Axis::N) ||
      indexesAlong(getBand(), Axis::K) || indexesAlong(getScore(), Axis::N) ||
      indexesAlong(getEpilogue(), Axis::K))
    return emitOpError("uses an axis in a region that does not have it");
  if (!(getScale().convertToDouble() > 0)) return emitOpError("needs a scale above 0");
  if (getEpilogue().getOps<WriteOp>().empty()) return emitOpError("writes nothing");
  return mlir::success();
}

void LwDialect::addAttentionOps() {
  addOperations<
#define GET_OP_LIST
#include "dialect/attention_ops.cpp.inc"
      >();
}

}  // namespace lanewise::lw

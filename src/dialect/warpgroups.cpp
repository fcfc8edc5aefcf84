#include "dialect/warpgroups.h"

#include "dialect/kernel.h"

#define GET_OP_CLASSES
#include "dialect/warpgroup_ops.cpp.inc"

namespace lanewise::lw {
namespace {

using mlir::LogicalResult;
using mlir::success;
using mlir::Value;

LogicalResult verifyTarget(mlir::Operation* op) {
  const Result<Target> target = targetOf(op);
  if (!target || hasWarpgroups(*target->architecture)) return success();
  return op->emitOpError() << "is not something that " << target->architecture->name << " can do";
}

LogicalResult verifyRing(mlir::Operation* op, Value ring) {
  if (llvm::any_of(ring.getUsers(), llvm::IsaPred<LoaderOp>)) return success();
  return op->emitOpError("needs a ring of an lw.loader");
}

/// The sums must lie as the instruction leaves them, with no row or column relabelled: the four
/// waves of a warpgroup have 64 rows of the first operand, and each has all the rows of the second.
LogicalResult verifySums(LdsMmaOp op, const Instruction& instruction) {
  const LinearLayout& own = op.getType().getLayout().linear;
  const LinearLayout sums = op.getSwapped() ? transpose(own, Dim::M, Dim::N) : own;
  const LinearLayout group =
      instruction.result().layout * LinearLayout({.waves = {bases::m(0), bases::m(1)}});
  if (divide(sums, group) && llvm::all_of(sums[Dim::Wave], [](Point basis) {
        return basis == Point(Dim::M, basis[Dim::M]);
      }))
    return success();
  return op.emitOpError("needs its sums laid out as whole warpgroups hold them");
}

}  // namespace

std::optional<SwizzledTile> swizzledTileOf(Value lds) {
  if (!lds.getDefiningOp<LdsBufferOp>()) return std::nullopt;
  return SwizzledTile::recognise(layoutOf(lds), rowsOf(layoutOf(lds)),
                                 tileOf(lds).getElementBits() / 8);
}

std::optional<MappedTensor> mappedTensorOf(Value buffer, AccessAttr access, Axis rows,
                                           ExtentsAttr limits) {
  const std::optional<ElementType> type =
      elementTypeOf(cast<mlir::MemRefType>(buffer.getType()).getElementType());
  if (!type || !limits || limits.getValue()[rows] == 0 || limits.getValue().k == 0)
    return std::nullopt;
  return lanewise::mappedTensorOf({access.getValue(), *type, shiftOf(buffer)}, rows,
                                  limits.getValue());
}

bool addsApart(LdsMmaOp op, const Architecture& architecture) {
  return op.getLhsScale() || op.getRhsScale() || instructionsOf(architecture)[op.getRow()].sumBits;
}

LogicalResult LdsMmaOp::verify() {
  const Result<Target> target = targetOf(*this);
  if (!target) return emitOpError("needs a target");
  const std::span<const Instruction> table = instructionsOf(*target->architecture);
  if (getRow() >= table.size() || table[getRow()].mnemonic != getMnemonic() ||
      !table[getRow()].readsLds())
    return emitOpError() << "names '" << getMnemonic() << "', which is not a wgmma in row "
                         << getRow() << " of " << target->architecture->name;
  const Instruction& instruction = table[getRow()];
  for (const auto& [rows, tile, slot, first] :
       {std::tuple<Axis, Value, Value, int64_t>(Axis::M, getLhs(), getLhsSlot(), getLhsK()),
        {Axis::N, getRhs(), getRhsSlot(), getRhsK()}}) {
    const TileLayout& layout = layoutOf(tile);
    const bool mayBeHeld = (rows == Axis::M) != getSwapped();
    const LinearLayout held =
        getSwapped() ? transpose(layout.linear, Dim::M, Dim::N) : layout.linear;
    if (slot ? !swizzledTileOf(tile) : !mayBeHeld || !divide(held, instruction.lhs().layout))
      return emitOpError("needs its operands in layouts that the instruction knows");
    if (layout.extent(rows) != getType().getLayout().extent(rows) || getDepth() == 0 ||
        first % instruction.k() != 0 || getDepth() % instruction.k() != 0 ||
        first + getDepth() > layout.extent(Axis::K))
      return emitOpError("needs all the rows of each operand, and whole instructions along k");
  }
  return verifySums(*this, instruction);
}

LogicalResult AwaitProductsOp::verify() {
  if (!llvm::equal(getSums().getTypes(), getResults().getTypes()) ||
      (getPending() > 0 && !getSums().empty()))
    return emitOpError("passes sums on as they are, and only if it waits for all products");
  return verifyTarget(*this);
}

LogicalResult TensorCopyOp::verify() {
  const std::optional<SwizzledTile> tile = swizzledTileOf(getLds());
  const std::optional<MappedTensor> view =
      mappedTensorOf(getBuffer(), getAccess(), rowsOf(layoutOf(getLds())), getLimits());
  if (getOrigin().size() != kAxes.size()) return emitOpError("needs an origin of b, m, n and k");
  if (!tile || !view || tile->inner != view->inner ||
      getBuffer().getType().getElementType() != tileOf(getLds()).getElementType())
    return emitOpError("needs a tensor of aligned lines, and a slot that holds them as they come");
  return verifyTarget(*this);
}

LogicalResult LoaderOp::verify() {
  const auto isRing = [](Value ring) {
    return ring.getDefiningOp<LdsBufferOp>() && tileOf(ring).getLdsBytes() == 16;
  };
  if (!isa<mlir::func::FuncOp>((*this)->getParentOp()) || !llvm::all_of(getRings(), isRing))
    return emitOpError("must be directly in a kernel, and have rings of 16 bytes per slot");
  return verifyTarget(*this);
}

LogicalResult TakeSlotOp::verify() {
  if (getBytes().has_value() != static_cast<bool>((*this)->getParentOfType<LoaderOp>()))
    return emitOpError("has bytes in a loader, and only there");
  return verifyRing(*this, getRing());
}

LogicalResult FreeSlotOp::verify() { return verifyRing(*this, getRing()); }

}  // namespace lanewise::lw

#include "kernels/gemm/quantised/folder.h"

#include "dialect/directives.h"

namespace lanewise::gemm {

using namespace mlir;

void Folder::set(Value value, const APInt& bits) {
  known_[value] = IntegerAttr::get(value.getType(), bits);
}

Attribute Folder::of(Value value) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const auto result = dyn_cast<OpResult>(value);
  const Attribute folded = result ? fold(result) : Attribute();
  return known_[value] = folded;
}

std::optional<double> Folder::numberOf(Value value) {
  const Attribute folded = of(value);
  if (const auto real = dyn_cast_or_null<FloatAttr>(folded)) return real.getValueAsDouble();
  if (const auto whole = dyn_cast_or_null<IntegerAttr>(folded))
    return whole.getValue().signedRoundToDouble();
  return std::nullopt;
}

Attribute Folder::fold(OpResult result) {
  Operation* op = result.getOwner();
  if (auto coordinate = dyn_cast<lw::CoordinateOp>(op); coordinate && point_)
    return IntegerAttr::get(result.getType(), coordinate.getForm().getValue().at(*point_, {}));
  if (auto read = dyn_cast<lw::ReadOp>(op)) {
    const auto values = op->getAttrOfType<DenseElementsAttr>(lw::kValues);
    if (!values || !point_) return nullptr;
    const int64_t offset = read.getAccess().getValue().offset.at(*point_, {});
    return offset >= 0 && offset < values.size() ? values.getValues<Attribute>()[offset] : nullptr;
  }
  const auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value each) { return of(each); });
  if (llvm::is_contained(operands, nullptr)) return nullptr;
  // Folds may change an op, or look at those behind it. So a copy stands alone, on arguments.
  Block alone;
  Operation* copy = op->clone();
  alone.push_back(copy);
  for (OpOperand& use : copy->getOpOperands())
    use.set(alone.addArgument(use.get().getType(), op->getLoc()));
  SmallVector<OpFoldResult> folded;
  if (failed(copy->fold(operands, folded)) || folded.empty()) return nullptr;
  const OpFoldResult own = folded[result.getResultNumber()];
  if (isa<Attribute>(own)) return cast<Attribute>(own);
  const auto argument = dyn_cast<BlockArgument>(cast<Value>(own));
  return argument ? operands[argument.getArgNumber()] : nullptr;
}

}  // namespace lanewise::gemm

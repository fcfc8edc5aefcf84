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
  // Some folds only simplify the op where it stands, which is not wanted of the program's own.
  const OwningOpRef<Operation*> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  while (folded.empty()) {
    const auto operands =
        llvm::map_to_vector(copy.get()->getOperands(), [&](Value each) { return of(each); });
    if (llvm::is_contained(operands, nullptr) || failed(copy.get()->fold(operands, folded)))
      return nullptr;
  }
  const OpFoldResult own = folded[result.getResultNumber()];
  return isa<Value>(own) ? of(cast<Value>(own)) : cast<Attribute>(own);
}

}  // namespace lanewise::gemm

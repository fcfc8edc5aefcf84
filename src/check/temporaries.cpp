#include "check/temporaries.h"

#include <mlir/Dialect/Arith/Utils/Utils.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Tensor/Utils/Utils.h>

#include "check/bounds.h"
#include "check/execute.h"
#include "check/names.h"

namespace lanewise::check {
namespace {

using namespace mlir;

/// A result may be a temporary too, perhaps reshaped. Computed from the actual values it would only
/// be compared with itself, so the return gets reshapes of its own, which `uncut` lists.
Value copyReshapes(Builder& b, Value value, DenseSet<Operation*>& uncut) {
  Operation* op = value.getDefiningOp();
  if (!isa_and_present<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                       tensor::ReshapeOp>(op)) {
    return value;
  }
  Value source = copyReshapes(b, op->getOperand(0), uncut);
  Operation* copy = b.clone(*op);
  copy->setOperand(0, source);
  uncut.insert(copy);
  return copy->getResult(0);
}

/// Between launches, a float of 4 or 6 bits is kept as its bits, in a byte of its own.
Type storedTypeOf(Value tensor) {
  const Type type = getElementTypeOrSelf(tensor);
  const bool isCode = isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 8;
  return isCode ? IntegerType::get(type.getContext(), 8) : type;
}

Value asStored(Builder& b, Value tensor) {
  const Type stored = storedTypeOf(tensor), type = getElementTypeOrSelf(tensor);
  if (stored == type) return tensor;
  const auto shaped = cast<RankedTensorType>(tensor.getType());
  Value empty = tensor::EmptyOp::create(b, RankedTensorType::get(shaped.getShape(), stored),
                                        tensor::createDynamicDimValues(b, b.getLoc(), tensor));
  const auto element = [&](OpBuilder& /*b itself*/, Location, ValueRange in) {
    Value bits = arith::BitcastOp::create(b, b.getIntegerType(type.getIntOrFloatBitWidth()), in[0]);
    linalg::YieldOp::create(b, ValueRange{arith::ExtUIOp::create(b, stored, bits)});
  };
  return linalg::MapOp::create(b, tensor, empty, element)->getResult(0);
}

Value fromStored(Builder& b, Value element, Type type) {
  if (element.getType() == type) return element;
  Value bits = arith::TruncIOp::create(b, b.getIntegerType(type.getIntOrFloatBitWidth()), element);
  return arith::BitcastOp::create(b, type, bits);
}

/// The start of `flat`, in the shape of `like`. If `flat` is too short, its last element repeats.
Value reshapeLike(Builder& b, Value flat, Value like) {
  const SmallVector<Value> extents =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), tensor::getMixedSizes(b, b.getLoc(), like));
  Value last = arith::SubIOp::create(b, tensor::DimOp::create(b, flat, 0),
                                     arith::ConstantIndexOp::create(b, 1));
  const auto element = [&](OpBuilder& /*b itself*/, Location, ValueRange indices) {
    Value position = arith::ConstantIndexOp::create(b, 0);
    for (const auto [extent, index] : llvm::zip(extents, indices)) {
      position = arith::AddIOp::create(b, arith::MulIOp::create(b, position, extent), index);
    }
    position = arith::MinSIOp::create(b, position, last);
    tensor::YieldOp::create(
        b, fromStored(b, tensor::ExtractOp::create(b, flat, position), getElementTypeOrSelf(like)));
  };
  return tensor::GenerateOp::create(b, like.getType(),
                                    tensor::createDynamicDimValues(b, b.getLoc(), like), element);
}

}  // namespace

std::vector<const Temporary*> cutAtTemporaries(func::FuncOp function,
                                               std::span<const Temporary> temporaries) {
  if (temporaries.empty()) return {};
  Block& block = function.front();
  // The ops that a rewrite makes share a name, and the last of them gives the value.
  llvm::StringMap<OpResult> values;
  for (Operation& op : block) {
    for (const OpResult result : op.getResults()) values[nameOf(result)] = result;
  }
  Operation* end = block.getTerminator();
  Builder b(UnknownLoc::get(function.getContext()), end);
  DenseSet<Operation*> uncut = {end};
  for (OpOperand& result : end->getOpOperands()) result.set(copyReshapes(b, result.get(), uncut));

  std::vector<const Temporary*> used;
  for (const Temporary& temporary : temporaries) {
    OpResult value = values.lookup(temporary.value);
    if (!value || !isa<RankedTensorType>(value.getType())) continue;
    const Result<ElementType> type = elementTypeOf(storedTypeOf(value));
    if (!type || std::ssize(temporary.data) < bytesOf(*type)) continue;
    values.erase(temporary.value);

    const auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
    Value flat = block.addArgument(RankedTensorType::get(ShapedType::kDynamic, storedTypeOf(value)),
                                   b.getLoc());
    b.setInsertionPointAfter(value.getOwner());
    Value actual = reshapeLike(b, flat, value);
    for (OpOperand* use : uses) {
      if (!uncut.contains(use->getOwner())) use->set(actual);
    }
    end->insertOperands(end->getNumOperands(), asStored(b, value));
    used.push_back(&temporary);
  }
  return used;
}

}  // namespace lanewise::check

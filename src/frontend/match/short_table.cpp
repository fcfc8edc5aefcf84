#include "frontend/match/short_table.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/DialectResourceBlobManager.h>
#include <mlir/IR/Matchers.h>

#include "dialect/dialect.h"

namespace lanewise::frontend {

using namespace mlir;
using namespace mlir::arith;

DenseElementsAttr asShortTable(Value value) {
  constexpr int64_t kMostElements = 32;
  ElementsAttr constant;
  if (!matchPattern(value, m_Constant(&constant)) || constant.size() > kMostElements ||
      !constant.getElementType().isSignlessIntOrFloat())
    return nullptr;
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  if (!resource) return dyn_cast<DenseElementsAttr>(constant);
  if (8 * std::ssize(resource.getData()) !=
      constant.size() * constant.getElementType().getIntOrFloatBitWidth())
    return nullptr;
  return DenseElementsAttr::getFromRawBuffer(constant.getShapedType(), resource.getData());
}

Value chooseFromTable(ImplicitLocOpBuilder& builder, DenseElementsAttr table, Value index) {
  const Value zero = ConstantOp::create(builder, builder.getZeroAttr(table.getElementType()));
  SmallVector<Value> left;
  for (const Attribute element : table.getValues<Attribute>())
    left.push_back(ConstantOp::create(builder, cast<TypedAttr>(element)));
  Value low = TruncIOp::create(builder, builder.getI32Type(), index);
  // Each round halves the candidates, by the next bit of the index.
  for (; left.size() > 1;
       low = ShRUIOp::create(builder, low, ConstantIntOp::create(builder, 1, 32))) {
    const Value isOdd = TruncIOp::create(builder, builder.getI1Type(), low);
    left.resize(llvm::alignTo(left.size(), 2), zero);
    for (size_t even = 0; even < left.size(); even += 2)
      left[even / 2] = SelectOp::create(builder, isOdd, left[even + 1], left[even]);
    left.resize(left.size() / 2);
  }
  const Value isOutside = CmpIOp::create(builder, CmpIPredicate::uge, index,
                                         ConstantIntOp::create(builder, table.size(), 64));
  lw::BadIndexOp::create(builder, isOutside);
  return SelectOp::create(builder, isOutside, zero, left[0]);
}

}  // namespace lanewise::frontend

#pragma once

#include "dialect/tiles.h"
#include "index/mapped_tensor.h"
#include "target/warpgroup.h"

// The ops for Hopper's asynchronous units. Only passes make them: a builder just names a `wgmma` in
// an `lw.mma`, and gives a conversion the path `tensor`.
#define GET_OP_CLASSES
#include "dialect/warpgroup_ops.h.inc"

namespace lanewise::lw {

/// The axis that an operand's tile has besides k.
inline Axis rowsOf(const TileLayout& operand) {
  return operand.extent(Axis::M) > 1 ? Axis::M : Axis::N;
}

/// Nothing unless the buffer in LDS has a layout that `wgmma` and tensor copies know.
std::optional<SwizzledTile> swizzledTileOf(mlir::Value lds);

/// How a tile with these `rows` is read from `buffer`, if a tensor copy can do that.
std::optional<MappedTensor> mappedTensorOf(mlir::Value buffer, AccessAttr access, Axis rows,
                                           ExtentsAttr limits);

/// Whether the product adds up apart, and so has ended when the op has.
bool addsApart(LdsMmaOp op, const Architecture& architecture);

/// Whether an `lw.lds_mma` reads the buffer.
inline bool isReadByProducts(mlir::Value lds) {
  return llvm::any_of(lds.getUsers(), llvm::IsaPred<LdsMmaOp>);
}

}  // namespace lanewise::lw

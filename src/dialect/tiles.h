#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "dialect/dialect.h"
#include "layout/tile_layout.h"

namespace lanewise {
llvm::hash_code hash_value(const TileLayout& layout);

/// The layout that `lw.broadcast` repeats along `axis` to give this one.
TileLayout without(TileLayout layout, Axis axis);
}  // namespace lanewise

#define GET_TYPEDEF_CLASSES
#include "dialect/tile_types.h.inc"
#define GET_OP_CLASSES
#include "dialect/tile_ops.h.inc"

namespace lanewise::lw {

inline TileType tileOf(mlir::Value value) { return mlir::cast<TileType>(value.getType()); }
inline const TileLayout& layoutOf(mlir::Value value) { return tileOf(value).getLayout(); }

}  // namespace lanewise::lw

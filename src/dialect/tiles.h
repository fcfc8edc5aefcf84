#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "dialect/dialect.h"
#include "index/access_pattern.h"
#include "layout/tile_layout.h"

namespace lanewise {
llvm::hash_code hash_value(const TileLayout& layout);

/// The layout that `lw.broadcast` repeats along `axis` to give this one.
TileLayout without(TileLayout layout, Axis axis);
/// That of the shifts of a load in this layout, if they change `along` these of m and n.
TileLayout layoutOfShifts(TileLayout loaded, const PerAxis<bool>& along);
}  // namespace lanewise

#define GET_TYPEDEF_CLASSES
#include "dialect/tile_types.h.inc"
#define GET_OP_CLASSES
#include "dialect/tile_ops.h.inc"

namespace lanewise::lw {

inline TileType tileOf(mlir::Value value) { return mlir::cast<TileType>(value.getType()); }
inline const TileLayout& layoutOf(mlir::Value value) { return tileOf(value).getLayout(); }

/// Nothing unless `buffer` comes from an `lw.shift`.
std::optional<Shift> shiftOf(mlir::Value buffer);

}  // namespace lanewise::lw

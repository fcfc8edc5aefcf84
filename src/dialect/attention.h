#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "dialect/dialect.h"

#define GET_OP_CLASSES
#include "dialect/attention_ops.h.inc"

namespace lanewise::lw {

/// Null if the kernel is of another family, or has been tiled.
AttentionOp attentionOf(mlir::func::FuncOp kernel);

/// Whether a value of a scalar program can change along `axis`, through a read or a coordinate.
/// Its block's arguments count as changing if they are among `varying`.
bool variesAlong(mlir::Value value, Axis axis, mlir::ValueRange varying = {});

}  // namespace lanewise::lw

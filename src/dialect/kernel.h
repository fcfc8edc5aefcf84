#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "dialect/dialect.h"
#include "hardware/chip.h"

// A kernel is a function whose arguments are buffers and then sizes, in a module with a target.
namespace lanewise::lw {

/// Null once it has been tiled.
ContractionOp contractionOf(mlir::func::FuncOp kernel);

/// `lw.target`, on the module around `op`.
Result<Target> targetOf(mlir::Operation* op);
void setTarget(mlir::ModuleOp module, const Target& target);

/// Adds a buffer after the kernel's others, and returns it.
mlir::Value addBuffer(mlir::func::FuncOp kernel, mlir::Type element);
/// Makes the kernel see one of its buffers as elements of another type.
void setElementType(mlir::BlockArgument buffer, mlir::Type element);
unsigned bufferCount(mlir::func::FuncOp kernel);

/// Rewrites the indices and extents of the scalar programs under `root`: each term's axis, and each
/// size.
void rewriteIndices(mlir::Operation* root, llvm::function_ref<Axis(Axis)> axis,
                    llvm::function_ref<Polynomial(const Polynomial&)> size);

/// Makes each point of `axis` in a scalar program stand for `unit` points, which it treats alike.
void countInUnits(mlir::Region& program, Axis axis, int64_t unit);

/// Erases the ops that nothing uses and that do nothing.
void eraseDeadOps(mlir::func::FuncOp kernel);

}  // namespace lanewise::lw

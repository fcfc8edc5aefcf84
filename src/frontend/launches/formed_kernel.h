#pragma once

#include <llvm/ADT/SetVector.h>

#include "kernels/kernel_call.h"

namespace lanewise::frontend {

/// A kernel whose scratch is not yet shared: each intermediate tensor has a number of its own.
struct FormedKernel : KernelCall {
  /// The source's ops that it is made for, and those whose results it stores.
  llvm::SmallSetVector<mlir::Operation*, 4> ops;

  [[nodiscard]] lw::ContractionOp contraction() const { return lw::contractionOf(function); }
  /// What a read or a write of this kernel touches.
  [[nodiscard]] const KernelArgument& bufferOf(mlir::Value argument) const {
    return buffers[mlir::cast<mlir::BlockArgument>(argument).getArgNumber()];
  }
};

/// Whether the caller reads a buffer, or any kernel but the two that are being joined.
using IsNeeded = llvm::function_ref<bool(const KernelArgument&)>;

/// Whatever the check's hints say of them.
inline bool isSameBuffer(const KernelArgument& one, const KernelArgument& other) {
  return one.kind == other.kind && one.index == other.index;
}

}  // namespace lanewise::frontend

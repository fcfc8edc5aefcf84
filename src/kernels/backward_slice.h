#pragma once

#include <mlir/Analysis/SliceAnalysis.h>

namespace lanewise {

/// The ops of a scalar program that compute `value`, its own included, each after its operands.
inline llvm::SetVector<mlir::Operation*> opsBehind(mlir::Value value) {
  llvm::SetVector<mlir::Operation*> slice;
  mlir::BackwardSliceOptions options;
  options.inclusive = options.omitBlockArguments = true;
  (void)mlir::getBackwardSlice(value, &slice, options);
  return slice;
}

}  // namespace lanewise

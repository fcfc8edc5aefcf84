#pragma once

#include <mlir/Analysis/SliceAnalysis.h>

#include "dialect/dialect.h"

namespace lanewise {

/// The ops of a scalar program that compute `value`, its own included, each after its operands.
/// Without `places`, it stops at reads, and leaves out the views that say where they are.
inline llvm::SetVector<mlir::Operation*> opsBehind(mlir::Value value, bool places = true) {
  llvm::SetVector<mlir::Operation*> slice;
  mlir::BackwardSliceOptions options;
  options.inclusive = options.omitBlockArguments = true;
  if (!places) options.filter = [](mlir::Operation* op) { return !mlir::isa<lw::ViewOp>(op); };
  (void)mlir::getBackwardSlice(value, &slice, options);
  return slice;
}

}  // namespace lanewise

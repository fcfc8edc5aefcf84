#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "frontend/frontend.h"

namespace lanewise::frontend {

/// What became of a function's convolutions.
struct Arrangement {
  /// For each, the ways that it could go other than `Way::InPlace`.
  std::vector<std::vector<Way>> offered;
  /// The number of the convolution that an op is, or makes a copy for.
  llvm::DenseMap<mlir::Operation*, size_t> numbers;
  /// The transposed tensors, which must go through memory.
  llvm::DenseSet<mlir::Value> copies;
  llvm::DenseSet<mlir::Operation*> folded;
  bool changesAny = false;
};

/// Sends each convolution the way that `ways` has at its number, if that is offered.
///
/// An operand is copied as a transposition, and a transposition back that the convolution fuses.
/// Both come before any padding. Whatever computes the operand is fused into the copy, or the copy
/// into the kernel that computes it, and a constant is transposed here and now.
Arrangement arrangeConvolutions(mlir::func::FuncOp function, std::span<const Way> ways);

}  // namespace lanewise::frontend

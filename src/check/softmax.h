#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "check/bounds.h"
#include "support/element_type.h"

namespace lanewise::check {

/// What a fused attention may do otherwise than its source, beyond the one rounding of its weights
/// that its launch declares. docs/attention.md has the reasons.
///
/// A softmax is known by its maximum: the licence covers what is computed from one, up to the next
/// product.
class SoftmaxLicence {
 public:
  /// Allows nothing.
  SoftmaxLicence() = default;
  /// The kernel rounds its weights to `weights`.
  SoftmaxLicence(mlir::func::FuncOp function, ElementType weights);

  /// As `boundOp`. But where the source subtracts the maximum or exponentiates in 16 bits, and the
  /// kernel in f32, the bounds are rounded outwards, and so hold the unrounded value too.
  Bounds bound(Builder& b, mlir::Operation* op, llvm::ArrayRef<Bounds> operands) const;

  /// Widens the bounds of a term's two factors, if one is a weight. A tiny weight may have lost to
  /// f16's underflow, and a value that is not finite may go unread if its weight is zero.
  void widen(Builder& b, llvm::ArrayRef<mlir::Value> factors,
             llvm::MutableArrayRef<Bounds> bounds) const;

 private:
  llvm::DenseSet<mlir::Value> afterMaximum_, beforeTotal_;
  double underflow_ = 0;
};

}  // namespace lanewise::check

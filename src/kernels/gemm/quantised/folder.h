#pragma once

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/Value.h>

#include "support/axis.h"

namespace lanewise::gemm {

/// Runs part of a scalar program at compile time, by MLIR's own folding. That is how a spelling is
/// recognised by what it computes: a table, shifts or `powf` may all make the same 16 or 256
/// values.
class Folder {
 public:
  /// Coordinates, and reads of short constants, are taken at `point`. With none, they are unknown.
  explicit Folder(std::optional<PerAxis<int64_t>> point = {}) : point_(point) {}

  /// `value` is an integer.
  void set(mlir::Value value, const llvm::APInt& bits);
  /// Null if it depends on something unknown, or does not fold.
  mlir::Attribute of(mlir::Value value);
  /// An integer is taken as signed.
  std::optional<double> numberOf(mlir::Value value);

 private:
  mlir::Attribute fold(mlir::OpResult result);

  std::optional<PerAxis<int64_t>> point_;
  llvm::DenseMap<mlir::Value, mlir::Attribute> known_;
};

}  // namespace lanewise::gemm

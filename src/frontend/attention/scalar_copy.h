#pragma once

#include <mlir/IR/ImplicitLocOpBuilder.h>

#include <functional>
#include <optional>

#include "dialect/dialect.h"

namespace lanewise::frontend {

/// Copies values of one scalar program to the end of another, each with the ops that it needs.
/// Constants fold on the way, and what the target already computes is not computed again. So to ask
/// what a score is where a test fails, define the test as false and copy the score.
class ScalarCopy {
 public:
  /// May give a value another meaning than its op's. A null value says that it cannot be copied.
  using Rule = std::function<std::optional<mlir::Value>(mlir::Value)>;

  ScalarCopy(mlir::Location location, mlir::Block& to, Rule rule = nullptr);

  void define(mlir::Value from, mlir::Value to) { copies_[from] = to; }
  /// Null if it needs an argument that is not defined, or a value that the rule refuses.
  mlir::Value of(mlir::Value value);
  mlir::ImplicitLocOpBuilder& ops() { return ops_; }

 private:
  mlir::Value ofResult(mlir::OpResult result);

  mlir::ImplicitLocOpBuilder ops_;
  Rule rule_;
  llvm::DenseMap<mlir::Value, mlir::Value> copies_;
};

/// The same number, in the type that it had before it was extended.
mlir::Value beforeExtensions(mlir::Value value);
/// The value of a float constant, which may have been extended or rounded.
std::optional<double> constantOf(mlir::Value value);

}  // namespace lanewise::frontend

#pragma once

#include <mlir/IR/ImplicitLocOpBuilder.h>

// An index that is known only at run time is checked against its extent, as unsigned, perhaps for
// each key of each step. These build no more of that than is needed: nothing for `key % 16` and an
// extent of 16, and an op of 32 bits for an index that was widened from them.
namespace lanewise::frontend {

mlir::Value isBelow(mlir::ImplicitLocOpBuilder& ops, mlir::Value index, mlir::Value end);
/// The lesser of the two.
mlir::Value atMost(mlir::ImplicitLocOpBuilder& ops, mlir::Value index, mlir::Value end);

}  // namespace lanewise::frontend

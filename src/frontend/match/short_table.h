#pragma once

#include <mlir/IR/Builders.h>

namespace lanewise::frontend {

/// The elements of a constant that has at most 32, such as a list of shifts or the values of a
/// 4-bit code. Null for any other value.
mlir::DenseElementsAttr asShortTable(mlir::Value value);

/// Element `index` of a table of one dimension, by a tree of choices and with no access of memory.
/// An index out of range gives zero, and is reported to the sanitizer.
mlir::Value chooseFromTable(mlir::ImplicitLocOpBuilder& builder, mlir::DenseElementsAttr table,
                            mlir::Value index);

}  // namespace lanewise::frontend

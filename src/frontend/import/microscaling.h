#pragma once

#include <mlir/IR/Builders.h>

#include "support/error.h"

/// The types of the microscaling formats: codes of 4 or 6 bits, and scales that are an exponent
/// alone (f8E8M0FNU). A program converts and moves them, and computes in wider types. In a kernel,
///
///     %y = arith.scaling_extf %code, %scale : f4E2M1FN, f8E8M0FNU to bf16
///
/// is `truncf(extf(%code) * extf(%scale))`, with the product in f32, where it is exact.
namespace lanewise::frontend {

/// A float of 4 or 6 bits.
bool isSubByteFloat(mlir::Type type);
bool isExponentOnly(mlir::Type type);

/// Refuses arithmetic in those types, and the conversions whose meaning is not settled.
Status checkMicroscaling(mlir::Operation* op);

/// Builds a scaled conversion, or one that is inexact although it widens, from plainer ops on the
/// scalars `operands`. Null for any other op.
mlir::Value expandMicroscaling(mlir::ImplicitLocOpBuilder& builder, mlir::Operation* op,
                               mlir::ValueRange operands);

}  // namespace lanewise::frontend

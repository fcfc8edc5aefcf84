#pragma once

#include <mlir/IR/Operation.h>

namespace lanewise {

/// About how many vector instructions an op of a scalar program takes.
double lengthOf(mlir::Operation* op);

}  // namespace lanewise

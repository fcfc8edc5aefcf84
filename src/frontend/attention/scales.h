#pragma once

#include "dialect/dialect.h"

namespace lanewise::frontend {

/// Where an operand is a narrow float times f32 factors that do not change along k, moves those to
/// the epilogue, so that the product can take a narrow instruction. PyTorch scales both the queries
/// and the keys in this way, and an 8-bit cache has such scales. Returns whether it moved any.
bool hoistScales(lw::ContractionOp product, mlir::Region& operand);

/// A value that is `rest` times a constant.
struct Scaled {
  mlir::Value rest;
  double factor = 1;
};

/// Takes positive constant factors off a score, also from under a mask of minus infinity. A maximum
/// passes through them, so they can become part of the exponential's own factor. New ops go where
/// `ops` points.
Scaled takeScale(mlir::ImplicitLocOpBuilder& ops, mlir::Value score);

}  // namespace lanewise::frontend

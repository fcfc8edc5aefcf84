#pragma once

#include "dialect/dialect.h"

// A causal mask, a window and a padded length all compare a key's number with something of the
// query's, and make the score minus infinity on one side. However that is written, it leaves each
// query one band of keys, and a kernel need not visit the others:
//
//   select(k <= m + 128, x, -inf)             keys 0 up to m + 129
//   x + select(m - k < 64, 0, -inf)           keys from m - 63
namespace lanewise::frontend {

/// One test of a score's program that keeps the keys on one side.
struct Edge {
  mlir::arith::CmpIOp test;
  bool keepsIf = true;  ///< The test's value inside the band.
};

/// `score` is over b, m, and k for the key.
std::vector<Edge> edgesOf(mlir::Value score);

/// Writes the program of the band's first key and its end, as `lw.attention` has it.
void writeBand(std::span<const Edge> edges, const Polynomial& keys, mlir::Location location,
               mlir::Block& to);

}  // namespace lanewise::frontend

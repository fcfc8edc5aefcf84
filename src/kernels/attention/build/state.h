#pragma once

#include "kernels/attention/build/work.h"

namespace lanewise::attention {

/// What is known of some queries after some of their keys, as `lw.attention` describes it. Two
/// states of one query merge by moving both to the greater shift and adding, so the same step
/// serves the loop over keys, waves that share them, and workgroups that do.
struct State {
  mlir::Value sums, total, shift, top;

  static State from(mlir::ValueRange tiles) { return {tiles[0], tiles[1], tiles[2], tiles[3]}; }
  [[nodiscard]] Tiles tiles() const { return {sums, total, shift, top}; }
};

/// The state before any key. `rows` is the layout of the shift, and `totals` that of the other two.
State emptyState(const Site& site, const TileLayout& sums, const TileLayout& rows,
                 const TileLayout& totals);

mlir::Value greater(const Site& site, mlir::Value one, mlir::Value other);
/// What a score's distance from the shift is multiplied by, to be a power of two's exponent.
double exponentPerScore(const Site& site);
/// The hardware's own 2^x.
Number powerOfTwo(const Number& exponent);
/// What weights with the shift `from` are multiplied by, to have the shift `to`, which is no less.
mlir::Value correction(const Site& site, mlir::Value from, mlir::Value to);

/// From a state whose k tells apart the waves that share the keys, to one with no k.
State mergeWaves(const Site& site, const State& parts);
/// Takes the final state of the queries from an origin on.
using Finish = llvm::function_ref<void(const Origin&, const State&)>;
/// Stores a slice's state. Only the last of a tile's slices goes on: it merges them all in order, a
/// few queries at a time. It adds three buffers: for the sums, for the rest, and for the counters.
void mergeSlices(const Site& site, const Work& work, const State& own, Finish finish);

}  // namespace lanewise::attention

#pragma once

#include <mlir/IR/AffineMap.h>
#include <mlir/IR/Value.h>

#include <vector>

#include "frontend/shapes/space.h"

namespace lanewise::frontend {

/// How a computed tensor lies in memory, roughly. It steers the choice of axes.
struct Footprint {
  /// For each dimension: zero if the value is certainly constant along it, and otherwise the stride
  /// in the largest buffer that the value is computed from.
  std::vector<double> strides;
  double elements = 0;  ///< Of that buffer.
  mlir::Value buffer;   ///< The value that it holds.

  static Footprint rowMajor(const Extents& extents, mlir::Value buffer = {});
  /// Nothing is known but that it may vary along every dimension.
  static Footprint unknown(size_t rank);

  [[nodiscard]] bool variesAlong(size_t dimension) const { return strides[dimension] != 0; }
  /// Over the loops that `map` takes to this tensor's dimensions.
  [[nodiscard]] Footprint through(mlir::AffineMap map) const;
  [[nodiscard]] Footprint reshaped(const Extents& from, const Extents& to) const;
  /// With the same dimensions to vary along, but no two elements known to be near.
  [[nodiscard]] Footprint scattered() const;
  /// Of a value computed from both.
  [[nodiscard]] Footprint with(const Footprint& other) const;
};

/// Gives each loop its axis, in the order that makes the three tensors' contiguous runs longest.
/// The footprints are over the loops.
PerAxis<std::vector<int>> chooseAxes(const Extents& loops, const Footprint& lhs,
                                     const Footprint& rhs, const Footprint& result);

/// Axes for an elementwise kernel. Dimensions are merged into longer rows if `merge` is set; the
/// last two otherwise have an axis each, where any division of them is an index form.
PerAxis<std::vector<int>> chooseElementwiseAxes(const Extents& extents, bool merge);

}  // namespace lanewise::frontend

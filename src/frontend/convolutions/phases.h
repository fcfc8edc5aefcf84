#pragma once

#include "frontend/shapes/shapes.h"

namespace lanewise::frontend {

/// Some outputs of a transposed convolution, with just the taps that meet no inserted zero.
///
/// Such a convolution's image has zeros between its elements. With a stride of 2 it is
/// x0 0 x1 0 x2, and three taps give:
///
///   y[2q]     = x[q] * w0 + x[q + 1] * w2
///   y[2q + 1] = x[q + 1] * w1
///
/// Each line is a plain convolution of x, and each gets a kernel. Outputs that have equally many
/// taps read the same elements of x, so they share a kernel as if they were further channels. With
/// no matrix instructions a term can be left out, so there the two lines share a kernel as well.
struct Phase {
  Space space;
  /// The value of each of the op's own loops, at the points of `space`.
  TensorIndex loops;
  /// Where one fails, the point is an output that does not exist.
  std::vector<Bound> bounds;
  /// Where one fails, it is a tap that does not exist. A product has none.
  std::vector<Bound> taps;
};

/// Between them they hold each point of the op's `space` once, but for those that multiply an
/// inserted zero. None if the op has no such points, or if their places are not static.
std::vector<Phase> phasesOf(mlir::linalg::LinalgOp op, const Space& space, bool isProduct,
                            const Shapes& shapes);

}  // namespace lanewise::frontend

#pragma once

#include "frontend/convolutions/phases.h"
#include "frontend/match/accumulation.h"
#include "frontend/shapes/footprint.h"
#include "frontend/shapes/shapes.h"

namespace lanewise::frontend {

/// The factors of each side of a product. A plain sum has none on the right.
struct Product {
  llvm::SmallVector<mlir::Value> lhs, rhs;
  bool subtracts;
};

/// The reductions that one kernel does: a single product, or a few along the same rows. In the
/// second case m numbers the rows, and k the points of a row.
struct Group {
  mlir::linalg::LinalgOp op;  ///< The first.
  Space space;
  std::optional<Product> product;
  Footprint footprint;  ///< Of the first op's inputs, over its loops.
  int room = 0;         ///< For further reductions.
  /// If there are any, each takes a kernel of its own, and none is built over `space`.
  std::vector<Phase> phases;
};

/// One reduction of a group of rows.
struct Reduction {
  TensorIndex loops;  ///< At each point of the group.
  std::vector<Accumulation> accumulations;
};

/// Of some of the values that an op's body can see, over its loops.
using FootprintOf = llvm::function_ref<Footprint(llvm::ArrayRef<mlir::Value>)>;

/// Nothing unless the op is a sum of products. A plain sum counts as one, with a side of ones.
Result<std::optional<Group>> asProduct(mlir::linalg::LinalgOp op, const Shapes& shapes,
                                       FootprintOf footprintOf);

/// Whether matrix instructions would reuse anything. They do not in a plain sum, a dot product of
/// two rows, or a depthwise convolution.
bool hasMatrix(const Group& product);

/// `kept` are the loops that index the op's first result, in that order.
Result<Group> asRows(mlir::linalg::LinalgOp op, const Extents& loops, llvm::ArrayRef<int> kept);

}  // namespace lanewise::frontend

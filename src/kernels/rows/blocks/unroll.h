#pragma once

#include <memory>

#include "dialect/rows.h"
#include "kernels/rows/blocks/block.h"

namespace lanewise::rows {

/// The scalar program of an `lw.rows`, written out for each row of a block and each k. What two of
/// them compute alike is computed once. It has no reads or coordinates: their values are arguments.
struct Unrolled {
  /// One vector of a buffer, with the argument that stands for each of its elements.
  struct Load {
    mlir::Value buffer;
    Access access;
    llvm::SmallVector<mlir::Value> elements;
  };
  /// The argument that stands for an index, as it is at a block's first row and first k.
  struct Coordinate {
    IndexForm form;
    mlir::Value value;
  };
  /// The folds' totals so far, which need only the first so many loads.
  struct Milestone {
    size_t loads;
    llvm::SmallVector<mlir::Value> totals;
  };

  std::unique_ptr<mlir::Block> program = std::make_unique<mlir::Block>();
  std::vector<Load> loads;  ///< In the order that the program needs them.
  std::vector<Coordinate> coordinates;
  std::vector<Milestone> milestones;
  /// For each write in turn, its value at each row.
  llvm::SmallVector<mlir::Value> results;
};

/// With `strict`, a product is rounded before it is added.
Unrolled unroll(lw::RowsOp op, const Block& block, int vectorBytes, bool strict);

}  // namespace lanewise::rows

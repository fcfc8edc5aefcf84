#pragma once

#include "dialect/rows.h"
#include "frontend/attention/online_form.h"

namespace lanewise::frontend {

/// A product, the kernels of rows that work on its results, and a product of theirs. All are in one
/// function, and pass their values through its buffers.
struct Chain {
  lw::ContractionOp first;
  std::vector<lw::RowsOp> rows;
  lw::ContractionOp second;
};

/// Joins their programs, so that each read of what an earlier one wrote becomes the value itself.
/// A write stays only if its buffer `isNeeded` elsewhere. Nothing unless every such read is of the
/// current query and key.
///
/// The queries must be on the left. On the way it renumbers the b and m of the first product as the
/// second has them.
std::optional<Stitched> stitch(const Chain& chain, llvm::function_ref<bool(mlir::Value)> isNeeded);

/// Exchanges the lhs and the rhs where need be, so that the first product's n and the second's k
/// run along the keys, and the weights are the second's lhs.
void putQueriesLeft(const Chain& chain);

}  // namespace lanewise::frontend

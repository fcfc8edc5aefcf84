#pragma once

#include <optional>

#include "dialect/attention.h"

// Each kernel numbers the queries in its own way: a product by its b and m, and a softmax by one m.
// To share a launch, all their indices are rewritten in the b and m of the second product.
namespace lanewise::frontend {

/// What each old axis is, in terms of new axes whose b and m have the given extents.
struct Renumbering {
  Polynomial batch, queries;
  PerAxis<IndexForm> axes = {IndexForm::quotient(Axis::Batch), IndexForm::quotient(Axis::M),
                             IndexForm::quotient(Axis::N), IndexForm::quotient(Axis::K)};

  /// Nothing if a quotient would be no index form.
  [[nodiscard]] std::optional<IndexForm> operator()(const IndexForm& form) const;
  /// Rewrites every index under `root`. If it returns false, it has changed none.
  [[nodiscard]] bool apply(mlir::Operation* root) const;
  [[nodiscard]] bool apply(mlir::Region& region) const;
};

/// The row of an element at `row * length + along`. Nothing if the offset is not of that form.
std::optional<IndexForm> rowOf(const IndexForm& offset, Axis along, const Polynomial& length);

/// Sets the old b and m so that `oldRow`, over `oldExtents`, becomes `newRow`. False unless it
/// finds such forms, which it does where the rows differ in the order of their loops.
[[nodiscard]] bool matchRows(const IndexForm& oldRow, const PerAxis<Polynomial>& oldExtents,
                             const IndexForm& newRow, Renumbering& renumbering);

/// Where neighbouring batches have the same keys and values, as grouped heads do, makes their
/// queries rows of one batch. A workgroup then reads those keys once for them all.
void packGroupedHeads(lw::AttentionOp op);

}  // namespace lanewise::frontend

#pragma once

#include "dialect/dialect.h"
#include "index/access_pattern.h"

// A product's operand may take its rows, or a whole matrix, from where a table says:
//
//   lhs = x[token[b, m], k]         rhs = weights[expert[b], n, k]
//
// Neither place changes along k. So it is worked out once, before the K loop, and becomes an
// `lw.view` that the loop reads as it would any buffer.
namespace lanewise {

/// Turns the lookups in a product's operands into views. False if one cannot be.
bool lookUpThroughViews(lw::ContractionOp product);

/// Whether an operand has a view.
bool hasViews(lw::ContractionOp product);

/// The kernel's argument that a buffer is, or is a view of.
mlir::BlockArgument argumentBehind(mlir::Value buffer);

Shift shiftOf(lw::ViewOp view);

/// What a read moves. Rows or batches that come through a view are taken to lie one after another,
/// which is as good a guess at their traffic as any.
Transfer transferOf(lw::ReadOp read);

}  // namespace lanewise

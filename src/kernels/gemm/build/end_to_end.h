#pragma once

#include "dialect/build/tile_builder.h"

// Products of one lhs whose columns lie end to end, such as Q, K and V. Their right-hand sides are
// the same program on different buffers, and no tile spans two of them. So a workgroup picks its
// product's buffers once, and then runs the K loop of a plain product.
namespace lanewise::gemm {

/// Leaves the contraction with one rhs, which is that of the product whose columns `origin` lies
/// in, and with one sum. `origin` then counts columns from the start of that product.
///
/// Gives the condition under which each product is that one. For a contraction that is not end to
/// end, nothing changes, and there is one condition, which always holds.
Tiles pickProduct(TileBuilder& tiles, lw::ContractionOp contraction, Origin& origin);

}  // namespace lanewise::gemm

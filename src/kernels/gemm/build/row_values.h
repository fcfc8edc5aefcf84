#pragma once

#include "dialect/build/tile_builder.h"
#include "kernels/gemm/scheduling/plan.h"

// A product of very few rows may have a norm in its lhs: `lw.fold`s along k, and values that follow
// from them, such as a row's factor. Each workgroup works those out for itself before its K loop,
// which takes less time than another launch would.
namespace lanewise::gemm {

/// Computes the values of the lhs that need a fold and are the same all along a row, and makes them
/// the arguments of that region. Gives a tile for each, in the layout in which the lhs is `loaded`.
Tiles computeRowValues(TileBuilder& tiles, lw::ContractionOp contraction, const Facts& facts,
                       const Schedule& schedule, const Origin& origin, const TileLayout& loaded);

}  // namespace lanewise::gemm

#pragma once

#include "dialect/build/tile_builder.h"
#include "dialect/rows.h"

// Work on the segments of a row, such as the blocks of 32 that share a scale. A tile's k is taken
// apart into a segment's number and a place in it, which moves nothing. One of the two stays k, and
// the other is called n, an axis that rows do not use.
namespace lanewise::rows {

/// How many adjacent points share the element that a write stores. It is 1 for most.
int segmentOf(lw::WriteOp write);

/// The op's results for a tile of its terms, which must hold whole segments.
mlir::Value foldSegments(TileBuilder& tiles, lw::FoldSegmentOp op, mlir::Value terms);

/// Stores the first point of each segment of that length.
void storeSegments(TileBuilder& tiles, mlir::Value points, BufferTile to, int length);

/// What a fold of segments gives, and what follows from that and from values of the whole row.
llvm::DenseSet<mlir::Value> valuesOfSegments(mlir::Block& body);

}  // namespace lanewise::rows

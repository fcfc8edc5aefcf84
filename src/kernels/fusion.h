#pragma once

#include "dialect/build/tile_builder.h"

namespace lanewise {

/// Where and how to run a scalar region, such as a prologue, on a whole tile.
struct FusionSite {
  TileLayout layout;
  Origin origin;
  PerAxis<Polynomial> limits;
  Tiles arguments;           ///< A tile for each of the region's arguments.
  std::optional<int> stage;  ///< In a loop along k: the stage of the loads.
  /// Whether those that do not depend on k go before the loop. A copy into LDS is made in each
  /// step.
  bool hoistsLoads = true;
  /// If set, the yielded value is extended to it. A `ui4` asks for the codes of an E2M1.
  mlir::Type widened;
  bool isUnsigned = false;
  /// The points of k that each of the tile's stands for, as one of a tile of scales does for a
  /// group. The origin and the limits count in those.
  int64_t kUnit = 1;
};

/// The values of a scalar program, as tiles at one site. Reads become loads, coordinates become
/// iotas, and the arithmetic that a request needs becomes one `lw.map`.
class FusedTiles {
 public:
  /// The values that are computed somewhere else.
  struct Outside {
    std::function<bool(mlir::Value)> has;
    std::function<mlir::Value(mlir::Value)> tileOf;
  };

  FusedTiles(TileBuilder& tiles, FusionSite site, Outside outside = {});

  void define(mlir::Value scalar, mlir::Value tile) { known_[scalar] = tile; }
  Tiles of(mlir::ValueRange scalars);
  mlir::Value of(mlir::Value scalar) { return of(mlir::ValueRange(scalar))[0]; }
  /// The same, extended as the site asks.
  Tiles widened(mlir::ValueRange scalars);
  /// Reports at the points within the limits.
  void alert(lw::BadIndexOp op);

  [[nodiscard]] const FusionSite& site() const { return site_; }

 private:
  [[nodiscard]] bool isInput(mlir::Value scalar) const;
  mlir::Value input(mlir::Value scalar);
  Tiles compute(mlir::ValueRange scalars, bool widens);
  void computeGroupValues(mlir::Block& block, mlir::Value wanted);
  mlir::Value decode(lw::CodeValueOp op, mlir::Type type);
  mlir::Value widenedByWords(mlir::Value scalar);
  mlir::Value bufferOf(lw::ReadOp read);
  mlir::Value load(lw::ReadOp read);
  mlir::Value gather(lw::LookupOp lookup);
  mlir::Value withinLimits(mlir::Value conditions);

  TileBuilder& tiles_;
  FusionSite site_;
  Outside outside_;
  llvm::DenseMap<mlir::Value, mlir::Value> known_;
};

/// Runs a whole region. Returns a tile for each value that it writes or yields.
Tiles fuse(TileBuilder& tiles, mlir::Region& region, const FusionSite& site);

}  // namespace lanewise

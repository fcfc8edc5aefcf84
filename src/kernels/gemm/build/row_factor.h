#pragma once

#include "dialect/build/tile_builder.h"
#include "dialect/rows.h"
#include "kernels/gemm/scheduling/plan.h"

// An lhs may yield a factor for each row, which follows from a sum along that row, as an RMS norm's
// does. Each K step adds its own terms to that sum. Afterwards the sum travels with the product's
// sums as if it were one more part, so waves and workgroups that split k add it up with them.
namespace lanewise::gemm {

class RowFactor {
 public:
  /// Takes the factor out of what the lhs yields. Nothing if it has none.
  static std::optional<RowFactor> take(TileBuilder& tiles, lw::ContractionOp contraction,
                                       const Facts& facts, const Schedule& schedule);

  /// What the K loop starts from.
  [[nodiscard]] mlir::Value start() const;
  /// Adds the terms of the K step at `origin`, whose loads are of that `stage`.
  [[nodiscard]] mlir::Value step(mlir::Value carried, const Origin& origin, int stage) const;
  /// What the K loop ended with, in each column of a tile of sums.
  [[nodiscard]] mlir::Value asPart(mlir::Value carried, const TileLayout& sums) const;
  /// Multiplies the other parts by the factor that follows from the last.
  [[nodiscard]] Tiles applyTo(const Tiles& parts, const Origin& origin) const;

 private:
  RowFactor(TileBuilder& tiles, mlir::Value factor, TileLayout layout, PerAxis<Polynomial> limits)
      : tiles_(tiles), factor_(factor), layout_(std::move(layout)), limits_(std::move(limits)) {}

  [[nodiscard]] lw::FoldOp fold() const;

  TileBuilder& tiles_;
  mlir::Value factor_;
  TileLayout layout_;  ///< Of one K step's terms.
  PerAxis<Polynomial> limits_;
};

}  // namespace lanewise::gemm

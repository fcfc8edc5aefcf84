#pragma once

#include "bundle/packed_layout.h"
#include "kernels/gemm/scheduling/problem.h"
#include "layout/tile_layout.h"

// Weights that are stored packed, so that no kernel has to pack them.
namespace lanewise::gemm {

/// A buffer of static size that holds each element of an operand once, in some order of digits.
class DenseOperand {
 public:
  /// Nothing if `read` skips, repeats or pads elements. It may share each among a few k, as 4-bit
  /// weights do.
  static std::optional<DenseOperand> of(const Transfer& read, const PerAxis<Polynomial>& extents,
                                        Axis rows);

  /// The points along k in 128 bits.
  [[nodiscard]] int run() const { return 128 / bitsOf(read_.type) * sharing_; }
  [[nodiscard]] Access packedAccess(const TileLayout& tile) const;
  /// For an argument of this logical shape, whose elements are the ones that are read.
  [[nodiscard]] PackedLayout packedLayout(const TileLayout& tile, std::vector<int64_t> shape) const;
  /// For an argument whose elements may each hold several codes.
  [[nodiscard]] PackedLayout layoutOfCodes(const TileLayout& tile, std::vector<int64_t> shape,
                                           ElementType type) const;
  [[nodiscard]] std::string pack(const TileLayout& tile, std::string_view bytes) const;

 private:
  /// (axis / divisor) % count lies `stride` elements apart.
  struct Digit {
    int64_t stride, count, divisor;
    Axis axis;
  };

  [[nodiscard]] PerAxis<int64_t> tileCounts(const TileLayout& tile) const;

  [[nodiscard]] Expr offsetAt(const PerAxis<Expr>& point, const TileLayout& tile) const;

  Transfer read_;
  Axis rows_ = Axis::N;
  PerAxis<int64_t> extents_ = {1, 1, 1, 1};  ///< Of the axes that it uses.
  int sharing_ = 1;
  std::vector<Digit> digits_;
};

/// Whole tiles one after another: by batch, then rows, then k or, for a result, n.
Access packedAccess(const TileLayout& tile, Axis rows, const PerAxis<Polynomial>& tileCounts);

}  // namespace lanewise::gemm

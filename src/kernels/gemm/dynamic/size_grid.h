#pragma once

#include <limits>

#include "kernels/gemm/scheduling/problem.h"

namespace lanewise::gemm {

/// From `least` to `most`, both included.
struct Interval {
  static constexpr int64_t kNoEnd = std::numeric_limits<int64_t>::max();
  int64_t least = 0, most = kNoEnd;

  bool operator==(const Interval&) const = default;
};

/// Some of a problem's sizes: those at which each axis's extent lies in its interval.
using SizeBox = PerAxis<Interval>;

bool contains(const SizeBox& outer, const SizeBox& inner);
/// Such as "m <= 16, 129 <= m <= 256". Empty if they are all sizes.
std::string boxesText(std::span<const SizeBox> boxes);

/// Cuts the sizes that a dynamic problem may have into cells, each small enough for one estimate to
/// stand for it. With one dynamic axis m, the cells end at 8, 16, 32, 48, ... 256, 288, 320, ...
/// With more they are wider, so that there are never more than a few hundred.
///
/// Tuning results are stored under the ends of cells, so these must not move.
class SizeGrid {
 public:
  /// The dynamic axes that always have one extent, as both sides of a square have.
  struct Dimension {
    std::vector<Axis> axes;
    std::vector<int64_t> ends;   ///< Of each cell.
    std::vector<double> shares;  ///< Of each cell in the whole range, on a logarithmic scale.
    int64_t most = 0;            ///< Of the range, which may stop short of the last cell's end.
  };

  /// An axis whose range has no end is planned for up to a size that few calls pass.
  SizeGrid(const Problem& problem, const SizeBox& range);

  [[nodiscard]] std::span<const Dimension> dimensions() const { return dimensions_; }
  /// Cells are numbered row-major over the dimensions.
  [[nodiscard]] size_t cells() const;
  [[nodiscard]] double shareOf(size_t cell) const;
  /// The cell's largest extents, as `Problem::expected` holds them.
  [[nodiscard]] PerAxis<int64_t> endOf(size_t cell) const;
  /// The same, but within the range.
  [[nodiscard]] PerAxis<int64_t> sampleOf(size_t cell) const;
  /// Up to `count` cells that are spread evenly over the range.
  [[nodiscard]] std::vector<size_t> spread(int count) const;

 private:
  [[nodiscard]] size_t placeOf(size_t cell, size_t dimension) const;

  PerAxis<int64_t> fixed_;
  int parts_;
  std::vector<Dimension> dimensions_;
};

}  // namespace lanewise::gemm

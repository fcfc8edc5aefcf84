#pragma once

#include "layout/linear_layout.h"

namespace lanewise {

/// A linear layout times integer repeat counts, so that a tile need not be a power of two: 224 rows
/// are 7 repeats of a 32-row layout. Each repeat takes further registers, or further LDS.
///
/// Repeat counts are odd, with all factors of two in the linear part. Any two layouts of one tile
/// then have the same repeats, and a conversion treats each repeat alike.
struct TileLayout {
  LinearLayout linear;
  PerAxis<int> repeats = {1, 1, 1, 1};

  /// The inverse of `text`.
  static Result<TileLayout> parse(std::string_view text);

  [[nodiscard]] int extent(Axis axis) const { return linear.extent(dimOf(axis)) * repeats[axis]; }
  [[nodiscard]] int repeatCount() const { return repeats.m * repeats.n * repeats.k; }
  /// Elements per lane. Those of one repeat are adjacent.
  [[nodiscard]] int registers() const { return linear.size(Dim::Register) * repeatCount(); }

  /// The element that lane 0 of wave 0 holds in a register.
  [[nodiscard]] PerAxis<int> elementAt(int reg) const;
  /// The repeat that an element lies in, and its place within that repeat.
  [[nodiscard]] std::pair<int, Point> split(const PerAxis<int>& element) const;
  /// The register in which lane 0 of wave 0 holds an element, as it must.
  [[nodiscard]] int registerOf(const PerAxis<int>& element) const;

  /// One of the equal parts of `size` along `axis`, as small as whole registers allow when `size`
  /// is smaller still. Every part has this layout.
  [[nodiscard]] TileLayout part(Axis axis, int size) const;

  /// What is left once k has been combined within each register set, wave or workgroup, as `upTo`
  /// is Register, Lane or Wave. Lanes and waves that were combined hold the same elements, and the
  /// other bits of k are numbered from 0 again.
  [[nodiscard]] TileLayout reduced(Dim upTo) const;

  /// Lets further registers, lanes or waves hold `count` times as much along `axis`, after all that
  /// the layout has there. For lanes and waves, the count is a power of two. For registers it may
  /// have an odd factor, if nothing more is dealt along that axis.
  void deal(Dim in, Axis axis, int64_t count);

  /// The linear layout's text, then, such as, ` x 7m x 3k`.
  [[nodiscard]] std::string text() const;
  bool operator==(const TileLayout&) const = default;
};

}  // namespace lanewise

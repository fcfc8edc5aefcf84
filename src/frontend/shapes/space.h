#pragma once

#include <optional>
#include <vector>

#include "index/index_form.h"

namespace lanewise::frontend {

/// A tensor's extents, each a single term.
using Extents = std::vector<Polynomial>;
/// For each dimension of a tensor, where a point of a contraction lies along it.
using TensorIndex = std::vector<IndexForm>;

Polynomial productOf(std::span<const Polynomial> extents);
/// The row-major offset.
IndexForm linearise(std::span<const IndexForm> index, std::span<const Polynomial> extents);
/// A number to compare extents by, in which every dynamic size is large.
double estimate(const Polynomial& extent);

/// Dimensions of two shapes that hold the same elements: {6} and {2, 3}.
struct ReshapeGroup {
  size_t from, fromCount, to, toCount;
};
/// The smallest such groups, in order.
std::vector<ReshapeGroup> reshapeGroups(const Extents& from, const Extents& to);

/// The points of one kernel. What it proves of an index form holds at every one of them.
class Space {
 public:
  /// Flattens each axis's loops, given outermost first.
  Space(const Extents& loops, const PerAxis<std::vector<int>>& axes);

  [[nodiscard]] const PerAxis<Polynomial>& extents() const { return extents_; }
  [[nodiscard]] const Extents& loopExtents() const { return loopExtents_; }
  [[nodiscard]] const PerAxis<std::vector<int>>& axes() const { return axes_; }
  /// The value of each loop.
  [[nodiscard]] const TensorIndex& loops() const { return loops_; }

  /// The same b, m and n, with one k.
  [[nodiscard]] Space withoutK() const;

  [[nodiscard]] bool isNonNegative(const IndexForm& form) const;
  [[nodiscard]] bool always(const Bound& bound) const;
  [[nodiscard]] bool never(const Bound& bound) const;
  [[nodiscard]] bool fitsSigned(const IndexForm& form, int bits) const;

  /// Nothing where the quotient is not an index form, as for (m + k) / 2.
  [[nodiscard]] std::optional<IndexForm> floorDiv(const IndexForm& form,
                                                  const Polynomial& divisor) const;
  /// The index of the same element in another shape.
  [[nodiscard]] std::optional<TensorIndex> reshape(const TensorIndex& index, const Extents& from,
                                                   const Extents& to) const;
  /// The same index where the loops have other values, which may be forms over another space.
  /// Nothing if it divides an axis anywhere but between two loops.
  [[nodiscard]] std::optional<TensorIndex> atLoops(const TensorIndex& index,
                                                   const TensorIndex& loops) const;

 private:
  /// A digit of an axis in a mixed radix: weight * (axis / divisor mod count).
  struct Digit {
    Axis axis;
    Polynomial divisor, count, weight;
    bool isTop;  ///< It needs no modulus, and `count` is only a bound.
  };

  [[nodiscard]] IndexForm quotient(Axis axis, const Polynomial& divisor) const;
  [[nodiscard]] IndexForm valueOf(const Digit& digit) const;
  [[nodiscard]] std::optional<std::vector<Digit>> digitsOf(const IndexForm& form) const;

  PerAxis<Polynomial> extents_;
  PerAxis<std::vector<int>> axes_;
  Extents loopExtents_;
  TensorIndex loops_;
};

}  // namespace lanewise::frontend

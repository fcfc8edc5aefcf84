#pragma once

#include <map>
#include <string>
#include <vector>

#include "index/polynomial.h"
#include "support/axis.h"

namespace lanewise {

/// An index as a function of the four axes: constant + sum of coefficient * (axis floordiv
/// divisor).
///
/// That is enough for any loop that was flattened into an axis, since
///   (x floordiv a) mod b = x floordiv a - b * (x floordiv (a * b)).
/// Adjacent dimensions merge by themselves. With m = 14 * y + x and rows of 14 elements,
///   14 * y + x = 14 * (m floordiv 14) + (m - 14 * (m floordiv 14)) = m.
/// With rows of 16 it is m + 2 * (m floordiv 14), which shows runs of 14.
class IndexForm {
 public:
  struct Quotient {
    Axis axis;
    Polynomial divisor;
    auto operator<=>(const Quotient&) const = default;
  };

  IndexForm(Polynomial constant = 0) : constant_(std::move(constant)) {}
  /// axis floordiv divisor
  static IndexForm quotient(Axis axis, const Polynomial& divisor = 1);
  /// (axis floordiv divisor) mod count
  static IndexForm digit(Axis axis, const Polynomial& divisor, const Polynomial& count);

  [[nodiscard]] const Polynomial& constant() const { return constant_; }
  /// The coefficient of each quotient; none is zero.
  [[nodiscard]] const std::map<Quotient, Polynomial>& terms() const { return terms_; }
  /// Just the terms in `axis`.
  [[nodiscard]] IndexForm along(Axis axis) const;
  [[nodiscard]] bool uses(Axis axis) const { return !along(axis).terms_.empty(); }
  /// The largest number that divides all the divisors of `axis`, or 0 if it is not used. The form
  /// is the same throughout each aligned group of so many points.
  [[nodiscard]] int64_t grain(Axis axis) const;
  /// The same index where a point of `axis` stands for `unit` points, which divides the grain:
  /// `k floordiv 128` is `k floordiv 4` in units of 32.
  [[nodiscard]] IndexForm inUnitsOf(Axis axis, int64_t unit) const;
  /// The inverse of that.
  [[nodiscard]] IndexForm fromUnitsOf(Axis axis, int64_t unit) const;
  [[nodiscard]] int64_t at(const PerAxis<int64_t>& point, std::span<const int64_t> symbols) const;
  /// An affine expression in MLIR's syntax, such as `m * 128 + k floordiv 32`.
  [[nodiscard]] std::string text() const;

  friend IndexForm operator+(IndexForm left, const IndexForm& right);
  friend IndexForm operator*(const IndexForm& form, const Polynomial& factor);
  friend IndexForm operator-(const IndexForm& left, const IndexForm& right) {
    return left + right * -1;
  }
  bool operator==(const IndexForm&) const = default;

 private:
  Polynomial constant_;
  std::map<Quotient, Polynomial> terms_;
};

/// Holds where 0 <= index < extent.
struct Bound {
  IndexForm index;
  Polynomial extent;
  bool operator==(const Bound&) const = default;
};

/// Which element of a flat buffer belongs to each point of a contraction.
struct Access {
  IndexForm offset;     ///< In elements.
  Polynomial elements;  ///< Of the whole buffer.
  /// Where one fails, as in a convolution's border, nothing is read and the value's bits are zero.
  /// Where all hold, `offset` lies in the buffer.
  std::vector<Bound> bounds;

  /// Whether the value read can change along `axis`: the offset or a bound depends on it.
  [[nodiscard]] bool uses(Axis axis) const;
  /// As for an index form, over the offset and the bounds.
  [[nodiscard]] int64_t grain(Axis axis) const;
  [[nodiscard]] Access inUnitsOf(Axis axis, int64_t unit) const;
  /// Such as `m * 64 + k + -64 of 4096 where m + -1 below 64`.
  [[nodiscard]] std::string text() const;
  bool operator==(const Access&) const = default;
};

}  // namespace lanewise

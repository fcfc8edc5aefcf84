#pragma once

#include <optional>
#include <vector>

#include "index/index_form.h"

namespace lanewise::rows {

/// An `lw.rows` with the loops that were flattened into m taken apart again, so that a lane can
/// take a block of neighbouring rows.
///
/// A depthwise convolution of 8 channels over 10 pixels, with 3 taps, reads its image at
/// `m + k * 8` and its weights at `m - m floordiv 8 * 8 + k * 8`. The divisors 1 and 8 show two
/// loops, innermost first: 8 channels and 10 pixels. Over those, the image has the weights {1, 8}
/// and the taps {0, 8, 16}. So the next pixel needs two of the same three elements.
struct Nest {
  /// At one row and one k: the sum of each loop's value times its weight, plus `taps[k]`.
  struct Index {
    std::vector<int64_t> weights, taps;
  };
  /// Holds where 0 <= index < extent.
  struct Limit {
    Index index;
    int64_t extent = 0;
  };
  /// One read or write.
  struct Reference {
    Index offset;
    std::vector<Limit> limits;
    Polynomial elements;  ///< Of the whole buffer.
    int bytes = 0;        ///< Of one element.
    /// Vector instructions that need nothing but one element, such as its extension.
    double perElement = 0;
  };

  /// The loops' extents, innermost first. A dynamic one is as expected.
  std::vector<int64_t> counts;
  /// The last of them, which alone may be dynamic.
  Polynomial outermost;
  int taps = 1;  ///< The extent of k.
  /// In the order of the ops.
  std::vector<Reference> reads, writes;
  /// The other vector instructions, for each tap of a row and for each row.
  double perTap = 0, perRow = 0;

  /// The loops that `forms` show. Nothing unless k is short and static, and each form is a
  /// weighted sum of the loops with static weights.
  static std::optional<Nest> of(const PerAxis<Polynomial>& extents,
                                std::span<const IndexForm> forms);

  /// Each must be given one of those forms, or an access that is made of them.
  [[nodiscard]] Index indexOf(const IndexForm& form) const;
  [[nodiscard]] Reference referenceOf(const Access& access, int bytes) const;
  [[nodiscard]] int64_t expectedRows() const;
};

/// A dynamic outermost loop is mostly a batch, and is scheduled as this one.
inline constexpr int64_t kExpectedBatch = 32;
/// The longest k that is written out tap by tap: a window of 11 by 11, or 3 by 3 by 8 channels.
inline constexpr int kMostTaps = 128;

}  // namespace lanewise::rows

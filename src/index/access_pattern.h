#pragma once

#include <optional>

#include "index/index_form.h"
#include "layout/tile_layout.h"
#include "support/element_type.h"

namespace lanewise {

/// A further offset that is known only when the kernel runs, as that of an expert's weights is.
struct Shift {
  PerAxis<bool> along;   ///< Whether it changes along m and n. It never does along k.
  int64_t multiple = 0;  ///< Of the elements.
  int64_t places = 0;    ///< How many such multiples the buffer has, or 0 if that is dynamic.
};

/// A kernel's reads or writes of one buffer.
struct Transfer {
  Access access;
  ElementType type = ElementType::F32;
  std::optional<Shift> shift;
};

/// How an access behaves within any aligned stretch of one axis. Both counts are powers of two.
///
/// Along k, f16 elements at `m * 64 + k` have a repeat of 1 and a length of 8, which is 16 bytes.
/// Group scales at `k floordiv 32` have a repeat of 32.
struct Run {
  int64_t repeat = 1;  ///< Consecutive points that share an element.
  int length = 1;      ///< Elements that are then adjacent in memory, as far as one access reaches.

  [[nodiscard]] int64_t span() const { return repeat * length; }
  /// Whether the axis can end in the middle of a vector.
  [[nodiscard]] bool straddles(const Polynomial& extent) const {
    return length > 1 && extent.knownFactor() % span() != 0;
  }
};

struct VectorRules {
  int maxBytes = 16;
  bool unaligned = true;
};

constexpr int kNibblesPerWord = 8;

/// Which nibble of a word each of eight adjacent k's is. Weights that are unpacked two at a time
/// have 0, 4, 1, 5, 2, 6, 3, 7, which puts each pair in the two halves of the word.
using NibbleOrder = std::array<int, kNibblesPerWord>;

/// Nothing unless 4-bit elements at `offset` lie so, in some order other than 0 to 7.
std::optional<NibbleOrder> nibbleOrderOf(const IndexForm& offset);
/// The offset that they would have in the order 0 to 7.
IndexForm withNibblesInOrder(const IndexForm& offset, const NibbleOrder& order);

/// A run of 4-bit elements starts with a byte. Along k, whole words of them may be in any order.
///
/// A vector may straddle the end of an axis, and so take in the start of the next row, if that can
/// leave the buffer only in the last K step. That holds while each of `straddleMargins` is at least
/// the vector's length. Static margins are checked here; the caller answers for dynamic ones.
Run runAlong(const Transfer& transfer, Axis axis, const Polynomial& extent, VectorRules rules);
std::vector<Polynomial> straddleMargins(const Access& access, Axis axis);

/// The distance in elements that `step` points along an axis cover, from the start. A dynamic size
/// counts as large.
int64_t typicalStride(const IndexForm& form, Axis axis, int64_t step);

/// Whether, for an origin that is a multiple of `tile`, form(origin + x) = form(origin) + form(x)
/// for every x in the tile, and form(x) adds up over the bits of x.
bool separates(const IndexForm& form, Axis axis, int tile);

/// A bound on the elements between the first that a workgroup touches and the last, if the access
/// is simple enough to have one below the size of the buffer.
std::optional<Polynomial> reachOf(const Access& access, const PerAxis<int>& tile,
                                  const Polynomial& depth);

/// The offsets of tiles stored one after another, each in the order of `storage`. The tile at
/// (m, n, k) is number sum(index along an axis * that axis's `tileStrides`).
IndexForm tiledForm(const TileLayout& storage, const PerAxis<Polynomial>& tileStrides);

}  // namespace lanewise

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bundle/expr.h"
#include "support/element_type.h"
#include "support/error.h"

namespace lanewise {

/// Version 2 is for the codes of quantised weights. All else is still written as version 1.
inline constexpr int kPackedFormatVersion = 2;

/// An extent that is known only at run time.
inline constexpr int64_t kDynamicExtent = -1;

/// How a data-tiled operand is stored, in terms that let the host pack it with no compiler. For an
/// N by K operand in row-major 16x4 tiles, with n = index(0) and k = index(1):
///
///     padded = {roundUp(extent(0), 16), roundUp(extent(1), 4)}
///     offset = floorDiv(n, 16) * 16 * padded[1] + floorDiv(k, 4) * 64 + n % 16 * 4 + k % 4
///
/// Packing is fastest when the offset is a sum whose terms each use one index.
struct PackedLayout {
  int version = 1;
  ElementType type = ElementType::F16;
  /// The logical shape. A kernel's layout may have a kDynamicExtent; a tensor's has none.
  std::vector<int64_t> shape;
  /// Canonical: equal for layouts that store alike, and only for them. Only the compiler parses it.
  std::string description;
  /// Over `extent`s, and of any rank. The product is the number of elements stored.
  std::vector<Expr> padded;
  /// In elements, over `index`es and `extent`s. What no logical element maps to is zero.
  Expr offset;
  /// If not 0, what moves is fields of so many bits, 4 or 8, and not whole elements. The last index
  /// and the offset then count fields, from each element's lowest bits.
  int fieldBits = 0;
  /// Whether each f8E4M3FN is stored as the f8E4M3FNUZ of half its value.
  bool isHalved = false;

  static Expr index(int dimension) { return Expr::variable(2 * dimension); }
  static Expr extent(int dimension) { return Expr::variable(2 * dimension + 1); }

  bool operator==(const PackedLayout&) const = default;
};

/// The bits of those two types are the same, but for minus zero and NaN.
constexpr uint8_t halvedFp8(uint8_t bits) {
  return bits == 0x80 ? 0 : (bits & 0x7f) == 0x7f ? 0x80 : bits;
}
constexpr uint8_t doubledFp8(uint8_t bits) { return bits == 0x80 ? 0x7f : bits; }

/// The nibble that it goes to must be zero.
template <class Byte>
void copyNibble(const Byte* source, size_t from, Byte* target, size_t to) {
  const int nibble = static_cast<uint8_t>(source[from / 2]) >> (from % 2 * 4) & 15;
  target[to / 2] |= static_cast<Byte>(nibble << (to % 2 * 4));
}

/// `padded`, evaluated for a logical shape.
Result<std::vector<int64_t>> paddedShape(const PackedLayout& layout,
                                         std::span<const int64_t> shape);

/// Refuses an operand that was packed in `given` for a kernel that reads `wanted`.
Status checkSameLayout(const PackedLayout& wanted, const PackedLayout& given);

/// As JSON text, the form that manifests and packed files hold.
std::string serialise(const PackedLayout& layout);
Result<PackedLayout> parsePackedLayout(std::string_view text);

}  // namespace lanewise

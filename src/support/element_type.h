#pragma once

#include <span>
#include <string_view>

#include "support/error.h"

namespace lanewise {

/// MLIR's integers are signless. U8 is an i8 that is zero-extended, MLIR's `ui8`. An I1 is stored
/// as a byte.
enum class ElementType {
  I1,
  I8,
  U8,
  I16,
  I32,
  I64,
  F8E4M3FN,
  F8E5M2,
  F8E4M3FNUZ,
  F8E5M2FNUZ,
  F16,
  BF16,
  F32,
  F64,
  F8E8M0FNU,  ///< A scale: 2 to the power of its byte less 127, or NaN for the byte 255.
  /// Two to a byte, and only within a kernel: a code of four bits, and such a code as the float
  /// that a matrix instruction takes it for. No tensor has these types.
  U4,
  E2M1,
};

struct ElementInfo {
  ElementType type;
  std::string_view name;  ///< As MLIR spells it.
  int bits;               ///< That one element takes in memory.
  int exponentBits = 0;   ///< Zero for an integer.
  int fractionBits = 0;
  int exponentBias = 0;
  double largest = 0;  ///< The largest finite value.
  bool hasInfinity = false;
};

/// Those that a tensor may have.
std::span<const ElementInfo> elementTypes();
const ElementInfo& infoOf(ElementType type);
Result<ElementType> parseElementType(std::string_view name);

inline std::string_view nameOf(ElementType type) { return infoOf(type).name; }
/// The compiler counts in these.
inline int bitsOf(ElementType type) { return infoOf(type).bits; }
/// For code that addresses single elements on the host.
inline int bytesOf(ElementType type) { return bitsOf(type) / 8; }
inline bool isFloat(ElementType type) { return infoOf(type).exponentBits > 0; }

/// Whether every value of `narrow` is a value of `wide`, and both are floats or both integers.
bool holdsExactly(ElementType wide, ElementType narrow);

}  // namespace lanewise

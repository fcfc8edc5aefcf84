#pragma once

#include <cstddef>
#include <cstdint>

#include "support/element_type.h"

namespace lanewise {

/// The value of an element's bits, which are the low ones of `bits`. Exact but for an i64 past
/// 2^53.
double decodeBits(ElementType type, uint64_t bits);

/// Rounds to nearest, ties to even. A float overflows to infinity, or to NaN in a type that has
/// none. An integer saturates, and takes NaN as 0. An F8E8M0FNU keeps the exponent alone.
uint64_t encodeBits(ElementType type, double value);

/// The same, on little-endian memory of any alignment.
double decodeElement(ElementType type, const std::byte* element);
void encodeElement(ElementType type, double value, std::byte* element);

/// Calls `body` with an unsigned integer as wide as the type, so that its copies have a fixed size.
template <class Body>
auto withElementWord(ElementType type, Body&& body) {
  switch (bytesOf(type)) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

}  // namespace lanewise

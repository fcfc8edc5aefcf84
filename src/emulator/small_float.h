#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace lanewise::emulator {

/// The floats of at most eight bits. Fnuz formats have no infinity or -0, and one NaN, 0x80.
enum class SmallFloat { E4M3, E5M2, E4M3Fnuz, E5M2Fnuz, E2M3, E3M2, E2M1 };

/// The value of each bit pattern.
const std::array<float, 256>& valuesOf(SmallFloat format);

/// Rounds to nearest even. Past the largest finite value it gives that value if it should
/// `saturate` or the format has nothing else, and otherwise infinity or NaN.
uint8_t encode(SmallFloat format, double value, bool saturate);

inline float fromBfloat(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

/// Rounds to nearest even.
inline uint16_t toBfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (value != value) return bits >> 16 | 0x40;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float fromHalf(uint32_t bits) {
  return static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
}

/// Brings a finite value within f16's range.
inline float withinHalf(float value) {
  constexpr float kLargest = 65504;
  if (__builtin_isinf(value)) return value;
  return value > kLargest ? kLargest : value < -kLargest ? -kLargest : value;
}

inline uint16_t toHalf(float value) {
  return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

}  // namespace lanewise::emulator

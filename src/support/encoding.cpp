#include "support/encoding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace lanewise {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int kDoubleFractionBits = 52;
constexpr int kDoubleBias = 1023;

constexpr uint64_t lowBits(int count) { return ~uint64_t{0} >> (64 - count); }

/// The special bit patterns of a float narrower than f64.
struct FloatFormat {
  uint64_t sign;
  uint64_t largest;
  uint64_t nan;

  explicit FloatFormat(const ElementInfo& info) : sign(uint64_t{1} << (info.bits - 1)) {
    const uint64_t infinity = lowBits(info.exponentBits) << info.fractionBits;
    if (info.hasInfinity) {
      largest = infinity - 1;
      nan = infinity | uint64_t{1} << (info.fractionBits - 1);
    } else if (info.exponentBias == 1 << (info.exponentBits - 1)) {
      // FNUZ: the pattern of negative zero is the only NaN.
      largest = sign - 1;
      nan = sign;
    } else {
      largest = sign - 2;
      nan = sign - 1;
    }
  }

  [[nodiscard]] bool hasNegativeZero() const { return nan != sign; }
};

double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias)
                               << kDoubleFractionBits);
}

double decodeFloat(const ElementInfo& info, uint64_t bits) {
  const FloatFormat format(info);
  const uint64_t magnitude = bits & (format.sign - 1);
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  if (info.hasInfinity && magnitude == format.largest + 1) return sign * HUGE_VAL;
  if (magnitude > format.largest || bits == format.nan) return std::nan("");
  const int exponent = std::max(static_cast<int>(magnitude >> info.fractionBits), 1);
  const uint64_t significand =
      magnitude - (static_cast<uint64_t>(exponent - 1) << info.fractionBits);
  return sign * static_cast<double>(significand) *
         powerOfTwo(exponent - info.exponentBias - info.fractionBits);
}

uint64_t encodeFloat(const ElementInfo& info, double value) {
  const FloatFormat format(info);
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = (bits >> 63) * format.sign;
  if (std::isnan(value)) return format.nan;

  const int exact = static_cast<int>(bits >> kDoubleFractionBits & 0x7ff) - kDoubleBias;
  const int exponent = std::max(exact, 1 - info.exponentBias);
  const int dropped = std::min(kDoubleFractionBits - info.fractionBits + exponent - exact, 60);
  const uint64_t significand = (bits & lowBits(kDoubleFractionBits)) | uint64_t{1}
                                                                           << kDoubleFractionBits;
  const uint64_t rounded =
      (significand + lowBits(dropped - 1) + (significand >> dropped & 1)) >> dropped;
  // The significand's leading one, and any carry out of it, add to the exponent field.
  const uint64_t magnitude =
      (static_cast<uint64_t>(exponent + info.exponentBias - 1) << info.fractionBits) + rounded;

  if (magnitude > format.largest) {
    return sign | (info.hasInfinity ? format.largest + 1 : format.nan);
  }
  return magnitude == 0 && !format.hasNegativeZero() ? 0 : sign | magnitude;
}

constexpr int kScaleBias = 127, kScaleNan = 255;

double decodeScale(uint64_t byte) {
  return byte == kScaleNan ? std::nan("") : powerOfTwo(static_cast<int>(byte) - kScaleBias);
}

uint64_t encodeScale(double value) {
  if (!std::isfinite(value)) return kScaleNan;
  return std::clamp(std::ilogb(value), -kScaleBias, kScaleNan - kScaleBias) + kScaleBias;
}

bool isUnsigned(ElementType type) { return type == ElementType::I1 || type == ElementType::U8; }

uint64_t encodeInteger(const ElementInfo& info, double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63 && info.bits == 64) return std::numeric_limits<int64_t>::max();
  const double least = isUnsigned(info.type) ? 0 : -info.largest - 1;
  const auto integer = static_cast<int64_t>(std::clamp(std::nearbyint(value), least, info.largest));
  return static_cast<uint64_t>(integer) & lowBits(info.bits);
}

}  // namespace

double decodeBits(ElementType type, uint64_t bits) {
  if (type == ElementType::F64) return std::bit_cast<double>(bits);
  if (type == ElementType::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == ElementType::I1) return static_cast<double>(bits & 1);
  if (type == ElementType::F8E8M0FNU) return decodeScale(bits & lowBits(8));
  const ElementInfo& info = infoOf(type);
  const int width = info.bits;
  if (info.exponentBits > 0) return decodeFloat(info, bits & lowBits(width));
  if (isUnsigned(type)) return static_cast<double>(bits & lowBits(width));
  return static_cast<double>(static_cast<int64_t>(bits << (64 - width)) >> (64 - width));
}

uint64_t encodeBits(ElementType type, double value) {
  if (type == ElementType::F64) return std::bit_cast<uint64_t>(value);
  if (type == ElementType::F8E8M0FNU) return encodeScale(value);
  const ElementInfo& info = infoOf(type);
  return info.exponentBits > 0 ? encodeFloat(info, value) : encodeInteger(info, value);
}

double decodeElement(ElementType type, const std::byte* element) {
  return withElementWord(type, [&](auto word) {
    std::memcpy(&word, element, sizeof word);
    return decodeBits(type, word);
  });
}

void encodeElement(ElementType type, double value, std::byte* element) {
  withElementWord(type, [&](auto word) {
    word = static_cast<decltype(word)>(encodeBits(type, value));
    std::memcpy(element, &word, sizeof word);
  });
}

}  // namespace lanewise

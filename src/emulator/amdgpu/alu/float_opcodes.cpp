// Where hardware approximates (reciprocals, roots, exponentials), these give the host's result.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "emulator/amdgpu/alu/opcodes.h"
#include "emulator/small_float.h"

namespace lanewise::emulator::amdgpu {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;

/// Some instructions know no denormals, whatever the mode.
f32 flush(f32 value) {
  return std::abs(value) < Limits<f32>::min() ? std::copysign(0.0F, value) : value;
}

// These pass over a NaN, and order -0 before +0.
template <class T>
T lesser(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}
template <class T>
T greater(T a, T b) {
  return std::isnan(b) || a > b || (a == b && std::signbit(b)) ? a : b;
}

// These pass a NaN on.
template <class T>
T minimum(T a, T b) {
  return std::isnan(a) || std::isnan(b) ? a + b : lesser(a, b);
}
template <class T>
T maximum(T a, T b) {
  return std::isnan(a) || std::isnan(b) ? a + b : greater(a, b);
}

f32 median(f32 a, f32 b, f32 c) {
  if (std::isnan(a) || std::isnan(b) || std::isnan(c)) return lesser(lesser(a, b), c);
  return greater(lesser(a, b), lesser(greater(a, b), c));
}

/// Truncates and saturates, and makes a NaN zero.
template <class Integer>
Integer toInteger(f64 value) {
  return std::isnan(value) ? 0
                           : std::clamp<f64>(value, Limits<Integer>::min(), Limits<Integer>::max());
}

/// A value that overflows stays finite, as the wave's mode decides what becomes of it.
f16 roundOnce(f64 value) {
  const auto rounded = static_cast<f32>(static_cast<_Float16>(value));
  return {std::isinf(rounded) ? static_cast<f32>(value) : rounded};
}

u32 halfIn(u32 modes, f32 value) {
  return toHalf((modes & kClampsOverflow) != 0 ? withinHalf(value) : value);
}

u32 halfTowardsZero(f32 value) {
  const u32 nearest = toHalf(value);
  return nearest - static_cast<u32>(std::abs(fromHalf(nearest)) > std::abs(value));
}

template <class T>
T fraction(T value, T largest) {
  return std::min(value - std::floor(value), largest);
}

template <class T>
T mantissaOf(T value) {
  int exponent = 0;
  return std::frexp(value, &exponent);
}

template <class T>
i32 exponentOf(T value) {
  return value == 0 || !std::isfinite(value) ? 0 : std::ilogb(value) + 1;
}

/// The mask's bits are: signalling NaN, quiet NaN, then -inf, -normal, -denormal, -0, +0 and so on
/// up.
template <int ExponentBits, int FractionBits>
bool isInClass(u64 bits, u32 mask) {
  const u64 fraction = bits & lowBits(FractionBits);
  const u64 exponent = bits >> FractionBits & lowBits(ExponentBits);
  const bool isLargest = exponent == lowBits(ExponentBits);
  if (isLargest && fraction != 0) return hasLane(mask, fraction >> (FractionBits - 1));
  const int size = isLargest ? 3 : exponent != 0 ? 2 : fraction != 0;
  return hasLane(mask, bits >> (ExponentBits + FractionBits) != 0 ? 5 - size : 6 + size);
}

// Division refines a reciprocal with FMAs. These three keep its steps clear of overflow and
// denormals.
template <class T>
constexpr int kDivisionScale = sizeof(T) == 4 ? 64 : 128;

template <class T>
int biasedExponent(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, u32, u64>;
  return std::bit_cast<Bits>(std::abs(value)) >> (Limits<T>::digits - 1);
}

/// `value` is the numerator or the denominator. The flag says that the quotient is left scaled.
template <class T>
Flagged<T> scaleForDivision(T value, T denominator, T numerator) {
  if (numerator == 0 || denominator == 0) return {Limits<T>::quiet_NaN(), false};
  const auto isTiny = [](long double x) { return std::abs(x) < Limits<T>::min(); };
  const T up = std::ldexp(value, kDivisionScale<T>), down = std::ldexp(value, -kDivisionScale<T>);
  if (biasedExponent(numerator) - biasedExponent(denominator) >= Limits<T>::max_exponent * 3 / 4) {
    return {value == denominator ? up : value, true};
  }
  if (isTiny(denominator)) return {up, false};
  const bool tinyQuotient = isTiny(static_cast<long double>(numerator) / denominator);
  if (isTiny(1.0L / denominator))
    return {!tinyQuotient || value == denominator ? down : value, tinyQuotient};
  if (tinyQuotient) return {value == numerator ? up : value, true};
  return {biasedExponent(numerator) <= Limits<T>::digits ? up : value, false};
}

template <class T>
T finishDivision(T a, T b, T quotient, bool isScaled) {
  if (!isScaled) return std::fma(a, b, quotient);
  return std::ldexp(std::fmal(a, b, quotient),
                    std::abs(quotient) >= 2 ? kDivisionScale<T> : -kDivisionScale<T>);
}

template <class T>
T fixDivision(T quotient, T denominator, T numerator) {
  const T exact = numerator / denominator;
  const bool isSpecial = exact == 0 || !std::isfinite(exact) || !std::isfinite(quotient);
  return isSpecial ? exact : std::copysign(quotient, exact);
}

SmallFloat fp8(u32 modes) {
  return (modes & kIsFnuz) != 0 ? SmallFloat::E4M3Fnuz : SmallFloat::E4M3;
}
SmallFloat bf8(u32 modes) {
  return (modes & kIsFnuz) != 0 ? SmallFloat::E5M2Fnuz : SmallFloat::E5M2;
}

u16 narrowPair(SmallFloat format, f32 a, f32 b, u32 modes) {
  const bool saturates = (modes & kClampsOverflow) != 0;
  return encode(format, a, saturates) | encode(format, b, saturates) << 8;
}

f32 widen(SmallFloat format, u8 bits) { return valuesOf(format)[bits]; }

u64 widenPair(SmallFloat format, u16 pair) {
  return std::bit_cast<u64>(std::array{widen(format, pair), widen(format, pair >> 8)});
}

template <auto Widen>
f32 dot2(u32 a, u32 b, f32 c) {
  return f64{Widen(a)} * Widen(b) + f64{Widen(a >> 16)} * Widen(b >> 16) + c;
}

constexpr f64 kTurn = 2 * std::numbers::pi;
constexpr Implicit kOld = Implicit::Destination;
constexpr Implicit kModes = Implicit::FloatModes;

// clang-format off
constexpr VectorOpcode kOpcodes[] = {
    row("add_f32 | add_f16", [](f32 a, f32 b) { return a + b; }),
    row("sub_f32 | sub_f16", [](f32 a, f32 b) { return a - b; }),
    row("subrev_f32 | subrev_f16", [](f32 a, f32 b) { return b - a; }),
    row("mul_f32 | mul_f16", [](f32 a, f32 b) { return a * b; }),
    row("mul_legacy_f32 mul_dx9_zero_f32", [](f32 a, f32 b) { return a == 0 || b == 0 ? 0 : a * b; }),
    row("add_f64", [](f64 a, f64 b) { return a + b; }),
    row("mul_f64", [](f64 a, f64 b) { return a * b; }),
    row("fma_f32 fmaak_f32 fmamk_f32 fma_mix_f32", [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); }),
    row("fmac_f32", [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); }, kOld),
    row("fma_f64", [](f64 a, f64 b, f64 c) { return std::fma(a, b, c); }),
    row("fmac_f64", [](f64 a, f64 b, f64 c) { return std::fma(a, b, c); }, kOld),
    row("fma_mixlo_f16 fma_mixhi_f16 | fma_f16 fma_legacy_f16 fmaak_f16 fmamk_f16",
        [](f32 a, f32 b, f32 c) { return roundOnce(f64{a} * b + c); }),
    row("| fmac_f16", [](f32 a, f32 b, f32 c) { return roundOnce(f64{a} * b + c); }, kOld),
    row("mad_f32 madak_f32 madmk_f32", [](f32 a, f32 b, f32 c) { return flush(flush(flush(a) * flush(b)) + flush(c)); }),
    row("mac_f32", [](f32 a, f32 b, f32 c) { return flush(flush(flush(a) * flush(b)) + flush(c)); }, kOld),
    row("dot2_f32_f16", [](u32 a, u32 b, f32 c) { return dot2<fromHalf>(a, b, c); }),
    row("dot2c_f32_f16 dot2acc_f32_f16", [](u32 a, u32 b, f32 c) { return dot2<fromHalf>(a, b, c); }, kOld),
    row("dot2_f32_bf16", [](u32 a, u32 b, f32 c) { return dot2<fromBfloat>(a, b, c); }),
    row("dot2c_f32_bf16 dot2acc_f32_bf16", [](u32 a, u32 b, f32 c) { return dot2<fromBfloat>(a, b, c); }, kOld),
    row("dot2_f16_f16", [](u32 a, u32 b, f16 c) { return f16{dot2<fromHalf>(a, b, c.value)}; }),
    row("dot2_bf16_bf16", [](u32 a, u32 b, u16 c) { return toBfloat(dot2<fromBfloat>(a, b, fromBfloat(c))); }),

    row("min_f32 | min_f16", [](f32 a, f32 b) { return lesser(a, b); }),
    row("max_f32 | max_f16", [](f32 a, f32 b) { return greater(a, b); }),
    row("min_f64", [](f64 a, f64 b) { return lesser(a, b); }),
    row("max_f64", [](f64 a, f64 b) { return greater(a, b); }),
    row("min3_f32 | min3_f16", [](f32 a, f32 b, f32 c) { return lesser(lesser(a, b), c); }),
    row("max3_f32 | max3_f16", [](f32 a, f32 b, f32 c) { return greater(greater(a, b), c); }),
    row("med3_f32 | med3_f16", [](f32 a, f32 b, f32 c) { return median(a, b, c); }),
    row("minmax_f32 | minmax_f16", [](f32 a, f32 b, f32 c) { return greater(lesser(a, b), c); }),
    row("maxmin_f32 | maxmin_f16", [](f32 a, f32 b, f32 c) { return lesser(greater(a, b), c); }),
    row("minimum_f32 | minimum_f16", [](f32 a, f32 b) { return minimum(a, b); }),
    row("maximum_f32 | maximum_f16", [](f32 a, f32 b) { return maximum(a, b); }),
    row("minimum_f64", [](f64 a, f64 b) { return minimum(a, b); }),
    row("maximum_f64", [](f64 a, f64 b) { return maximum(a, b); }),
    row("minimum3_f32 | minimum3_f16", [](f32 a, f32 b, f32 c) { return minimum(minimum(a, b), c); }),
    row("maximum3_f32 | maximum3_f16", [](f32 a, f32 b, f32 c) { return maximum(maximum(a, b), c); }),
    row("minimummaximum_f32 | minimummaximum_f16", [](f32 a, f32 b, f32 c) { return maximum(minimum(a, b), c); }),
    row("maximumminimum_f32 | maximumminimum_f16", [](f32 a, f32 b, f32 c) { return minimum(maximum(a, b), c); }),

    row("trunc_f32 | trunc_f16", [](f32 a) { return std::trunc(a); }),
    row("floor_f32 | floor_f16", [](f32 a) { return std::floor(a); }),
    row("ceil_f32 | ceil_f16", [](f32 a) { return std::ceil(a); }),
    row("rndne_f32 | rndne_f16", [](f32 a) { return std::nearbyint(a); }),
    row("trunc_f64", [](f64 a) { return std::trunc(a); }),
    row("floor_f64", [](f64 a) { return std::floor(a); }),
    row("ceil_f64", [](f64 a) { return std::ceil(a); }),
    row("rndne_f64", [](f64 a) { return std::nearbyint(a); }),
    row("| fract_f16", [](f32 a) { return fraction(a, 1 - 0x1p-11F); }),
    row("fract_f32", [](f32 a) { return fraction(a, 1 - 0x1p-24F); }),
    row("fract_f64", [](f64 a) { return fraction(a, 1 - 0x1p-53); }),
    row("ldexp_f32 | ldexp_f16", [](f32 a, i32 n) { return std::ldexp(a, n); }),
    row("ldexp_f64", [](f64 a, i32 n) { return std::ldexp(a, n); }),
    row("frexp_mant_f32 | frexp_mant_f16", [](f32 a) { return mantissaOf(a); }),
    row("frexp_mant_f64", [](f64 a) { return mantissaOf(a); }),
    row("frexp_exp_i32_f32 | frexp_exp_i16_f16", [](f32 a) { return exponentOf(a); }),
    row("frexp_exp_i32_f64", [](f64 a) { return exponentOf(a); }),

    row("rcp_f32 rcp_iflag_f32 | rcp_f16", [](f32 a) { return flush(1 / flush(a)); }),
    row("sqrt_f32 | sqrt_f16", [](f32 a) { return std::sqrt(flush(a)); }),
    row("rsq_f32 | rsq_f16", [](f32 a) -> f32 { return 1 / std::sqrt(f64{flush(a)}); }),
    row("exp_f32 | exp_f16", [](f32 a) { return flush(std::exp2(a)); }),
    row("log_f32 | log_f16", [](f32 a) { return std::log2(flush(a)); }),
    row("sin_f32 | sin_f16", [](f32 a) -> f32 { return std::sin(kTurn * std::remainder(a, 1.0)); }),
    row("cos_f32 | cos_f16", [](f32 a) -> f32 { return std::cos(kTurn * std::remainder(a, 1.0)); }),
    row("rcp_f64", [](f64 a) { return 1 / a; }),
    row("sqrt_f64", [](f64 a) { return std::sqrt(a); }),
    row("rsq_f64", [](f64 a) { return 1 / std::sqrt(a); }),
    row("div_scale_f32", [](f32 a, f32 b, f32 c) { return scaleForDivision(a, b, c); }),
    row("div_scale_f64", [](f64 a, f64 b, f64 c) { return scaleForDivision(a, b, c); }),
    row("div_fmas_f32", [](f32 a, f32 b, f32 c, bool vcc) { return finishDivision(a, b, c, vcc); }),
    row("div_fmas_f64", [](f64 a, f64 b, f64 c, bool vcc) { return finishDivision(a, b, c, vcc); }),
    row("div_fixup_f32 | div_fixup_f16 div_fixup_legacy_f16", [](f32 a, f32 b, f32 c) { return fixDivision(a, b, c); }),
    row("div_fixup_f64", [](f64 a, f64 b, f64 c) { return fixDivision(a, b, c); }),

    row("cvt_f32_i32 | cvt_f16_i16", [](i32 a) -> f32 { return a; }),
    row("cvt_f32_u32 | cvt_f16_u16", [](u32 a) -> f32 { return a; }),
    row("cvt_f64_i32", [](i32 a) -> f64 { return a; }),
    row("cvt_f64_u32", [](u32 a) -> f64 { return a; }),
    row("cvt_f32_ubyte0", [](u32 a) -> f32 { return a & 0xff; }),
    row("cvt_f32_ubyte1", [](u32 a) -> f32 { return a >> 8 & 0xff; }),
    row("cvt_f32_ubyte2", [](u32 a) -> f32 { return a >> 16 & 0xff; }),
    row("cvt_f32_ubyte3", [](u32 a) -> f32 { return a >> 24; }),
    row("cvt_i32_f32", [](f32 a) { return toInteger<i32>(a); }),
    row("cvt_u32_f32", [](f32 a) { return toInteger<u32>(a); }),
    row("cvt_i32_f64", [](f64 a) { return toInteger<i32>(a); }),
    row("cvt_u32_f64", [](f64 a) { return toInteger<u32>(a); }),
    row("cvt_i16_f16", [](f16 a) { return toInteger<i16>(a.value); }),
    row("cvt_u16_f16", [](f16 a) { return toInteger<u16>(a.value); }),
    row("cvt_flr_i32_f32 cvt_floor_i32_f32", [](f32 a) { return toInteger<i32>(std::floor(a)); }),
    row("cvt_rpi_i32_f32 cvt_nearest_i32_f32", [](f32 a) { return toInteger<i32>(std::floor(a + 0.5)); }),
    row("cvt_f32_f64", [](f64 a) -> f32 { return a; }),
    row("cvt_f64_f32", [](f32 a) -> f64 { return a; }),
    row("cvt_f16_f32", [](f32 a) { return f16{a}; }),
    row("cvt_f32_f16", [](f16 a) { return a.value; }),
    row("cvt_hi_f32_f16", [](u32 a) { return fromHalf(a >> 16); }),
    row("cvt_f32_bf16", [](u16 a) { return fromBfloat(a); }),
    row("cvt_pk_f16_f32", [](f32 a, f32 b, u32 modes) { return halfIn(modes, a) | halfIn(modes, b) << 16; }, kModes),
    row("cvt_pk_bf16_f32", [](f32 a, f32 b) { return toBfloat(a) | u32{toBfloat(b)} << 16; }),
    row("cvt_pkrtz_f16_f32 cvt_pk_rtz_f16_f32", [](f32 a, f32 b) { return halfTowardsZero(a) | halfTowardsZero(b) << 16; }),

    row("cvt_f32_fp8", [](u8 a, u32 modes) { return widen(fp8(modes), a); }, kModes),
    row("cvt_f32_bf8", [](u8 a, u32 modes) { return widen(bf8(modes), a); }, kModes),
    row("cvt_pk_f32_fp8", [](u16 a, u32 modes) { return widenPair(fp8(modes), a); }, kModes),
    row("cvt_pk_f32_bf8", [](u16 a, u32 modes) { return widenPair(bf8(modes), a); }, kModes),
    row("cvt_pk_fp8_f32", [](f32 a, f32 b, u32 modes) { return narrowPair(fp8(modes), a, b, modes); }, kModes),
    row("cvt_pk_bf8_f32", [](f32 a, f32 b, u32 modes) { return narrowPair(bf8(modes), a, b, modes); }, kModes),

    row("cmp_f32 | cmp_f16", [](f32 a, f32 b, u32 outcomes) { return compare(a, b, outcomes); }),
    row("cmp_f64", [](f64 a, f64 b, u32 outcomes) { return compare(a, b, outcomes); }),
    row("cmp_class_f16", [](u16 a, u16 mask) { return isInClass<5, 10>(a, mask); }),
    row("cmp_class_f32", [](u32 a, u32 mask) { return isInClass<8, 23>(a, mask); }),
    row("cmp_class_f64", [](f64 a, u32 mask) { return isInClass<11, 52>(std::bit_cast<u64>(a), mask); }),
};
// clang-format on

}  // namespace

std::span<const VectorOpcode> floatOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::amdgpu

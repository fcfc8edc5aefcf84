#pragma once

#include <llvm/ADT/StringMap.h>

#include <array>
#include <bit>
#include <span>
#include <type_traits>

#include "emulator/amdgpu/decode/statement.h"
#include "emulator/lanes.h"

/// An ALU opcode is one table row: its mnemonics and a lambda for one lane. The lambda's types say
/// how to read the operands, and everything else (modifiers, SDWA, DPP, packed and dual forms, the
/// sanitizer) follows from them.
namespace lanewise::emulator::amdgpu {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f32 = float;
using f64 = double;

/// A 16-bit float, which is widened on its way in and rounded on its way out.
struct f16 {
  float value;
};

/// A result with a second one of one bit: a carry, or SCC.
template <class T>
struct Flagged {
  T value;
  bool flag;
};

inline constexpr int kMaxSources = 4;

struct Signature {
  ValueType result;  ///< A `Flag` for a comparison.
  bool setsFlag = false;
  int sourceCount = 0;
  std::array<ValueType, kMaxSources> sources = {};
};

template <class T>
inline constexpr ValueType kTypeOf = {std::is_floating_point_v<T> ? ValueType::Float
                                      : std::is_signed_v<T>       ? ValueType::Signed
                                                                  : ValueType::Unsigned,
                                      sizeof(T) * 8};
template <>
inline constexpr ValueType kTypeOf<bool> = {ValueType::Flag, 1};
template <>
inline constexpr ValueType kTypeOf<f16> = {ValueType::Float, 16};
template <class T>
inline constexpr ValueType kTypeOf<Flagged<T>> = kTypeOf<T>;

template <class T>
inline constexpr bool kIsFlagged = false;
template <class T>
inline constexpr bool kIsFlagged<Flagged<T>> = true;

template <class R, class... Sources>
inline constexpr Signature kSignature = {
    kTypeOf<R>, kIsFlagged<R>, sizeof...(Sources), {kTypeOf<Sources>...}};

/// A source that the text does not name. It comes last.
enum class Implicit {
  None,
  Destination,
  LaneNumber,
  TruthTable,  ///< The modifier `bitop3`.
  Signedness,  ///< The modifier `neg_lo`.
  FloatModes,  ///< The bits below.
};

/// Whether the architecture's 8-bit floats are FNUZ, and whether the wave `clampsOverflow`.
inline constexpr u32 kIsFnuz = 1, kClampsOverflow = 2;

/// Which outcomes of a comparison make it true.
enum Outcomes : u32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

/// From a predicate's name, such as "nge".
std::optional<u32> outcomesOf(llvm::StringRef predicate, bool isFloat);

template <class T>
[[gnu::always_inline]] inline bool compare(T a, T b, u32 outcomes) {
  return (outcomes & (a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered)) != 0;
}

/// The `width` bits from `offset`, extended as T is signed or not.
template <class T>
[[gnu::always_inline]] inline T bitField(T value, u32 offset, u32 width) {
  constexpr u32 kBits = sizeof(T) * 8;
  if (width == 0) return 0;
  const u32 spare = width < kBits ? kBits - width : 0;
  return static_cast<T>(static_cast<std::make_unsigned_t<T>>(value >> offset) << spare) >> spare;
}

template <class T>
[[gnu::always_inline]] inline u32 leadingZerosOrNone(T value) {
  return value == 0 ? ~0U : std::countl_zero(value);
}

template <class T>
[[gnu::always_inline]] inline u32 trailingZerosOrNone(T value) {
  return value == 0 ? ~0U : std::countr_zero(value);
}

/// 64-bit values have their high words apart. Narrower ones come extended to 32 bits.
struct LaneOperands {
  std::array<const u32*, kMaxSources> low, high;
  u32 *resultLow, *resultHigh, *resultFlag;
};

using LaneFunction = void (*)(const LaneOperands&, int lanes);

struct VectorOpcode {
  /// Mnemonics less their `v_`. Those after a `|` have 16 bits wherever the lambda has 32, and one
  /// that ends in `+clamp` is the saturating form.
  const char* names;
  Signature signature;
  LaneFunction function;
  Implicit implicit = Implicit::None;
};

std::span<const VectorOpcode> integerOpcodes();
std::span<const VectorOpcode> floatOpcodes();

template <class T>
[[gnu::always_inline]] inline T fromWords(const u32* low, const u32* high, int lane) {
  if constexpr (sizeof(T) == 8) {
    return __builtin_bit_cast(T, low[lane] | u64{high[lane]} << 32);
  } else if constexpr (sizeof(T) == 4) {
    return __builtin_bit_cast(T, low[lane]);
  } else {
    return static_cast<T>(low[lane]);
  }
}

template <class T>
[[gnu::always_inline]] inline void toWords(T value, u32* low, u32* high, u32* flag, int lane) {
  if constexpr (kIsFlagged<T>) {
    toWords(value.value, low, high, flag, lane);
    flag[lane] = value.flag;
  } else if constexpr (std::is_same_v<T, bool>) {
    flag[lane] = value;
  } else if constexpr (sizeof(T) == 8) {
    low[lane] = __builtin_bit_cast(u64, value);
    high[lane] = __builtin_bit_cast(u64, value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    low[lane] = __builtin_bit_cast(u32, value);
  } else {
    low[lane] = static_cast<std::make_unsigned_t<T>>(value);
  }
}

template <class Lambda, class... Sources, size_t... I>
[[gnu::always_inline]] inline void applyToLanes(const LaneOperands& operands, u32* __restrict low,
                                                u32* __restrict high, u32* __restrict flag,
                                                int lanes, std::index_sequence<I...> /*sources*/) {
  // Rounding the count tells the compiler that no lanes are left over after its vectors.
  for (int lane = 0; lane < (lanes & ~31); ++lane) {
    [[clang::always_inline]] toWords(
        Lambda{}(fromWords<Sources>(operands.low[I], operands.high[I], lane)...), low, high, flag,
        lane);
  }
}

template <class Lambda, class... Sources>
LW_VECTORISED void applyToLanes(const LaneOperands& operands, int lanes) {
  applyToLanes<Lambda, Sources...>(operands, operands.resultLow, operands.resultHigh,
                                   operands.resultFlag, lanes,
                                   std::index_sequence_for<Sources...>());
}

template <class Lambda, class R, class... Sources>
constexpr VectorOpcode vectorOpcode(const char* names, R (Lambda::* /*call*/)(Sources...) const,
                                    Implicit implicit) {
  return {names, kSignature<R, Sources...>, applyToLanes<Lambda, Sources...>, implicit};
}

template <class Lambda>
constexpr VectorOpcode row(const char* names, Lambda /*lambda*/,
                           Implicit implicit = Implicit::None) {
  return vectorOpcode(names, &Lambda::operator(), implicit);
}

}  // namespace lanewise::emulator::amdgpu

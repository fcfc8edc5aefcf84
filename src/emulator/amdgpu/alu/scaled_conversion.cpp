// gfx950's `v_cvt_scalef32_*`, which convert between f32, f16 or bf16 and the floats of 8, 6 and 4
// bits. Widening multiplies by a power of two, and narrowing divides by it.
//
// A mnemonic gives the number of elements, the result's type and the source's:
// `v_cvt_scalef32_pk_bf16_fp4` widens two fp4 to two bf16. A lane's elements are packed from bit 0
// of its first register. Those that do not fill a register lie in the part that `op_sel` picks.

#include <llvm/ADT/StringSwitch.h>

#include <cmath>
#include <limits>

#include "emulator/amdgpu/alu/opcodes.h"
#include "emulator/amdgpu/amd_wave.h"
#include "emulator/small_float.h"

namespace lanewise::emulator::amdgpu {
namespace {

using llvm::StringRef;

constexpr int kMostElements = 32;

struct ConvertedType {
  enum Kind { F32, F16, Bf16, Small };
  Kind kind = F32;
  int bits = 32;
  SmallFloat format = SmallFloat::E4M3;  ///< Of a `Small` one.

  [[nodiscard]] f64 valueOf(u32 code) const {
    if (kind == Small) return valuesOf(format)[code];
    return kind == F16    ? fromHalf(code)
           : kind == Bf16 ? fromBfloat(code)
                          : std::bit_cast<f32>(code);
  }
  /// A widened value has at most four significant bits, so going through f32 rounds only once.
  [[nodiscard]] u32 codeOf(f64 value, bool saturates) const {
    if (kind == Small) return encode(format, value, saturates);
    const auto single = static_cast<f32>(value);
    return kind == F16    ? toHalf(saturates ? withinHalf(single) : single)
           : kind == Bf16 ? toBfloat(single)
                          : std::bit_cast<u32>(single);
  }
};

std::optional<ConvertedType> typeNamed(StringRef name) {
  using enum ConvertedType::Kind;
  return llvm::StringSwitch<std::optional<ConvertedType>>(name)
      .Case("f32", ConvertedType{F32, 32})
      .Case("f16", ConvertedType{F16, 16})
      .Case("bf16", ConvertedType{Bf16, 16})
      .Case("fp8", ConvertedType{Small, 8, SmallFloat::E4M3})
      .Case("bf8", ConvertedType{Small, 8, SmallFloat::E5M2})
      .Case("fp6", ConvertedType{Small, 6, SmallFloat::E2M3})
      .Case("bf6", ConvertedType{Small, 6, SmallFloat::E3M2})
      .Case("fp4", ConvertedType{Small, 4, SmallFloat::E2M1})
      .Default(std::nullopt);
}

struct ScaledConversion {
  int elements = 1;
  ConvertedType from, to;
  /// f32 elements on their way down come from two operands in turn.
  llvm::SmallVector<Operand, 2> sources;
  Operand scale, result;
};

u32 wordOf(const AmdWave& wave, const Operand& operand, int word, int lane) {
  return operand.kind == Operand::Vector ? wave.vectors(operand)[word][lane] : wave.read(operand);
}

/// Applies `neg` and `abs`, which only f32 operands have.
u32 withSign(u32 bits, const Operand& operand) {
  return (operand.absolute ? bits & 0x7fffffff : bits) ^ (operand.negate ? 0x80000000 : 0);
}

u32 readElement(const AmdWave& wave, const Operand& operand, int bits, int element, int lane) {
  const int first = operand.shift + element * bits;
  const u64 pair = wordOf(wave, operand, first / 32, lane) |
                   u64{wordOf(wave, operand, (first + bits - 1) / 32, lane)} << 32;
  return withSign(pair >> first % 32 & lowBits(bits), operand);
}

void writeElement(Register* to, int first, int bits, u32 code, int lane) {
  const u64 field = lowBits(bits) << first % 32, placed = u64{code} << first % 32;
  for (int word = 0; word < 2 && field >> 32 * word != 0; ++word) {
    u32& kept = to[first / 32 + word][lane];
    kept = (kept & ~(field >> 32 * word)) | placed >> 32 * word;
  }
}

/// Only a scale's exponent counts, and it is read as an E8M0: 0 is 2^-127, and 255 is NaN.
f64 powerOf(u32 scale) {
  const u64 exponent = scale >> 23 & 0xff;
  return exponent == 0xff ? std::numeric_limits<f64>::quiet_NaN()
                          : std::bit_cast<f64>((exponent + 1023 - 127) << 52);
}

void convert(const ScaledConversion& form, AmdWave& wave) {
  const int ways = form.sources.size();
  const bool narrows = form.to.kind == ConvertedType::Small;
  forEachLane(wave.exec(), [&](int lane) {
    const f64 power = powerOf(wordOf(wave, form.scale, 0, lane));
    // The result may overlap the sources.
    std::array<u32, kMostElements> codes;
    for (int i = 0; i < form.elements; ++i) {
      const f64 value = form.from.valueOf(
          readElement(wave, form.sources[i % ways], form.from.bits, i / ways, lane));
      codes[i] = form.to.codeOf(narrows ? value / power : value * power, wave.clampsOverflow());
    }
    for (int i = 0; i < form.elements; ++i) {
      writeElement(wave.vectors(form.result), form.result.shift + i * form.to.bits, form.to.bits,
                   codes[i], lane);
    }
  });
}

/// The first bits of `op_sel` number the source's part, and its last ones the result's. A pair of
/// fp4 is one of four bytes, so it takes two bits; a half takes one.
void applyPartSelects(Statement& statement, ScaledConversion& form) {
  const int count = form.sources.size() == 2 || form.to.bits == 4 ? 4 : 3;
  unsigned selects = statement.bits("op_sel");
  const auto take = [&](Operand& operand, int width, bool fromTop) {
    const int needed = width >= 32 ? 0 : width == 16 ? 1 : 2;
    const int first = fromTop ? count - needed : 0;
    operand.shift = width * static_cast<int>(selects >> first & lowBits(needed));
    selects &= ~(lowBits(needed) << first);
  };
  take(form.sources[0], form.elements * form.from.bits, false);
  take(form.result, form.elements * form.to.bits, true);
  if (selects != 0) statement.refuse("this op_sel");
  if (form.elements * form.to.bits < 32) statement.reads(form.result);
}

void takeOperands(Statement& statement, ScaledConversion& form) {
  form.result = statement.vectorDestination();
  const bool isF32 = form.from.kind == ConvertedType::F32;
  const int ways = isF32 ? 2 : 1, sourceBits = form.elements / ways * form.from.bits;
  for (int i = 0; i < ways; ++i) {
    const Operand& source = form.sources.emplace_back(statement.source({}, isF32));
    // It is not known which of several wide elements an inline constant reaches.
    const bool isPlain = sourceBits <= 32 && form.from.bits != 16;
    const bool isZero = source.kind == Operand::Constant && source.value == 0;
    if (source.kind == Operand::Constant && !isPlain && !isZero) statement.refuse("a constant");
  }
  form.scale = statement.source({}, true);
}

}  // namespace

Action decodeScaledConversion(Statement& statement) {
  StringRef name = statement.mnemonic;
  if (!name.consume_front("v_cvt_scalef32_")) return nullptr;
  ScaledConversion form;
  if (name.consume_front("pk_")) form.elements = 2;
  if (name.consume_front("pk32_") || name.consume_front("2xpk16_")) form.elements = kMostElements;
  // The stochastic forms, which start with `sr`, name no type here.
  const auto to = typeNamed(name.split('_').first), from = typeNamed(name.split('_').second);
  if (!to || !from) return nullptr;
  form.to = *to;
  form.from = *from;
  takeOperands(statement, form);
  applyPartSelects(statement, form);
  statement.isPure = true;
  statement.info.kind = InstructionClass::Vector;
  return [form = std::move(form)](AmdWave& wave) { convert(form, wave); };
}

}  // namespace lanewise::emulator::amdgpu

#include "emulator/amdgpu/alu/vector_operation.h"

#include <cstring>

#include "emulator/small_float.h"

namespace lanewise::emulator::amdgpu {
namespace {

template <class Value>
[[gnu::always_inline]] inline void fill(u32* __restrict to, int lanes, Value value) {
  for (int lane = 0; lane < (lanes & ~31); ++lane) [[clang::always_inline]]
    to[lane] = value(lane);
}

template <class Change>
[[gnu::always_inline]] inline void update(u32* words, int lanes, Change change) {
  for (int lane = 0; lane < (lanes & ~31); ++lane) [[clang::always_inline]]
    words[lane] = change(words[lane]);
}

/// Lane by lane, whether its bit of `mask` is set. 32-bit shifts vectorise better than one of 64.
[[gnu::always_inline]] inline u32 bitFor(LaneMask mask, int lane) {
  return (lane < 32 ? static_cast<u32>(mask) : static_cast<u32>(mask >> 32)) >> (lane & 31) & 1;
}

u32 flushDenormal(u32 bits) { return (bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits; }

/// The low or high words of a source, in `spare` unless they lie ready in a register.
LW_VECTORISED const u32* rawWords(const AmdWave& wave, const VectorSource& source, int word,
                                  u32* spare) {
  const Operand& operand = source.operand;
  if (operand.kind == Operand::Vector) return wave.vectors(operand)[word].data();
  const bool clamps = operand.kind == Operand::FloatModes && wave.clampsOverflow();
  const u64 value = wave.read(operand) | (clamps ? kClampsOverflow : 0);
  if (source.type.kind == ValueType::Flag) {
    fill(spare, wave.lanes, [&](int lane) { return bitFor(value, lane); });
  } else if (operand.kind == Operand::LaneNumber) {
    fill(spare, wave.lanes, [](int lane) { return lane; });
  } else {
    fill(spare, wave.lanes, [&](int /*lane*/) { return value >> 32 * word; });
  }
  return spare;
}

/// Applies selects and modifiers to the word that holds the sign.
LW_VECTORISED const u32* modified(const AmdWave& wave, const VectorSource& source, const u32* words,
                                  u32* spare) {
  const Operand& operand = source.operand;
  const ValueType type = source.type;
  const int bits = std::min(type.bits, 32);
  const bool isFloat = type.kind == ValueType::Float;
  const bool selects = source.selectedBits < 32 || operand.shift != 0;
  const bool flushes = isFloat && type.bits == 32 && wave.flushesF32Denormals();
  if (type.kind == ValueType::Flag ||
      (bits == 32 && !selects && !operand.negate && !operand.absolute && !flushes)) {
    return words;
  }

  const int lanes = wave.lanes;
  if (words != spare) std::memcpy(spare, words, lanes * sizeof(u32));
  const auto extract = [&](int shift, int width, bool isSigned) __attribute__((always_inline)) {
    const u32 keep = isSigned ? ~0U : lowBits(width);
    update(spare, lanes, [=](u32 word) {
      return static_cast<i32>(word >> shift << (32 - width)) >> (32 - width) & keep;
    });
  };
  if (selects) extract(operand.shift, source.selectedBits, operand.signExtend);
  if (operand.negate || operand.absolute) {
    const u32 sign = 1U << (bits - 1);
    const u32 keep = operand.absolute ? ~sign : ~0U, flip = operand.negate ? sign : 0;
    update(spare, lanes, [=](u32 word) { return (word & keep) ^ flip; });
  }
  if (isFloat && bits == 16) {
    update(spare, lanes, [](u32 word) { return std::bit_cast<u32>(fromHalf(word)); });
  } else if (bits < 32) {
    extract(0, bits, type.kind == ValueType::Signed);
  } else if (flushes) {
    update(spare, lanes, [](u32 word) { return flushDenormal(word); });
  }
  return spare;
}

/// Returns the lanes that are to be written.
LaneMask permute(const Dpp& dpp, const AmdWave& wave, const u32* words, u32* to) {
  const LaneMask readable = dpp.readsInactive ? lowBits(wave.lanes) : wave.exec();
  LaneMask written = 0;
  for (int lane = 0; lane < wave.lanes; ++lane) {
    const bool exists = dpp.from[lane] >= 0 && hasLane(readable, dpp.from[lane]);
    to[lane] = exists ? words[dpp.from[lane]] : 0;
    written |= LaneMask{exists || dpp.zeroesMissing} << lane;
  }
  return written & dpp.enabled;
}

template <class T>
T scaledAndClamped(T value, const VectorOperation& operation) {
  value *= operation.scale;
  return !operation.clamps ? value : value > 0 ? std::min<T>(value, 1) : 0;
}

LW_VECTORISED void finishFloats(const VectorOperation& operation, const AmdWave& wave,
                                VectorOperation::Results& results) {
  u32 *low = results.low.data(), *high = results.high.data();
  const int bits = operation.resultType.bits;
  if (operation.clamps || operation.scale != 1) {
    for (int lane = 0; lane < wave.lanes; ++lane) {
      if (bits == 64) {
        toWords(scaledAndClamped(fromWords<f64>(low, high, lane), operation), low, high, nullptr,
                lane);
      } else {
        toWords(scaledAndClamped(fromWords<f32>(low, high, lane), operation), low, high, nullptr,
                lane);
      }
    }
  }
  if (bits == 16 && wave.clampsOverflow()) {
    update(low, wave.lanes, [](u32 word) { return toHalf(withinHalf(std::bit_cast<f32>(word))); });
  } else if (bits == 16) {
    update(low, wave.lanes, [](u32 word) { return toHalf(std::bit_cast<f32>(word)); });
  } else if (bits == 32 && wave.flushesF32Denormals()) {
    update(low, wave.lanes, [](u32 word) { return flushDenormal(word); });
  }
}

/// Writes the `field` bits of the lanes in `mask`.
LW_VECTORISED void merge(u32* __restrict to, const u32* __restrict from, LaneMask mask, u32 field,
                         int lanes) {
  if (mask == lowBits(lanes) && field == ~0U) {
    for (int lane = 0; lane < lanes; lane += 32)
      std::memcpy(to + lane, from + lane, 32 * sizeof(u32));
    return;
  }
  for (int lane = 0; lane < (lanes & ~31); ++lane) {
    to[lane] ^= (to[lane] ^ from[lane]) & field & -bitFor(mask, lane);
  }
}

LW_VECTORISED LaneMask gatherFlags(const u32* flags, int lanes) {
  LaneMask mask = 0;
  for (int base = 0; base < lanes; base += 32) {
    u32 half = 0;
    for (int lane = 0; lane < 32; ++lane) half |= flags[base + lane] << lane;
    mask |= LaneMask{half} << base;
  }
  return mask;
}

}  // namespace

LW_VECTORISED void VectorOperation::compute(const AmdWave& wave, Results& results) const {
  std::array<Register, kMaxSources> low, high;
  LaneOperands operands{.resultLow = results.low.data(),
                        .resultHigh = results.high.data(),
                        .resultFlag = results.flag.data()};
  results.lanes = isScalar ? 1 : wave.exec();
  for (int i = 0; i < sourceCount; ++i) {
    const VectorSource& source = sources[i];
    const bool isWide = source.type.bits == 64;
    operands.low[i] = rawWords(wave, source, 0, low[i].data());
    if (isWide) operands.high[i] = rawWords(wave, source, 1, high[i].data());
    if (i == 0 && dpp) {
      results.lanes &= permute(*dpp, wave, operands.low[0], low[0].data());
      if (isWide) permute(*dpp, wave, operands.high[0], high[0].data());
      operands.low[0] = low[0].data();
      operands.high[0] = high[0].data();
    }
    const u32*& signWords = isWide ? operands.high[i] : operands.low[i];
    signWords = modified(wave, source, signWords, (isWide ? high : low)[i].data());
  }
  function(operands, wave.lanes);

  if (resultType.kind == ValueType::Float) finishFloats(*this, wave, results);
  if (resultBits == 32) return;
  const u32 keep = rest == Rest::Sign ? ~0U : lowBits(resultBits);
  update(results.low.data(), wave.lanes,
         [keep, spare = 32 - resultBits, shift = result.shift](u32 word) {
           return (static_cast<i32>(word << spare) >> spare & keep) << shift;
         });
}

void VectorOperation::commit(AmdWave& wave, const Results& results) const {
  if (result.kind == Operand::Vector) {
    const u32 field = rest == Rest::Kept ? lowBits(resultBits) << result.shift : ~0U;
    Register* to = wave.vectors(result);
    merge(to[0].data(), results.low.data(), results.lanes, field, wave.lanes);
    if (resultType.bits == 64)
      merge(to[1].data(), results.high.data(), results.lanes, ~0U, wave.lanes);
  } else if (result.kind == Operand::Scalar) {
    wave.write(result, results.low[0]);
  }
  if (flags[0].kind == Operand::Off) return;
  const LaneMask mask = gatherFlags(results.flag.data(), wave.lanes) & results.lanes;
  wave.write(flags[0], mask);
  if (flags[1].kind != Operand::Off) wave.write(flags[1], mask);
}

}  // namespace lanewise::emulator::amdgpu

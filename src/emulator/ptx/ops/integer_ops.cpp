// Integer arithmetic.

#include <algorithm>

#include "emulator/ptx/decoder.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr std::string_view kScalars = "u32 u16 u64 s16 s32 s64";
constexpr std::string_view kScalarsAndPairs = "u32 u16 u64 s16 s32 s64 u16x2 s16x2";

/// `make` is given a value of the C++ type that stands for one element.
template <class Make>
Computation forType(const Type& type, Make make) {
  const auto either = [&](auto withSign, auto without) {
    return type.isSigned() ? make(withSign) : make(without);
  };
  if (type.elementBits() == 16) return either(int16_t{0}, uint16_t{0});
  if (type.elementBits() == 32) return either(int32_t{0}, uint32_t{0});
  return either(int64_t{0}, uint64_t{0});
}

/// Applies a binary computation on 16 bits to both halves of a register.
Computation onBothHalves(const Computation& compute) {
  return [=](const Values& values) {
    std::array<Register, 3> high;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int i = 0; i < 2; ++i) high[i][lane] = (*values.in[i])[lane] >> 16;
    }
    const std::array<const Register*, 2> in = {high.data(), &high[1]};
    compute({in.data(), &high[2]});
    compute(values);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      (*values.out)[lane] = ((*values.out)[lane] & 0xffff) | high[2][lane] << 16;
    }
  };
}

void setBinary(Decoder& d, const Type& type, const Computation& compute) {
  if (type.elements == 2) d.needTarget(90);
  d.operands(type, 2);
  d.instruction.compute = type.elements == 2 ? onBothHalves(compute) : compute;
}

template <class Function>
void binary(Decoder& d, const Type& type, Function function) {
  setBinary(d, type, forType(type, [&]<class T>(T) { return eachLane<T, T>(function); }));
}

/// For an operation whose low bits depend neither on the sign nor on higher bits.
template <class Function>
void wrapping(Decoder& d, const Type& type, Function function) {
  setBinary(d, type,
            type.bits == 64 ? eachLane<uint64_t, uint64_t>(function)
                            : eachLane<uint32_t, uint32_t>(function));
}

/// The carry flag is a hidden last source and result.
template <class Function>
void withCarry(Decoder& d, const Type& type, bool carriesIn, bool carriesOut) {
  d.operands(type, 2);
  d.instruction.sources.push_back(carriesIn ? d.names.carry : d.names.constant(0, 1));
  if (carriesOut) d.instruction.results.push_back(d.names.carry);
  d.instruction.compute = [bits = type.bits](const Values& values) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const __uint128_t a = get<uint64_t>(*values.in[0], lane) & lowBits(bits);
      const __uint128_t b = get<uint64_t>(*values.in[1], lane) & lowBits(bits);
      const __uint128_t result = Function()(a, b + ((*values.in[2])[lane] & 1));
      put(values.out[0], lane, static_cast<uint64_t>(result));
      put(values.out[1], lane, (result >> bits & 1) != 0);
    }
  };
}

template <class Function, bool CarriesIn>
void addOrSubtract(Decoder& d) {
  if (const bool carriesOut = d.take("cc"); CarriesIn || carriesOut) {
    return withCarry<Function>(d, d.type("u32 s32 u64 s64"), CarriesIn, carriesOut);
  }
  if (!d.take("sat")) return wrapping(d, d.type(kScalarsAndPairs), Function());
  setBinary(
      d, d.type("s32"), eachLane<int32_t, int32_t>([](int64_t a, int64_t b) {
        return static_cast<int32_t>(std::clamp<int64_t>(Function()(a, b), INT32_MIN, INT32_MAX));
      }));
}

template <class T>
auto fullProduct(T a, T b) {
  if constexpr (sizeof(T) < 8) {
    return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  } else {
    return static_cast<__uint128_t>(a) * static_cast<__uint128_t>(b);
  }
}

/// `mad.cc` and `madc`, of which long multiplications are made.
void multiplyWithCarry(Decoder& d, bool carriesIn, bool carriesOut) {
  const bool isHigh = d.needOneOf({"lo", "hi"}) == 1;
  const Type type = d.type("u32 s32 u64 s64");
  d.operands(type, 3);
  d.instruction.sources.push_back(carriesIn ? d.names.carry : d.names.constant(0, 1));
  if (carriesOut) d.instruction.results.push_back(d.names.carry);
  d.instruction.compute = [isHigh, bits = type.bits,
                           isSigned = type.isSigned()](const Values& values) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const auto source = [&](int i) {
        return extend(get<uint64_t>(*values.in[i], lane), bits, isSigned);
      };
      const __uint128_t product =
          isSigned ? fullProduct<int64_t>(source(0), source(1)) : fullProduct(source(0), source(1));
      const __uint128_t sum = (product >> (isHigh ? bits : 0) & lowBits(bits)) +
                              (source(2) & lowBits(bits)) + ((*values.in[3])[lane] & 1);
      put(values.out[0], lane, static_cast<uint64_t>(sum));
      put(values.out[1], lane, (sum >> bits & 1) != 0);
    }
  };
}

/// `mul` adds a hidden zero.
template <bool Adds>
void multiply(Decoder& d) {
  enum Part { Low, High, Wide };
  if (Adds && d.take("cc")) return multiplyWithCarry(d, false, true);
  const int part = d.needOneOf({"lo", "hi", "wide"});
  const Type type = d.type(part == Wide ? "u32 u16 s16 s32" : kScalars);
  const Type sum = bitsType(part == Wide ? 2 * type.bits : type.bits);
  d.operands(sum, {type, type});
  if (Adds) {
    d.source(sum);
  } else {
    d.instruction.sources.push_back(d.names.constant(0, sum.bits));
  }
  d.instruction.compute = forType(type, [&]<class T>(T) {
    using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    if (part == Low) return eachLane<T, T, Word>([](Word a, Word b, Word c) { return a * b + c; });
    if (part == High) {
      return eachLane<T, T, Word>([](T a, T b, Word c) {
        return static_cast<Word>(fullProduct(a, b) >> 8 * sizeof(T)) + c;
      });
    }
    return eachLane<T, T, uint64_t>(
        [](T a, T b, uint64_t c) { return static_cast<uint64_t>(fullProduct(a, b)) + c; });
  });
}

template <class T>
T negated(T value) {
  return static_cast<T>(-static_cast<uint64_t>(value));
}

// Dividing by zero gives an unspecified value, and no fault.
void divide(Decoder& d) {
  binary(d, d.type(kScalars), []<class T>(T a, T b) -> T {
    if (b == 0) return -1;
    return std::is_signed_v<T> && b == T(-1) ? negated(a) : a / b;
  });
}

void remainder(Decoder& d) {
  binary(d, d.type(kScalars), []<class T>(T a, T b) -> T {
    if (b == 0) return -1;
    return std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
  });
}

template <bool IsMaximum>
void minimumOrMaximum(Decoder& d) {
  if (!d.take("relu")) {
    return binary(d, d.type(kScalarsAndPairs),
                  [](auto a, auto b) { return (a < b) != IsMaximum ? a : b; });
  }
  d.needTarget(90);
  const Type type = d.type("s32 s16x2");
  const auto clamped = [](int a, int b) { return std::max((a < b) != IsMaximum ? a : b, 0); };
  setBinary(d, type,
            type.elements == 2 ? eachLane<int16_t, int16_t>(clamped)
                               : eachLane<int32_t, int32_t>(clamped));
}

template <class Function>
void unary(Decoder& d, Function function) {
  const Type type = d.type("s32 s16 s64");
  d.operands(type, 1);
  d.instruction.compute = type.bits == 16   ? eachLane<int16_t>(function)
                          : type.bits == 32 ? eachLane<int32_t>(function)
                                            : eachLane<int64_t>(function);
}

/// `dp4a` multiplies four bytes by four, and `dp2a` two halves by the low or high two bytes.
template <int Terms>
void dotProduct(Decoder& d) {
  constexpr int kBits = 32 / Terms;
  const int firstByte = Terms == 2 ? 2 * d.needOneOf({"lo", "hi"}) : 0;
  const bool aIsSigned = d.type("u32 s32").isSigned(), bIsSigned = d.type("u32 s32").isSigned();
  d.operands(kB32, 3);
  d.instruction.compute = [=](const Values& values) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      uint32_t sum = (*values.in[2])[lane];
      for (int i = 0; i < Terms; ++i) {
        sum += extend((*values.in[0])[lane] >> kBits * i, kBits, aIsSigned) *
               extend((*values.in[1])[lane] >> 8 * (firstByte + i), 8, bIsSigned);
      }
      put(*values.out, lane, sum);
    }
  };
}

void shiftRight(Decoder& d) {
  const Type type = d.type("u32 u16 u64 s16 s32 s64 b16 b32 b64");
  d.operands(type, {type, kB32});
  d.instruction.compute = forType(type, []<class T>(T) {
    return eachLane<T, uint32_t>([](T a, uint32_t count) -> T {
      constexpr uint32_t kBits = 8 * sizeof(T);
      return count >= kBits && std::is_unsigned_v<T> ? 0 : a >> std::min(count, kBits - 1);
    });
  });
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"add", addOrSubtract<std::plus<>, false>},
    {"addc", addOrSubtract<std::plus<>, true>},
    {"sub", addOrSubtract<std::minus<>, false>},
    {"subc", addOrSubtract<std::minus<>, true>},
    {"mul", multiply<false>},
    {"mad", multiply<true>},
    {"madc", [](Decoder& d) { multiplyWithCarry(d, true, d.take("cc")); }},
    {"div", divide},
    {"rem", remainder},
    {"min", minimumOrMaximum<false>},
    {"max", minimumOrMaximum<true>},
    {"neg", [](Decoder& d) { unary(d, [](auto a) { return negated(a); }); }},
    {"abs", [](Decoder& d) { unary(d, [](auto a) { return a < 0 ? negated(a) : a; }); }},
    {"dp4a", dotProduct<4>},
    {"dp2a", dotProduct<2>},
    {"shr", shiftRight},
});

}  // namespace

std::span<const Opcode> integerOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx

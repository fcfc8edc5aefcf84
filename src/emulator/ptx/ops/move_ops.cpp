// Moves, comparisons and selection.

#include "emulator/ptx/decoder.h"
#include "emulator/ptx/ops/reals.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr std::string_view kMovable = "b32 b16 b64 u16 u32 u64 s16 s32 s64 f32 f64";

LW_VECTORISED void pack(const Values& values, int count, int bits) {
  std::array<uint64_t, kWarpSize> packed = {};
  for (int i = 0; i < count; ++i) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      packed[lane] |= (get<uint64_t>(*values.in[i], lane) & lowBits(bits)) << i * bits;
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) put(*values.out, lane, packed[lane]);
}

LW_VECTORISED void unpack(const Values& values, int count, int bits) {
  const Register from = *values.in[0];
  for (int i = 0; i < count; ++i) {
    const uint32_t* words = &from[i * bits / 32 * kWarpSize];
    for (int lane = 0; lane < kWarpSize; ++lane) values.out[i][lane] = words[lane] >> i * bits % 32;
  }
}

int partsOf(const Operand* operand) {
  return operand != nullptr && operand->kind == Operand::Kind::Vector ? operand->parts.size() : 1;
}

void move(Decoder& d) {
  const Type type = d.type(fmt::format("{} pred", kMovable));
  const int results = partsOf(d.peek(0)), sources = partsOf(d.peek(1));
  const int count = results * sources, bits = type.bits / count;
  d.instruction.renames = true;
  if (count == 1) {
    d.resultVector(type, 1);
    d.source(type);
    d.instruction.compute = [](const Values& values) { *values.out = *values.in[0]; };
    return;
  }
  if ((count != 2 && count != 4) || bits < 8 || results == sources) {
    return d.refuse("packs or unpacks two or four parts, of 8 bits or more");
  }
  d.resultVector(results > 1 ? bitsType(bits) : type, results);
  d.sourceVector(sources > 1 ? bitsType(bits) : type, sources);
  d.instruction.compute = [=](const Values& values) {
    (sources > 1 ? pack : unpack)(values, count, bits);
  };
}

void select(Decoder& d) {
  const Type type = d.type(kMovable);
  d.operands(type, {type, type, kPredicate});
  const auto pick = [](auto a, auto b, bool condition) { return condition ? a : b; };
  d.instruction.compute = type.bits == 64 ? eachLane<uint64_t, uint64_t, bool>(pick)
                                          : eachLane<uint32_t, uint32_t, bool>(pick);
}

// A comparison is the set of outcomes for which it holds.
constexpr uint32_t kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8;
using Outcomes = std::array<uint32_t, kWarpSize>;

template <class T>
uint32_t outcome(T a, T b) {
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

LW_VECTORISED Outcomes compare(const Values& values, const Type type, int element, bool flush) {
  Outcomes outcomes;
  if (type.isFloat()) {
    const Reals a = widen(*values.in[0], type, element, flush);
    const Reals b = widen(*values.in[1], type, element, flush);
    for (int lane = 0; lane < kWarpSize; ++lane) outcomes[lane] = outcome(a[lane], b[lane]);
    return outcomes;
  }
  // Flipping the sign bits orders signed values as unsigned ones.
  const uint64_t sign = type.isSigned() ? 1ULL << (type.bits - 1) : 0, mask = lowBits(type.bits);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    outcomes[lane] = outcome((get<uint64_t>(*values.in[0], lane) & mask) ^ sign,
                             (get<uint64_t>(*values.in[1], lane) & mask) ^ sign);
  }
  return outcomes;
}

uint32_t comparisonOf(Decoder& d, const Type& type) {
  if (type.isFloat()) {
    return 1 + d.needOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu",
                            "gtu", "neu", "geu"});
  }
  if (type.kind == Type::Unsigned) {
    if (const auto index = d.takeOneOf({"lo", "ls", "hi", "hs"})) {
      return std::array{kLess, kLess | kEqual, kGreater, kGreater | kEqual}[*index];
    }
  }
  return 1 + d.needOneOf({"lt", "eq", "le", "gt", "ne", "ge"});
}

/// What `setp` and `set` share: a comparison, perhaps combined with a third operand.
struct Test {
  Type type;
  uint32_t holdsFor = 0;
  bool flush = false;
  /// Bit `2 * third + compared` is the result. With no third operand it is `compared`.
  uint32_t truthTable = 0b1010;

  Test(Decoder& d, const Type& compared)
      : type(compared), holdsFor(comparisonOf(d, type)), flush(type.isFloat() && d.take("ftz")) {
    d.source(type);
    d.source(type);
    if (const auto combine = d.takeOneOf({"and", "or", "xor"})) {
      truthTable = std::array{0b1000, 0b1110, 0b0110}[*combine];
      if (d.negatableSource()) truthTable = truthTable >> 2 | (truthTable & 3) << 2;
    } else {
      d.instruction.sources.push_back(d.names.constant(0, 1));
    }
  }

  LW_VECTORISED void run(const Values& values, int element, bool inverted, Register& to) const {
    const Outcomes outcomes = compare(values, type, element, flush);
    const uint32_t holds = inverted ? ~holdsFor : holdsFor, table = truthTable;
    const Register third = *values.in[2];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      to[lane] = table >> (2 * (third[lane] & 1) + ((outcomes[lane] & holds) != 0 ? 1 : 0)) & 1;
    }
  }
};

Type comparedType(Decoder& d) { return d.type(fmt::format("{} f16 f16x2 bf16 bf16x2", kMovable)); }

/// A second result is for the upper element if there is one, and else for the opposite comparison.
void setPredicate(Decoder& d) {
  d.resultAndPredicate(kPredicate);
  const Test test(d, comparedType(d));
  d.instruction.compute = [=, both = d.instruction.results.size() == 2](const Values& values) {
    test.run(values, 0, false, values.out[0]);
    if (both) test.run(values, test.type.elements - 1, test.type.elements == 1, values.out[1]);
  };
}

/// True is 1.0 in a float, and all ones in an integer.
void setValue(Decoder& d) {
  const Type to = d.type("u32 s32 u16 s16 f32 f16 f16x2 bf16 bf16x2");
  d.result(to);
  const Test test(d, comparedType(d));
  const int bits = to.bits / test.type.elements;
  const uint32_t truth = !to.isFloat()                   ? lowBits(bits)
                         : to.format == FloatFormat::F16 ? 0x3c00
                                                         : 0x3f800000 >> (32 - bits);
  d.instruction.compute = [=](const Values& values) {
    values.out->fill(0);
    for (int element = 0; element < test.type.elements; ++element) {
      Register holds;
      test.run(values, element, false, holds);
      for (int lane = 0; lane < kWarpSize; ++lane) {
        (*values.out)[lane] |= holds[lane] * truth << element * bits;
      }
    }
  };
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"mov", move},
    {"selp", select},
    {"setp", setPredicate},
    {"set", setValue},
});

}  // namespace

std::span<const Opcode> moveOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx

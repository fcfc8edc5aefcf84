// `mma.sync`, `ldmatrix` and `stmatrix`, after the PTX manual's figures of their fragments.
//
// A warp is eight groups of four threads. With `e` elements in a register, a group holds 4e values
// of k, and thread t of group g holds, as element i of register r:
//
//   A   row g + 8 * (r % (m / 8))   k = 4e * (r / (m / 8)) + e * t + i
//   B   column g                    k = 4e * r + e * t + i
//
// Its j-th element of C or D is at row g + 8 * (j / 2) and column 2t + j % 2.

#include <algorithm>
#include <cmath>

#include "emulator/ptx/ops/access.h"
#include "emulator/ptx/ops/mma.h"
#include "emulator/ptx/ops/reals.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr int kMostRows = 16, kDeepest = 32;

/// `values.in` has the registers of A, then those of B, then those of C.
///
/// Sums in doubles, where integers are exact, and rounds once. The manual leaves the order and the
/// rounding of a float sum open.
LW_VECTORISED void multiply(const Mma& mma, const Values& values) {
  std::array<std::array<double, kDeepest>, kMostRows> a;
  std::array<std::array<double, kColumns>, kDeepest> b;
  const Register* const* in = values.in;
  const int e = mma.a.elements, rowBlocks = mma.m / 8;
  for (int r = 0; r < mma.aRegisters(); ++r, ++in) {
    for (int i = 0; i < e; ++i) {
      const Reals x = elementsOf(**in, mma.a, i);
      const int row = 8 * (r % rowBlocks), k = 4 * e * (r / rowBlocks) + i;
      for (int g = 0; g < 8; ++g) {
#pragma unroll
        for (int t = 0; t < 4; ++t) a[row + g][k + e * t] = x[4 * g + t];
      }
    }
  }
  for (int r = 0; r < mma.bRegisters(); ++r, ++in) {
    for (int i = 0; i < e; ++i) {
      const Reals x = elementsOf(**in, mma.b, i);
      for (int g = 0; g < 8; ++g) {
#pragma unroll
        for (int t = 0; t < 4; ++t) b[4 * e * r + e * t + i][g] = x[4 * g + t];
      }
    }
  }
  // Lane 4g + t holds columns 2t and 2t + 1, so the two together make row g.
  for (int j = 0; j < mma.sums(); j += 2) {
    std::array<Reals, 2> sums;
    for (int i = 0; i < 2; ++i) {
      sums[i] = elementsOf(*in[(j + i) / mma.c.elements], mma.c, (j + i) % mma.c.elements);
    }
    std::array<std::array<double, kColumns>, 8> rows;
    for (int n = 0; n < 8 * kColumns; ++n) rows[n / kColumns][n % kColumns] = sums[n % 2][n / 2];
    for (int k = 0; k < mma.k; ++k) {
#pragma unroll
      for (int g = 0; g < 8; ++g) {
#pragma unroll
        for (int n = 0; n < kColumns; ++n)
          rows[g][n] = std::fma(a[4 * j + g][k], b[k][n], rows[g][n]);
      }
    }
    for (int n = 0; n < 8 * kColumns; ++n) sums[n % 2][n / 2] = rows[n / kColumns][n % kColumns];

    for (int i = 0; i < 2; ++i) {
      putSums(values.out[(j + i) / mma.d.elements], sums[i], mma, (j + i) % mma.d.elements);
    }
  }
}

/// The least target that has the instruction, if any has.
std::optional<int> leastTarget(const Mma& mma) {
  const int registersDeep = mma.k / (4 * mma.a.elements);
  if (mma.a == kF64)
    return mma.m == 8    ? (mma.k == 4 ? std::optional(80) : std::nullopt)
           : mma.k <= 16 ? std::optional(90)
                         : std::nullopt;
  if (registersDeep < 1 || registersDeep > 2 || (mma.m == 8 && mma.a.isFloat()))
    return std::nullopt;
  return mma.a.isFloat() && mma.a.elements == 4 ? 89 : 80;
}

void multiplyAccumulate(Decoder& d) {
  constexpr std::array<std::pair<int, int>, 6> kShapes = {
      {{8, 4}, {8, 16}, {16, 4}, {16, 8}, {16, 16}, {16, 32}}};
  takeWholeWarp(d);
  const auto [m, k] =
      kShapes[d.needOneOf({"m8n8k4", "m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"})];
  d.need("row");
  d.need("col");
  const Type sum = d.type("f32 f16 f64 s32");
  const Type a = d.type(sum == kF32     ? "f16 bf16 tf32 e4m3 e5m2"
                        : sum == kF64   ? "f64"
                        : sum.isFloat() ? "f16 e4m3 e5m2"
                                        : "s8 u8");
  const Type b = d.type(a.bits != 8 ? a.name : a.isFloat() ? "e4m3 e5m2" : "s8 u8");
  const Mma mma{m,
                k,
                packed(a),
                packed(b),
                packed(d.type(sum.name)),
                packed(sum),
                !sum.isFloat() && d.take("satfinite")};
  const std::optional<int> target = leastTarget(mma);
  if (!target) return d.refuse("is no shape that the emulator knows for these types");
  d.needTarget(*target);

  d.resultVector(mma.d, mma.sums() / mma.d.elements);
  d.sourceVector(bitsType(mma.a.bits), mma.aRegisters());
  d.sourceVector(bitsType(mma.b.bits), mma.bRegisters());
  d.sourceVector(mma.c, mma.sums() / mma.c.elements);
  d.info.kind = InstructionClass::Matrix;
  d.info.matrix = {.m = m, .n = kColumns, .k = k, .lhsBits = a.bits, .rhsBits = b.bits};
  d.instruction.compute = [mma](const Values& values) { multiply(mma, values); };
}

/// One register of a fragment, from an 8x8 matrix of 16-bit elements whose row r was loaded, as
/// four words, by lane `8 * matrix + r`.
Register fragmentOf(const Register* rows, int matrix, bool transposes) {
  Register to;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int g = lane / 4, t = lane % 4;
    if (!transposes) {
      to[lane] = rows[t][8 * matrix + g];
      continue;
    }
    const auto half = [&](int row) { return rows[g / 2][8 * matrix + row] >> g % 2 * 16 & 0xffff; };
    to[lane] = half(2 * t) | half(2 * t + 1) << 16;
  }
  return to;
}

/// What `ldmatrix` and `stmatrix` share. They move 8x8 matrices of 16-bit elements. Lane 8i + r
/// gives the address of row r of matrix i, and a fragment is laid out as one register of A.
struct MatrixTransfer {
  int count;
  bool transposes;
  Space space;

  explicit MatrixTransfer(Decoder& d)
      : count(1 << d.needOneOf({"x1", "x2", "x4"})),
        transposes(d.take("trans")),
        space(takeSpace(d)) {
    takeWholeWarp(d);
    d.need("m8n8");
    d.type("b16");
    if (space != Space::Shared && space != Space::Generic) d.refuse("works only on shared memory");
    d.info.bytesPerLane = 4 * count;
  }

  [[nodiscard]] Places rows(Warp& warp, const Address& address) const {
    const Places places = locate(warp, address, space, lowBits(8 * count), 16);
    if ((places.local | places.other) != 0)
      warp.fail(fault("a row's address is not in shared memory"));
    return places;
  }

  void setRows(Register* rows, int matrix, const Register& from) const {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int g = lane / 4, t = lane % 4;
      const auto half = [&](int group) { return from[4 * group + g / 2] >> g % 2 * 16 & 0xffff; };
      rows[t][8 * matrix + g] = transposes ? half(2 * t) | half(2 * t + 1) << 16 : from[lane];
    }
  }
};

void loadMatrices(Decoder& d) {
  const MatrixTransfer transfer(d);
  d.resultVector(kB32, transfer.count);
  const Address address = d.address(transfer.space);
  d.info.kind = InstructionClass::LdsRead;
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    Places places = transfer.rows(warp, address);
    if (places.shared != lowBits(8 * transfer.count)) return;
    Staging rows;
    warp.loadLds(*places.only(places.shared), rows.data());
    for (int i = 0; i < transfer.count; ++i) {
      Register undefined;
      if (warp.sanitizing()) undefined = fragmentOf(rows.undefined.data(), i, transfer.transposes);
      warp.write(instruction.results[i], lanes,
                 fragmentOf(rows.values.data(), i, transfer.transposes),
                 warp.sanitizing() ? &undefined : nullptr);
    }
  };
}

void storeMatrices(Decoder& d) {
  d.needTarget(90);
  const MatrixTransfer transfer(d);
  const Address address = d.address(transfer.space);
  d.sourceVector(kB32, transfer.count);
  d.info.kind = InstructionClass::LdsWrite;
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask) {
    Staging rows;
    for (int i = 0; i < transfer.count; ++i) {
      const Slot source = instruction.sources[1 + i];
      transfer.setRows(rows.values.data(), i, warp.values(source));
      if (warp.sanitizing()) transfer.setRows(rows.undefined.data(), i, warp.undefined(source));
    }
    Places places = transfer.rows(warp, address);
    if (const auto* access = places.only(places.shared)) warp.storeLds(*access, rows.data());
  };
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"mma", multiplyAccumulate},
    {"ldmatrix", loadMatrices},
    {"stmatrix", storeMatrices},
});

}  // namespace

LW_VECTORISED Reals elementsOf(const Register& from, const Type& type, int element) {
  if (type.isFloat()) return widen(from, type, element, false);
  const int bits = type.elementBits();
  const bool isSigned = type.isSigned();
  Reals values;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    values[lane] = static_cast<int32_t>(extend(from[lane] >> element * bits, bits, isSigned));
  }
  return values;
}

LW_VECTORISED void putSums(Register& to, const Reals& sums, const Mma& mma, int element) {
  if (mma.d.isFloat()) return narrow(to, sums, mma.d, element, {});
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto sum = static_cast<int64_t>(sums[lane]);
    to[lane] = mma.saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
  }
}

void takeWholeWarp(Decoder& d) {
  d.need("sync");
  d.need("aligned");
  d.instruction.convergence = Convergence::Whole;
}

std::span<const Opcode> matrixOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx

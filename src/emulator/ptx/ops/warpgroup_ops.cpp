// Hopper's `wgmma`. Four warps multiply 64 rows, and each does here what its 16 rows need: one
// `mma.sync` for every 8 columns, on fragments that it loads from shared memory as `ldmatrix`
// would.
//
// The product takes effect at once, so the sanitizer does not notice a missing `wgmma.wait_group`.

#include "emulator/ptx/ops/access.h"
#include "emulator/ptx/ops/mma.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr int kWarpsPerGroup = 4, kRowsPerWarp = 16;
constexpr int kCoreBytes = 16;  // A core matrix is 8 rows of so many bytes.

/// An operand in shared memory, after the PTX manual's "matrix descriptor" and its table of
/// canonical layouts.
class SharedOperand {
 public:
  SharedOperand(uint64_t descriptor, bool isTransposed)
      : start_(fieldOf(descriptor, 0)),
        leading_(fieldOf(descriptor, 16)),
        stride_(fieldOf(descriptor, 32)),
        swizzleBytes_(descriptor >> 62 == 0 ? kCoreBytes : 256 >> (descriptor >> 62)),
        isTransposed_(isTransposed) {}

  /// A row of the core matrix that is number `outer` along m or n, and number `inner` along k.
  [[nodiscard]] uint64_t addressOf(int outer, int inner, int row) const {
    const uint64_t cores = swizzleBytes_ / kCoreBytes;  // That lie side by side.
    uint64_t address = start_ + row * swizzleBytes_;
    if (cores == 1) {
      address += outer * stride_ + inner * leading_;
    } else if (isTransposed_) {
      address += outer % cores * kCoreBytes + outer / cores * leading_ + inner * stride_;
    } else {
      address += outer * stride_ + inner * uint64_t{kCoreBytes};
    }
    return address ^ address / 128 % cores * kCoreBytes;
  }

  /// The fragment of `height` by 2 core matrices from `outer` on, in the order of its registers.
  [[nodiscard]] Staging load(Warp& warp, int outer, int height) const {
    LaneAccess access{lowBits(16 * height), kCoreBytes};
    for (int lane = 0; lane < 16 * height; ++lane) {
      access.addresses[lane] = addressOf(outer + lane / 8 % height, lane / 8 / height, lane % 8);
    }
    Staging rows = {}, fragment = {};
    warp.loadLds(access, rows.data());
    for (int i = 0; i < 2 * height; ++i) {
      fragment.values[i] = fragmentOf(rows.values.data(), i, isTransposed_);
      if (warp.sanitizing())
        fragment.undefined[i] = fragmentOf(rows.undefined.data(), i, isTransposed_);
    }
    return fragment;
  }

 private:
  static uint64_t fieldOf(uint64_t descriptor, int first) {
    return (descriptor >> first & 0x3fff) << 4;
  }

  uint64_t start_, leading_, stride_, swizzleBytes_;
  bool isTransposed_;
};

struct GroupProduct {
  Mma mma;              ///< For 8 columns.
  std::vector<Slot> a;  ///< Four registers, or a descriptor.
  Slot b, addsToSums;
  bool transposesA = false, transposesB = false;
};

SharedOperand describedBy(Warp& warp, Slot slot, bool isTransposed) {
  warp.needDefined(slot, kWholeWarp, "a matrix descriptor");
  const auto descriptor = get<uint64_t>(warp.values(slot), 0);
  if ((descriptor >> 49 & 7) != 0) {
    warp.fail(badInput("the emulator does not support a matrix descriptor with a base offset"));
  }
  return {descriptor, isTransposed};
}

Staging inRegisters(const Warp& warp, std::span<const Slot> slots) {
  Staging staged = {};
  for (size_t i = 0; i < slots.size(); ++i) {
    staged.values[i] = warp.values(slots[i]);
    if (warp.sanitizing()) staged.undefined[i] = warp.undefined(slots[i]);
  }
  return staged;
}

/// Whether a row of A or a column of B has an undefined element. Two registers hold it, in the four
/// lanes of one group.
bool isTainted(const Register& first, const Register& second, int group) {
  uint32_t bits = 0;
  for (int lane = 4 * group; lane < 4 * group + 4; ++lane) bits |= first[lane] | second[lane];
  return bits != 0;
}

/// A sum is undefined if any of its terms is.
void spreadUndefined(const Mma& mma, const Staging& a, const Staging& b, Staging& sums) {
  const int bits = 32 / mma.d.elements;
  for (int j = 0; j < mma.sums(); ++j) {
    const uint32_t field = lowBits(bits) << j % mma.d.elements * bits;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      uint32_t& undefined = sums.undefined[j / mma.d.elements][lane];
      if ((undefined & field) != 0 ||
          isTainted(a.undefined[j / 2], a.undefined[j / 2 + 2], lane / 4) ||
          isTainted(b.undefined[0], b.undefined[1], lane % 4 * 2 + j % 2)) {
        undefined |= field;
      }
    }
  }
}

void execute(const GroupProduct& product, Warp& warp, std::span<const Slot> results) {
  const Staging a = product.a.size() > 1 ? inRegisters(warp, product.a)
                                         : describedBy(warp, product.a[0], product.transposesA)
                                               .load(warp, 2 * (warp.index() % kWarpsPerGroup), 2);
  const SharedOperand rhs = describedBy(warp, product.b, product.transposesB);
  warp.needDefined(product.addsToSums, kWholeWarp, "whether a product adds to its sums");
  const bool adds = warp.trueLanes(product.addsToSums) != 0;
  const size_t width = product.mma.sums() / product.mma.d.elements;
  for (size_t block = 0; block < results.size() / width; ++block) {
    const std::span<const Slot> slots = results.subspan(block * width, width);
    const Staging b = rhs.load(warp, static_cast<int>(block), 1);
    Staging sums = adds ? inRegisters(warp, slots) : Staging{};
    const std::array<const Register*, 10> in = {
        a.values.data(), &a.values[1],       &a.values[2],    &a.values[3],    b.values.data(),
        &b.values[1],    sums.values.data(), &sums.values[1], &sums.values[2], &sums.values[3]};
    std::array<Register, 4> out = {};
    multiply(product.mma, {in.data(), out.data(), kWholeWarp});
    if (warp.sanitizing()) spreadUndefined(product.mma, a, b, sums);
    for (size_t i = 0; i < width; ++i) {
      warp.write(slots[i], kWholeWarp, out[i], warp.sanitizing() ? &sums.undefined[i] : nullptr);
    }
  }
}

Mma takeTypes(Decoder& d) {
  const Type sum = d.type("f32 f16 s32");
  const Type a = d.type(sum == kF32     ? "f16 bf16 tf32 e4m3 e5m2"
                        : sum.isFloat() ? "f16 e4m3 e5m2"
                                        : "s8 u8");
  const Type b = d.type(a.bits != 8 ? a.name : a.isFloat() ? "e4m3 e5m2" : "s8 u8");
  return {kRowsPerWarp, 2 * 8 * kCoreBytes / a.bits,          packed(a), packed(b), packed(sum),
          packed(sum),  !sum.isFloat() && d.take("satfinite")};
}

int takeColumns(Decoder& d, int k) {
  for (int n = kColumns; n <= 256; n += kColumns) {
    if (d.take(fmt::format("m64n{}k{}", n, k))) return n;
  }
  d.refuse(fmt::format("needs a shape from .m64n8k{0} to .m64n256k{0}", k));
  return kColumns;
}

void multiplyInGroup(Decoder& d) {
  GroupProduct product{takeTypes(d)};
  const Mma& mma = product.mma;
  const int columns = takeColumns(d, mma.k);
  d.resultVector(mma.d, columns / kColumns * mma.sums() / mma.d.elements);
  const bool isShared = d.peek() == nullptr || d.peek()->kind != Operand::Kind::Vector;
  isShared ? d.sourceVector(kB64, 1) : d.sourceVector(kB32, mma.aRegisters());
  product.a = d.instruction.sources;
  product.b = d.source(kB64);
  product.addsToSums = d.source(kPredicate);
  for (int i = 0; i < 2 && mma.a.isFloat(); ++i) {
    if (d.literal() != 1) d.refuse("is not emulated with a negated operand");
  }
  if (mma.a.elementBits() == 16) {
    product.transposesA = isShared && d.literal() != 0;
    product.transposesB = d.literal() != 0;
  }
  d.info.kind = InstructionClass::Matrix;
  d.info.matrix = {.m = mma.m,
                   .n = columns,
                   .k = mma.k,
                   .lhsBits = mma.a.elementBits(),
                   .rhsBits = mma.b.elementBits()};
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask /*lanes*/) {
    execute(product, warp, instruction.results);
  };
}

void warpgroup(Decoder& d) {
  enum Form { Multiply, Fence, Commit, Wait };
  d.needTarget(90);
  takeWholeWarp(d);
  const int form = d.needOneOf({"mma_async", "fence", "commit_group", "wait_group"});
  if (form == Multiply) return multiplyInGroup(d);
  if (form == Wait) d.literal();
  d.info.kind = InstructionClass::Other;
  d.instruction.effect = [](Warp&, const Instruction&, LaneMask) {};
}

constexpr auto kOpcodes = std::to_array<Opcode>({{"wgmma", warpgroup}});

}  // namespace

std::span<const Opcode> warpgroupOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx

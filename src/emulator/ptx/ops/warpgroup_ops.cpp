// Hopper's `wgmma`. Four warps multiply 64 rows, and each works out its own 16 here. Its sums, and
// A if that is in registers, are laid out as those of `mma.sync` are, once for every 8 columns.
//
// A product takes effect at once, with a stamp that lets the sanitizer judge it.

#include <cmath>
#include <cstring>

#include "emulator/ptx/ops/mma.h"
#include "emulator/ptx/warp.h"

namespace lanewise::emulator::ptx {
namespace {

constexpr int kRowsPerWarp = 16;
constexpr int kCoreRows = 8, kCoreBytes = 16;  // Of a core matrix.
constexpr int kDepthBytes = 2 * kCoreBytes;    // Along k, in every type.

/// Up to 32 rows of A or columns of B, one in each lane.
struct Panel {
  std::array<Register, kDepthBytes / 4> words = {};  ///< Along k.
  uint32_t undefined = 0;                            ///< A bit for each that is not all defined.
};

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

  /// The `count` rows of A, or columns of B, from `first` on. Both are multiples of 8.
  [[nodiscard]] Panel load(Warp& warp, Stamp stamp, int first, int count) const {
    Panel panel;
    for (int at = 0; at < count; at += kCoreRows) {
      for (int inner = 0; inner < 2; ++inner) {
        for (int row = 0; row < kCoreRows; ++row) {
          const uint64_t address = addressOf((first + at) / kCoreRows, inner, row);
          if (!warp.isInShared(0, address, kCoreBytes)) continue;
          warp.block()->use(warp, 0, stamp, LdsUse::Read, address, kCoreBytes);
          const uint32_t undefined = undefinedHalves(warp, address);
          const uint8_t* bytes = &warp.workgroup().lds[address];
          if (isTransposed_) {
            spread(panel, bytes, at, kCoreRows * inner + row);
            panel.undefined |= undefined << at;
          } else {
            readLane<kCoreBytes>(&panel.words[inner * kCoreBytes / 4], at + row, bytes);
            panel.undefined |= uint32_t{undefined != 0} << (at + row);
          }
        }
      }
    }
    warp.workgroup().counters.ldsBytesRead += count * kDepthBytes;
    return panel;
  }

 private:
  static uint64_t fieldOf(uint64_t descriptor, int first) {
    return (descriptor >> first & 0x3fff) << 4;
  }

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
    return address ^ (address >> 3 & (swizzleBytes_ - kCoreBytes));
  }

  /// A bit for each 16 bits of a core matrix's row.
  static uint32_t undefinedHalves(Warp& warp, uint64_t address) {
    if (!warp.sanitizing()) return 0;
    std::array<uint16_t, kCoreBytes / 2> halves;
    std::memcpy(halves.data(), &warp.workgroup().ldsUndefined[address], kCoreBytes);
    uint32_t bits = 0;
    for (size_t i = 0; i < halves.size(); ++i) bits |= uint32_t{halves[i] != 0} << i;
    return bits;
  }

  /// A transposed row has one k of 8 lanes, and only 16-bit types are transposed.
  static void spread(Panel& panel, const uint8_t* bytes, int firstLane, int k) {
    std::array<uint16_t, kCoreRows> halves;
    std::memcpy(halves.data(), bytes, kCoreBytes);
    for (int i = 0; i < kCoreRows; ++i)
      panel.words[k / 2][firstLane + i] |= uint32_t{halves[i]} << k % 2 * 16;
  }

  uint64_t start_, leading_, stride_, swizzleBytes_;
  bool isTransposed_;
};

struct GroupProduct {
  Mma mma;  ///< For 8 columns.
  int columns = 0;
  bool countsBits = false;  ///< An element is a bit, and their product an `and`.
  std::vector<Slot> a;      ///< Four registers, or a descriptor.
  Slot b, addsToSums;
  double sign = 1;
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

Panel inRegisters(const Warp& warp, std::span<const Slot> slots) {
  Panel panel;
  for (size_t r = 0; r < slots.size(); ++r) {
    const LaneMask undefined = warp.undefinedLanes(slots[r]);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const size_t row = lane / 4 + 8 * (r % 2);
      panel.words[lane % 4 + 4 * (r / 2)][row] = warp.values(slots[r])[lane];
      panel.undefined |= uint32_t{hasLane(undefined, lane)} << row;
    }
  }
  return panel;
}

/// By row, then column.
using Tile = std::array<Reals, kRowsPerWarp>;

// Sums in doubles, where integers are exact. The manual leaves a float sum's order and rounding
// open.
LW_VECTORISED Tile multiplyPanels(const GroupProduct& product, const Panel& a, const Panel& b) {
  Tile tile = {};
  for (size_t word = 0; word < a.words.size(); ++word) {
    if (product.countsBits) {
      for (int m = 0; m < kRowsPerWarp; ++m) {
        for (int n = 0; n < kWarpSize; ++n)
          tile[m][n] += std::popcount(a.words[word][m] & b.words[word][n]);
      }
      continue;
    }
    for (int element = 0; element < product.mma.a.elements; ++element) {
      const Reals x = elementsOf(a.words[word], product.mma.a, element);
      const Reals y = elementsOf(b.words[word], product.mma.b, element);
      for (int m = 0; m < kRowsPerWarp; ++m) {
        const double factor = product.sign * x[m];
#pragma unroll
        for (int n = 0; n < kWarpSize; ++n) tile[m][n] = std::fma(factor, y[n], tile[m][n]);
      }
    }
  }
  return tile;
}

/// Adds a tile into the registers that hold it. A sum is undefined if any of its terms is.
LW_VECTORISED void accumulate(Warp& warp, const Mma& mma, const Tile& tile, uint32_t undefinedRows,
                              uint32_t undefinedColumns, std::span<const Slot> sums, bool adds) {
  const int elements = mma.d.elements, bits = 32 / elements;
  for (int r = 0; r < std::ssize(sums); ++r) {
    const bool wasUndefined = adds && warp.undefinedLanes(sums[r]) != 0;
    const bool mayBeUndefined = wasUndefined || (undefinedRows | undefinedColumns) != 0;
    Register result, undefined;
    if (mayBeUndefined) undefined = {};
    for (int element = 0; element < elements; ++element) {
      const int j = r * elements + element;
      const auto rowOf = [&](int lane) { return lane / 4 + 8 * (j / 2 % 2); };
      const auto columnOf = [&](int lane) { return 8 * (j / 4) + 2 * (lane % 4) + j % 2; };
      Reals total = adds ? elementsOf(warp.values(sums[r]), mma.d, element) : Reals{};
#pragma unroll
      for (int lane = 0; lane < kWarpSize; ++lane) total[lane] += tile[rowOf(lane)][columnOf(lane)];
      putSums(result, total, mma, element);

      const uint32_t field = lowBits(bits) << element * bits;
      for (int lane = 0; mayBeUndefined && lane < kWarpSize; ++lane) {
        if (hasLane(undefinedRows, rowOf(lane)) || hasLane(undefinedColumns, columnOf(lane)) ||
            (wasUndefined && (warp.undefined(sums[r])[lane] & field) != 0)) {
          undefined[lane] |= field;
        }
      }
    }
    warp.write(sums[r], kWholeWarp, result, mayBeUndefined ? &undefined : nullptr);
  }
}

void execute(const GroupProduct& product, Warp& warp, std::span<const Slot> sums) {
  const Stamp stamp = warp.timeline().start(Unit::Products, warp.instruction());
  if (warp.skimming() || warp.workgroup().options.skipMatrixArithmetic) return;
  const bool isShared = product.a.size() == 1;
  if (RegisterWatch* watch = warp.registerWatch()) {
    watch->startProduct(warp, stamp, sums, std::span(product.a).first(isShared ? 0 : 4));
  }
  const Panel a =
      isShared ? describedBy(warp, product.a[0], product.transposesA)
                     .load(warp, stamp, warp.index() % kWarpsPerGroup * kRowsPerWarp, kRowsPerWarp)
               : inRegisters(warp, product.a);
  const SharedOperand rhs = describedBy(warp, product.b, product.transposesB);
  warp.needDefined(product.addsToSums, kWholeWarp, "whether a product adds to its sums");
  const bool adds = warp.trueLanes(product.addsToSums) != 0;
  const auto registersFor = [&](int columns) { return sums.size() * columns / product.columns; };
  for (int first = 0; first < product.columns; first += kWarpSize) {
    const int count = std::min(product.columns - first, kWarpSize);
    const Panel b = rhs.load(warp, stamp, first, count);
    accumulate(warp, product.mma, multiplyPanels(product, a, b), a.undefined, b.undefined,
               sums.subspan(registersFor(first), registersFor(count)), adds);
  }
}

GroupProduct takeTypes(Decoder& d) {
  const Type sum = d.type("f32 f16 s32");
  if (!sum.isFloat() && d.take("b1")) {
    for (const char* modifier : {"b1", "and", "popc"}) d.need(modifier);
    return {.mma = {kRowsPerWarp, 8 * kDepthBytes, kB32, kB32, sum, sum}, .countsBits = true};
  }
  const Type a = d.type(sum == kF32     ? "f16 bf16 tf32 e4m3 e5m2"
                        : sum.isFloat() ? "f16 e4m3 e5m2"
                                        : "s8 u8");
  const Type b = d.type(a.bits != 8 ? a.name : a.isFloat() ? "e4m3 e5m2" : "s8 u8");
  return {{kRowsPerWarp, 8 * kDepthBytes / a.bits, packed(a), packed(b), packed(sum), packed(sum),
           !sum.isFloat() && d.take("satfinite")}};
}

int takeColumns(Decoder& d, const Mma& mma) {
  for (int n = kColumns; n <= 256; n += mma.d.isFloat() || n < 32 ? kColumns : 2 * kColumns) {
    if (d.take(fmt::format("m64n{}k{}", n, mma.k))) return n;
  }
  d.refuse(fmt::format("needs a shape from .m64n8k{0} to .m64n256k{0}{1}", mma.k,
                       mma.d.isFloat() ? "" : ", whose n past 32 is a multiple of 16"));
  return kColumns;
}

Effect takeProduct(Decoder& d) {
  GroupProduct product = takeTypes(d);
  const Mma& mma = product.mma;
  product.columns = takeColumns(d, mma);
  d.resultVector(mma.d, product.columns / kColumns * mma.sums() / mma.d.elements);
  const bool isShared = d.peek() == nullptr || d.peek()->kind != Operand::Kind::Vector;
  isShared ? d.sourceVector(kB64, 1) : d.sourceVector(kB32, 4);
  product.a = d.instruction.sources;
  product.b = d.source(kB64);
  product.addsToSums = d.source(kPredicate);
  for (int i = 0; i < 2 && mma.a.isFloat(); ++i) {
    const auto sign = static_cast<int64_t>(d.literal());
    if (sign != 1 && sign != -1) d.refuse("scales an operand by 1 or -1");
    product.sign *= static_cast<double>(sign);
  }
  const int bits = 8 * kDepthBytes / mma.k;
  if (bits == 16) {
    product.transposesA = isShared && d.literal() != 0;
    product.transposesB = d.literal() != 0;
  }
  d.info.kind = InstructionClass::Matrix;
  d.info.matrix = {.m = mma.m, .n = product.columns, .k = mma.k, .lhsBits = bits, .rhsBits = bits};
  d.instruction.isGroupProduct = true;
  return [=](Warp& warp, const Instruction& instruction, LaneMask /*lanes*/) {
    execute(product, warp, instruction.results);
  };
}

Effect takeForm(Decoder& d) {
  enum Form { Multiply, Fence, Commit, Wait };
  if (d.take("sp")) d.refuse("is not emulated: only dense products are");
  const int form = d.needOneOf({"mma_async", "fence", "commit_group", "wait_group"});
  if (form == Multiply) return takeProduct(d);
  const uint64_t left = form == Wait ? d.literal() : 0;
  d.info.kind = form == Wait ? InstructionClass::Wait : InstructionClass::Other;
  return [=](Warp& warp, const Instruction&, LaneMask) {
    if (form == Wait) return warp.block()->finishProducts(warp, left);
    if (form == Fence && warp.registerWatch() != nullptr) warp.registerWatch()->fence();
    if (form != Commit) return;
    warp.timeline().commit(Unit::Products);
    warp.block()->noteProgress();
  };
}

void warpgroup(Decoder& d) {
  d.needSpecificTarget(/*laterOnesToo=*/false);
  takeWholeWarp(d);
  d.instruction.needsBlock = true;
  d.instruction.effect = [effect = takeForm(d)](Warp& warp, const Instruction& instruction,
                                                LaneMask lanes) {
    if ((warp.index() | (kWarpsPerGroup - 1)) >= warp.workgroup().launch.wavesPerWorkgroup()) {
      return warp.fail(fault("this needs a whole warpgroup, of {} warps", kWarpsPerGroup));
    }
    effect(warp, instruction, lanes);
  };
}

constexpr auto kOpcodes = std::to_array<Opcode>({{"wgmma", warpgroup}});

}  // namespace

std::span<const Opcode> warpgroupOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx

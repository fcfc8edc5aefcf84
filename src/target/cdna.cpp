#include "support/arithmetic.h"
#include "target/tables.h"

namespace lanewise {
namespace {

using namespace bases;
using enum ElementType;

LinearLayout resultOf(int side) {
  if (side == 16)
    return {{.registers = {m(0), m(1)}, .lanes = {n(0), n(1), n(2), n(3), m(2), m(3)}}};
  return {{.registers = {m(0), m(1), m(3), m(4)}, .lanes = {n(0), n(1), n(2), n(3), n(4), m(2)}}};
}

/// A lane holds one row's run of k, of at most 128 bits. The groups of lanes hold successive runs,
/// and any further registers start again where they leave off.
LinearLayout operandOf(Dim rows, int side, int depth, ElementType type) {
  const int groupBits = log2Of(64 / side);
  const int laneBits = log2Of(depth) - groupBits;
  const int runBits = std::min(laneBits, log2Of(128 / bitsOf(type)));
  return LinearLayout::identity(Dim::Register, Dim::K, runBits) *
         LinearLayout::identity(Dim::Lane, rows, log2Of(side)) *
         LinearLayout::identity(Dim::Lane, Dim::K, groupBits) *
         LinearLayout::identity(Dim::Register, Dim::K, laneBits - runBits);
}

/// `suffixes` are the mnemonic's and the intrinsic's, which AMD and LLVM spell differently.
Instruction mfma(int side, int depth, ElementType type, int cycles,
                 std::array<std::string_view, 2> suffixes) {
  const ElementType accumulator = type == F64 ? F64 : type == I8 ? I32 : F32;
  const std::string shape = fmt::format("{0}x{0}x{1}", side, depth);
  LinearLayout result = resultOf(side);
  if (type == F64)
    result = {{.registers = {m(2), m(3)}, .lanes = {n(0), n(1), n(2), n(3), m(0), m(1)}}};
  return {.mnemonic = fmt::format("v_mfma_{}_{}{}", nameOf(accumulator), shape, suffixes[0]),
          .intrinsic = fmt::format("amdgcn.mfma.{}.{}{}", nameOf(accumulator), shape, suffixes[1]),
          .cycles = cycles,
          .operands = {{type, operandOf(Dim::M, side, depth, type)},
                       {type, operandOf(Dim::N, side, depth, type)},
                       {accumulator, result}}};
}

/// A dense product of 8 rows from a sparse instruction of 16, which keeps two of every four values
/// along k. Hardware rows 2m and 2m + 1 both stand for row m: the even lane keeps the first two and
/// the odd lane the last two. So lane bit 0 becomes k1, and each result is two partial sums.
///
/// gfx950's rhs of eight registers is two runs, one in each half of k, so a lane's lhs meets other
/// lanes' rhs. AMD's own code agrees: exec_smfmac_f32_16x16x64_f16 and _16x16x128_fp8 in rocjitsu
/// (ROCm/rocm-systems), and for i8 the sparse amdgcn_mma of Composable Kernel
/// (ROCm/rocm-libraries).
Instruction virtualDense(int depth, ElementType type, std::array<std::string_view, 2> suffixes) {
  const ElementType accumulator = type == I8 ? I32 : F32;
  const int laneBits = log2Of(depth / 4);
  LinearLayout lhs({.registers = bitRange(Dim::K, 1, laneBits),
                    .lanes = {k(1), m(0), m(1), m(2), k(laneBits), k(laneBits + 1)}});
  lhs[Dim::Register][0] = k(0);
  const LinearLayout result(
      {.registers = {k(0), m(0)}, .lanes = {n(0), n(1), n(2), n(3), m(1), m(2)}});
  return {
      .mnemonic = fmt::format("v_smfmac_{}_16x16x{}_{}", nameOf(accumulator), depth, suffixes[0]),
      .intrinsic =
          fmt::format("amdgcn.smfmac.{}.16x16x{}.{}", nameOf(accumulator), depth, suffixes[1]),
      .signature = Signature::Sparse,
      .cycles = 16,
      .operands = {{type, lhs}, {type, operandOf(Dim::N, 16, depth, type)}, {accumulator, result}}};
}

/// Each 16x16 form has a 32x32 one of half the depth and twice the cycles.
void addBothSides(std::vector<Instruction>& table, int depth, ElementType type, int cycles,
                  std::array<std::string_view, 2> suffixes) {
  table.push_back(mfma(16, depth, type, cycles, suffixes));
  table.push_back(mfma(32, depth / 2, type, 2 * cycles, suffixes));
}

void addFloat8(std::vector<Instruction>& table, const Instruction& row, Family family) {
  const std::array types =
      family == Family::Cdna3 ? std::array{F8E4M3FNUZ, F8E5M2FNUZ} : std::array{F8E4M3FN, F8E5M2};
  addPairings(table, row, types, {"fp8", "bf8"});
}

std::vector<Instruction> cdna1And2(Family family) {
  std::vector<Instruction> table;
  addBothSides(table, 16, F16, 32, {"f16", "f16"});
  addBothSides(table, 8, BF16, 32, {"bf16", "bf16"});
  if (family == Family::Cdna2) {
    addBothSides(table, 16, BF16, 32, {"bf16_1k", "bf16.1k"});
    for (Instruction& row : table) row.flushesDenormals = true;
    table.push_back(mfma(16, 4, F64, 32, {"f64", "f64"}));
  }
  addBothSides(table, 16, I8, 32, {"i8", "i8"});
  addBothSides(table, 4, F32, 32, {"f32", "f32"});
  return table;
}

/// Each operand has a format of its own, and two of four bits take half the time. A lane gives the
/// scale of its row for the block of k that its group of lanes would hold of 4-bit elements.
void addScaled(std::vector<Instruction>& table, std::initializer_list<ElementType> lhsTypes,
               std::initializer_list<ElementType> rhsTypes) {
  for (const auto& [side, depth] : {std::pair(16, 128), {32, 64}}) {
    for (const ElementType lhs : lhsTypes) {
      for (const ElementType rhs : rhsTypes) {
        const int cycles = side * std::max(bitsOf(lhs), bitsOf(rhs)) / 4;
        Instruction& row = table.emplace_back(mfma(side, depth, lhs, cycles, {"_f8f6f4", ""}));
        row.intrinsic = fmt::format("amdgcn.mfma.scale.f32.{0}x{0}x{1}.f8f6f4", side, depth);
        row.signature = Signature::MfmaFormats;
        // How it adds is not published. The bound for 18 bits is 16 deviations of its measured
        // error.
        row.sumBits = 18;
        row.operands[1] = {rhs, operandOf(Dim::N, side, depth, rhs)};
        for (const Dim rows : {Dim::M, Dim::N})
          row.operands.push_back({U8, {{.lanes = operandOf(rows, side, depth, E2M1)[Dim::Lane]}}});
      }
    }
  }
}

void addDoubleRate(std::vector<Instruction>& table) {
  addBothSides(table, 32, F16, 16, {"_f16", ".f16"});
  addBothSides(table, 32, BF16, 16, {"_bf16", ".bf16"});
  addBothSides(table, 64, I8, 16, {"_i8", ".i8"});
  addScaled(table, {F8E4M3FN, F8E5M2}, {F8E4M3FN, F8E5M2});
  table.push_back(virtualDense(64, F16, {"f16", "f16"}));
  table.push_back(virtualDense(64, BF16, {"bf16", "bf16"}));
  table.push_back(virtualDense(128, I8, {"i8", "i8"}));
  addFloat8(table, virtualDense(128, F8E4M3FN, {"{0}_{1}", "{0}.{1}"}), Family::Cdna4);
}

}  // namespace

std::vector<Instruction> cdnaInstructions(Family family) {
  if (family == Family::Cdna1 || family == Family::Cdna2) return cdna1And2(family);
  std::vector<Instruction> table;
  if (family == Family::Cdna4) addDoubleRate(table);
  addBothSides(table, 16, F16, 16, {"_f16", "f16"});
  addBothSides(table, 16, BF16, 16, {"_bf16", "bf16.1k"});
  addBothSides(table, 32, I8, 16, {"_i8", ".i8"});
  addBothSides(table, 4, F32, 32, {"_f32", "f32"});
  table.push_back(mfma(16, 4, F64, family == Family::Cdna4 ? 64 : 32, {"_f64", "f64"}));
  addFloat8(table, mfma(16, 32, F8E4M3FN, 16, {"_{0}_{1}", ".{0}.{1}"}), family);
  addFloat8(table, mfma(32, 16, F8E4M3FN, 32, {"_{0}_{1}", ".{0}.{1}"}), family);
  table.push_back(virtualDense(32, F16, {"f16", "f16"}));
  table.push_back(virtualDense(32, BF16, {"bf16", "bf16"}));
  table.push_back(virtualDense(64, I8, {"i8", "i8"}));
  addFloat8(table, virtualDense(64, F8E4M3FN, {"{0}_{1}", "{0}.{1}"}), family);
  if (family == Family::Cdna4) {
    addScaled(table, {E2M1}, {E2M1, F8E4M3FN, F8E5M2});
    addScaled(table, {F8E4M3FN, F8E5M2}, {E2M1});
  }
  return table;
}

}  // namespace lanewise

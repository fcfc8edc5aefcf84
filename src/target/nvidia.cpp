// The fragments are those of the PTX manual's "Matrix multiply-accumulate operation using mma
// instruction". Cycles follow from each chip's data-sheet peak.
#include "support/arithmetic.h"
#include "target/tables.h"

namespace lanewise {
namespace {

using namespace bases;
using enum ElementType;

/// Four lanes share a row, each with 32 bits of it, and the 16 rows are two halves of 8.
Instruction m16n8(ElementType type, int cycles, std::string_view types, std::string_view suffix) {
  const int run = log2Of(32 / bitsOf(type));
  const LinearLayout rows = LinearLayout::identity(Dim::Register, Dim::K, run) *
                            LinearLayout({.lanes = {k(0), k(1), m(0), m(1), m(2)}});
  const LinearLayout result({.registers = {n(0), m(3)}, .lanes = {n(1), n(2), m(0), m(1), m(2)}});
  return {.mnemonic = fmt::format("mma.m16n8k{}.{}", 8 << run, types),
          .intrinsic = fmt::format("nvvm.mma.m16n8k{}.row.col.{}", 8 << run, suffix),
          .signature = Signature::MmaSync,
          .cycles = cycles,
          .operands = {{type, rows * LinearLayout({.registers = {m(0), k(0)}})},
                       {type, mirrored(rows) * LinearLayout({.registers = {k(0)}})},
                       {isFloat(type) ? F32 : I32, result}}};
}

Instruction m8n8k4(int cycles) {
  const LinearLayout lhs({.lanes = {k(0), k(1), m(0), m(1), m(2)}});
  const LinearLayout result({.registers = {n(0)}, .lanes = {n(1), n(2), m(0), m(1), m(2)}});
  return {.mnemonic = "mma.m8n8k4.f64.f64",
          .intrinsic = "nvvm.mma.m8n8k4.row.col.f64",
          .signature = Signature::MmaSync,
          .cycles = cycles,
          .operands = {{F64, lhs}, {F64, mirrored(lhs)}, {F64, result}}};
}

/// A wave's sums, and an lhs that it keeps in registers, lie as they do for `mma.sync`.
Instruction wgmma(ElementType type, std::string_view types) {
  Instruction row = m16n8(type, 4, "", "");
  row.mnemonic = fmt::format("wgmma.m64k{}.{}", row.k(), types);
  row.intrinsic = fmt::format("{}.{}", isFloat(type) ? "f32" : "s32", types);
  row.signature = Signature::Warpgroup;
  return row;
}

void addWarpgroupRows(std::vector<Instruction>& table) {
  table.push_back(wgmma(F16, "f16.f16"));
  table.push_back(wgmma(BF16, "bf16.bf16"));
  addPairings(table, wgmma(I8, "{0}.{1}"), {I8, U8}, {"s8", "u8"});
  Instruction row = wgmma(F8E4M3FN, "{0}.{1}");
  row.sumBits = 13;
  addPairings(table, row, {F8E4M3FN, F8E5M2}, {"e4m3", "e5m2"});
}

}  // namespace

std::vector<Instruction> nvidiaInstructions(const Architecture& architecture) {
  const Family family = architecture.family;
  const int cycles = family == Family::Ampere ? 8 : family == Family::Ada ? 32 : 4;
  std::vector table = {
      m16n8(F16, cycles, "f16.f16", "f32.f32"), m16n8(BF16, cycles, "bf16.bf16", "bf16"),
      m8n8k4(family == Family::Ada ? 512 : 2 * cycles), m16n8(F32, cycles, "tf32.tf32", "tf32")};
  table.back().caveat = "it drops the low 13 bits of each f32 operand";

  const size_t integers = table.size();
  addPairings(table, m16n8(I8, std::min(cycles, 16), "{0}.{1}", "{0}.{1}"), {I8, U8}, {"s8", "u8"});
  for (Instruction& row : std::span(table).subspan(integers)) {
    // LLVM names the type once where both are the same.
    if (row.lhs().type == row.rhs().type) row.intrinsic.resize(row.intrinsic.rfind('.'));
  }
  if (family != Family::Ampere) {
    Instruction row = m16n8(F8E4M3FN, cycles, "{0}.{1}", "f32.{0}.{1}.f32");
    // Hopper's `mma.sync` has no fp8 of its own, so ptxas widens the fragments to f16.
    row.isWidenedByAssembler = family == Family::Hopper;
    if (family == Family::Ada) row.sumBits = 13;
    addPairings(table, row, {F8E4M3FN, F8E5M2}, {"e4m3", "e5m2"});
  }
  // Only code that is for Hopper alone may use them.
  if (architecture.name == "sm_90a") addWarpgroupRows(table);
  return table;
}

}  // namespace lanewise

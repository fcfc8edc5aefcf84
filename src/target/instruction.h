#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/architecture.h"
#include "layout/linear_layout.h"
#include "support/element_type.h"

namespace lanewise {

/// The arguments that an instruction's LLVM intrinsic takes.
enum class Signature {
  Mfma,         ///< lhs, rhs, accumulator, three zero modifiers
  MfmaFormats,  ///< The same, with the two operands' formats, and their scales
  Sparse,       ///< lhs, rhs, accumulator, the positions of the lhs's kept values
  Wmma,         ///< lhs, rhs, accumulator
  WmmaSigns,    ///< The same, with each operand's signedness
  MmaSync,      ///< Every register on its own
  Warpgroup,    ///< `wgmma`, which has no intrinsic and reads LDS itself
  Fma,          ///< No matrix instruction: one multiply-add a lane
};

/// The elements along k that share a scale, in the instructions that take scales.
constexpr int kScaleBlock = 32;

/// The waves that run a `wgmma` together, each on its own rows of the lhs.
constexpr int kWarpgroupWaves = 4;

/// One operand of a matrix instruction, as a wave holds it. A register of the layout is one
/// element, whatever its width.
struct MatrixOperand {
  ElementType type;
  LinearLayout layout;
};

/// A matrix instruction: result[m, n] += the sum over k of lhs[m, k] * rhs[n, k], by one wave.
///
/// It is plain data, and all that the compiler knows of the instruction. For example:
///
///   {.mnemonic = "v_mfma_f32_16x16x16_f16", .intrinsic = "amdgcn.mfma.f32.16x16x16f16",
///    .cycles = 16,
///    .operands = {{F16, {{.registers = {k0, k1}, .lanes = {m0, m1, m2, m3, k2, k3}}}},
///                 {F16, {{.registers = {k0, k1}, .lanes = {n0, n1, n2, n3, k2, k3}}}},
///                 {F32, {{.registers = {m0, m1}, .lanes = {n0, n1, n2, n3, m2, m3}}}}}}
///
/// The row of a `wgmma` is one wave's share of its narrowest form, 16 by 8. The back end joins
/// those of a warpgroup, side by side, into instructions of 64 by up to 256. No lane ever holds its
/// rhs.
struct Instruction {
  std::string mnemonic;
  std::string intrinsic;  ///< Without `llvm.`; for a `wgmma`, the types in its name.
  Signature signature = Signature::Mfma;
  int cycles = 0;  ///< For which one SIMD's matrix unit is busy.
  /// The lhs, the rhs and the result, in that order. A k bit in the result's layout tells apart
  /// partial sums, which add up to the result. An instruction that scales has two more: the lhs's
  /// and the rhs's E8M0 bytes, each for the `kScaleBlock` elements from its k on.
  std::vector<MatrixOperand> operands;

  bool flushesDenormals = false;
  /// The fraction bits that its sums keep, where that is fewer than the result's type has.
  /// docs/numerics.md gives the sources.
  std::optional<int> sumBits;
  /// Whether the assembler builds it from an instruction of wider operands.
  bool isWidenedByAssembler = false;
  /// If not empty, why the scheduler takes this row only when it is asked for.
  std::string_view caveat;

  [[nodiscard]] const MatrixOperand& lhs() const { return operands[0]; }
  [[nodiscard]] const MatrixOperand& rhs() const { return operands[1]; }
  [[nodiscard]] const MatrixOperand& result() const { return operands[2]; }
  /// The operand whose rows lie along a problem's `rows`. If `swapped`, the problem's rhs is the
  /// instruction's lhs.
  [[nodiscard]] const MatrixOperand& operandFor(Axis rows, bool swapped) const {
    return (rows == Axis::M) != swapped ? lhs() : rhs();
  }

  [[nodiscard]] bool readsLds() const { return signature == Signature::Warpgroup; }
  [[nodiscard]] bool takesScales() const { return operands.size() > 3; }
  [[nodiscard]] const MatrixOperand& scaleFor(Axis rows, bool swapped) const {
    return operands[(rows == Axis::M) != swapped ? 3 : 4];
  }

  [[nodiscard]] int m() const { return lhs().layout.extent(Dim::M); }
  [[nodiscard]] int n() const { return rhs().layout.extent(Dim::N); }
  [[nodiscard]] int k() const { return lhs().layout.extent(Dim::K); }
  [[nodiscard]] int partialSums() const { return result().layout.extent(Dim::K); }
};

/// A mnemonic has one row for each pair of types that its modifiers can select.
std::span<const Instruction> instructionsOf(const Architecture& architecture);

/// Whether `instruction` multiplies these types with no loss, after widening them if need be.
bool accepts(const Instruction& instruction, ElementType lhs, ElementType rhs,
             ElementType accumulator);

}  // namespace lanewise

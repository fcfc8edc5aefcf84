#pragma once

#include <optional>
#include <vector>

#include "index/access_pattern.h"
#include "support/element_type.h"
#include "target/decoding.h"

namespace lanewise::gemm {

/// A prologue or an epilogue, as far as scheduling cares.
struct ScalarProgram {
  std::vector<Transfer> reads;
  int arithmetic = 0;  ///< Ops per element, other than reads and writes.
};

/// How an operand comes from the codes in its largest buffer.
struct Codes {
  Decoding decoding;
  /// Nothing for an fp8 that is multiplied as it is read.
  std::optional<ElementType> decodedTo;
  bool isBare = true;          ///< Whether the operand is the codes' exact value.
  bool areInOrder = true;      ///< Whether the nibbles of a word are in the order of k.
  bool hasFloatScale = false;  ///< Of an E2M1, which is then always decoded by a table.
  double arithmetic = 0;       ///< Vector instructions for each element, besides decoding.
  /// Those for the zero point and for the scale, which a lane takes once for each run of codes.
  double ofZero = 0, ofScale = 0;
};

/// A factor of an operand that is the same for each `group` along k, and may go to its sums.
struct GroupScale {
  int group = 0;
  /// Whether the operand's type is that of its bare codes, so that it cannot take the factor
  /// itself.
  bool isRequired = false;
  bool isExponent = false;      ///< Whether it is an E8M0.
  std::vector<Transfer> reads;  ///< They are among the operand's.
};

/// One factor of the product, with the prologue that computes it.
struct Operand : ScalarProgram {
  Axis rows = Axis::M;                  ///< The axis that it has besides k.
  ElementType type = ElementType::F32;  ///< Of the values that are multiplied.
  /// Those of the prologue, which tuning keys count. Its `arithmetic` is in instructions, of which
  /// an op such as `erf` takes many.
  int ops = 0;
  std::optional<Codes> codes;
  std::optional<GroupScale> scale;
};

constexpr std::string_view nameOfOperand(Axis rows) { return rows == Axis::M ? "lhs" : "rhs"; }

/// What an `lw.contraction` asks for, as plain values, so that the scheduler needs no MLIR.
///
/// A 512x256x64 product with a bias has extents (1, 512, 256, 64), an operand with rows m that
/// reads `m * 64 + k`, one with rows n, an epilogue that reads `n` and has one op, and one write.
struct Problem {
  PerAxis<Polynomial> extents;
  /// The extents to schedule for: the same, where they are static.
  PerAxis<int64_t> expected;
  /// The lhs and then the rhs. An elementwise kernel has none.
  std::vector<Operand> operands;
  ElementType accumulator = ElementType::F32;
  ScalarProgram epilogue;
  std::vector<Transfer> writes;
  /// The right-hand sides that one lhs is multiplied by, such as a gate's weights and an up
  /// projection's. They are read alike, so the operand describes the first. `extents.n` counts the
  /// columns of one, while `expected.n` and a schedule's `tile.n` count those of all.
  int parts = 1;
  /// If not 0, a tile's columns must divide it: n runs through several products, end to end.
  int64_t columnGrain = 0;
  /// What each workgroup does to the whole rows of the lhs before its K loop, if that has a norm.
  struct Folding {
    int folds = 0;
    int length = 0;  ///< Vector instructions for each point.
    bool isInF64 = false;
    /// Whether the K loop does it instead, step by step, for a factor that the sums then take.
    bool isInLoop = false;
  } folding;
  /// Whether some batches may turn out to have no use for their sums (unused_sums.h).
  bool skipsBatches = false;

  [[nodiscard]] bool multiplies() const { return !operands.empty(); }
  /// The operand whose rows lie along `rows`.
  [[nodiscard]] const Operand& operand(Axis rows) const {
    return operands[rows == Axis::M ? 0 : 1];
  }
  [[nodiscard]] Operand& operand(Axis rows) { return operands[rows == Axis::M ? 0 : 1]; }
  [[nodiscard]] bool hasScales() const;
  [[nodiscard]] bool mustScaleSums() const;
  /// What that operand is before its prologue widens it, or else what it is multiplied as.
  [[nodiscard]] ElementType storedType(Axis rows) const;
  /// Says all of the above, so it can serve as a key.
  [[nodiscard]] std::string text() const;
};

}  // namespace lanewise::gemm

#pragma once

#include "dialect/dialect.h"

namespace lanewise::gemm {

/// The four or eight bits of a word that are all that a scalar program uses of it at each point.
///
/// With words at `n * 512 + k floordiv 8`, the program `word >> 4 * (k mod 8) & 15` uses the field
/// of four bits at `n * 4096 + k`. So do a choice between a byte's halves, and shifts from a list.
struct BitField {
  int bits = 4;
  /// Counted in fields.
  Access access;
  /// All that the program computes from the word, it computes from this value.
  mlir::Value value;
  /// For each of its bits: which of the field's it is, or `kZero` or `kOne`.
  std::vector<int> pattern;

  static constexpr int kZero = -1, kOne = -2;
  [[nodiscard]] llvm::APInt valueFor(int code) const;
};

/// It follows each bit of the word through shifts, masks, casts and choices, at every point of the
/// period with which they repeat. `rows` is the operand's axis besides k.
std::optional<BitField> findBitField(lw::ReadOp word, Axis rows);

/// Whether all that the region yields gets to see `source` only through `cut`.
bool isCut(mlir::Value source, mlir::Value cut);

}  // namespace lanewise::gemm

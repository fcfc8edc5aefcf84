#pragma once

#include "kernels/gemm/pending_kernel.h"
#include "kernels/gemm/rewrites/packed_operand.h"

// What packing does to quantised weights beyond putting them in tiles.
namespace lanewise::gemm {

/// Whether the operand's codes are decoded quickest from the two halves of a word at once.
bool wantsPairs(const Operand& operand, ElementType taken, const Architecture& architecture);
/// The tile with the nibbles of each word in that order: 0, 2, 4, 6, 1, 3, 5, 7.
TileLayout inPairs(TileLayout tile);

/// If the operand is an f8E4M3FN that is halved as it is read, makes it read one that is halved
/// already, and returns the new read. Otherwise returns null.
lw::ReadOp readHalved(PendingKernel& kernel, Axis rows);

/// A buffer with one value for each row, or each few, and each group of k: scales or zero points.
/// It is packed so that the 16 rows of an instruction find those of some steps in one cache line.
class GroupValues {
 public:
  /// Nothing if `read` is no such buffer, or not a dense one.
  static std::optional<GroupValues> of(const Transfer& read, const PerAxis<Polynomial>& extents,
                                       Axis rows);

  /// A point of these stands for a whole group.
  DenseOperand dense;
  TileLayout tile;

  /// At the operand's own points.
  [[nodiscard]] Access packedAccess() const;

 private:
  PerAxis<int64_t> units_;
};

}  // namespace lanewise::gemm

#include "kernels/gemm/scheduling/packing.h"

#include "index/memory_order.h"
#include "kernels/gemm/scheduling/layouts.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

/// Continues a block along an axis, until it is `extent` long.
void extend(TileLayout& block, Axis axis, int extent) {
  const int linear = static_cast<int>(powerOfTwoFactor(extent));
  for (const Point bit : bitRange(dimOf(axis), log2Of(block.extent(axis)), log2Of(linear))) {
    block.linear[Dim::Offset].push_back(bit);
  }
  block.repeats[axis] = extent / linear;
}

}  // namespace

TileLayout packedOperand(const Instruction& instruction, bool swapped, Axis rows, int extent,
                         int run) {
  const int labelRun = std::max(run, 128 / bitsOf(instruction.lhs().type));
  TileLayout block = inLaneOrder({sliceOf(instruction, swapped, rows, labelRun)}, run, Axis::K);
  extend(block, rows, extent);
  return block;
}

bool isPackingOf(const TileLayout& tile, Axis rows) {
  TileLayout plain{
      {{.offsets = bitRange(dimOf(rows), 0, log2Of(tile.linear.extent(dimOf(rows))))}}};
  std::ranges::copy(bitRange(Dim::K, 0, log2Of(tile.linear.extent(Dim::K))),
                    std::back_inserter(plain.linear[Dim::Offset]));
  plain.repeats[rows] = tile.repeats[rows];
  TileLayout sorted = tile;
  std::ranges::sort(sorted.linear[Dim::Offset], std::less());
  return sorted == plain && plain.linear.bits(Dim::Offset) <= Point::kBitsPerDim;
}

TileLayout packedResult(const Instruction& instruction, bool swapped, const PerAxis<int>& tile) {
  LinearLayout sums = swapped ? transpose(instruction.result().layout, Dim::M, Dim::N)
                              : instruction.result().layout;
  std::erase_if(sums[Dim::Register], [](Point basis) { return basis[Dim::K] != 0; });
  const bool alongN = !sums[Dim::Register].empty() && sums[Dim::Register][0][Dim::N] != 0;
  TileLayout block =
      inLaneOrder({sums}, 128 / bitsOf(instruction.result().type), alongN ? Axis::N : Axis::M);
  extend(block, Axis::N, tile.n);
  extend(block, Axis::M, tile.m);
  return block;
}

}  // namespace lanewise::gemm

#pragma once

#include "kernels/attention/problem.h"
#include "kernels/attention/schedule.h"
#include "target/staging.h"

// The first product's sums must become the second's lhs without leaving their wave, and if possible
// without leaving their lane. An MFMA of 16x16x16 with its operands swapped has
//
//   sums  register = [n0, n1], lane = [m0, m1, m2, m3, n2, n3]
//   lhs   register = [k0, k1], lane = [m0, m1, m2, m3, k2, k3]
//
// which are the same, once n is called k. Where they differ, keys are renumbered: any key may go to
// any column of the first product, so each gets the label that the second product wants there.
namespace lanewise::attention {

/// An instruction's layouts, turned so that a lane has the same queries in the lhs and the sums.
struct Orientation {
  bool swapped = false;
  LinearLayout lhs, rhs, sums;

  [[nodiscard]] int queries() const { return sums.extent(Dim::M); }
  [[nodiscard]] int columns() const { return sums.extent(Dim::N); }
  [[nodiscard]] int depth() const { return lhs.extent(Dim::K); }
};

/// Nothing if neither way round has that.
std::optional<Orientation> orient(const Instruction& instruction);

/// The length of a query and a key in a tile, with the zeros that follow them.
int paddedDepth(const Problem& problem, const Orientation& orientation, int wavesN);

struct Layouts {
  bool swapped = false;
  /// The first product is over queries m, keys n and depth k.
  OperandLayouts query, key;
  TileLayout products;  ///< Its k tells apart the waves that share the depth.
  /// The second is over queries m, columns n and keys k. `weights.loaded` is `products`,
  /// added up along its k and relabelled.
  OperandLayouts weights, value;
  TileLayout sums;  ///< Its k tells apart the waves that share the keys.
  /// The scores again, with those waves along n. To reduce along k is then to stay in the wave.
  TileLayout scores;
};

Layouts layoutsOf(const Problem& problem, const Schedule& schedule,
                  const Architecture& architecture);

/// How the main read of an operand is best taken: along `rows`, or else along k.
std::pair<Axis, Run> runOf(const Problem& problem, const Input& input, Axis rows,
                           const Architecture& architecture);

}  // namespace lanewise::attention

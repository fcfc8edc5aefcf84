#pragma once

#include "layout/linear_layout.h"
#include "support/lds_phases.h"

namespace lanewise {

/// How a tile's writer or its reader reaches LDS.
struct LdsUser {
  LinearLayout layout;  ///< The element at which each register of each lane points.
  LdsPhasesByWidth phases;
  int maxBytes = 16;  ///< Per lane.
};

/// The LDS layout, from offsets in elements, that gives the two their widest accesses and, at those
/// widths, the fewest bank conflicts. Both must hold the same elements.
///
/// The lowest offsets go to elements that both keep in one lane, and then to those that just one of
/// them does, the reader first. The highest offsets select no bank, so they go to directions in
/// which no phase of either side spreads. Where no single bit is such a direction, the XOR of two
/// is, and that is the swizzle.
LinearLayout synthesiseSwizzle(const LdsUser& writer, const LdsUser& reader, int elementBits);

/// The LDS layout for a tile that is copied in lane order, so that the writer cannot choose where
/// its elements go, only which it fetches. `order` is the tile's bits as memory has them, of which
/// each lane copies the first `vectorBits`, and `reader` reads `readBytes` per lane at once.
///
/// The tile is stored in that order, but for an exchange of whole vectors within each row of banks,
/// which spares the reader its conflicts. So a wave's copy still takes whole runs of memory. With
/// rows of 64 16-bit elements and 64 banks, for a reader whose lanes take 16 rows:
///
///   offset = [k0, k1, k2, k3, k4, k5, m0, m1^k5, m2^k4, m3^k3, m4, ...]
LinearLayout swizzleForCopy(std::span<const Point> order, int vectorBits, const LdsUser& reader,
                            int readBytes, int elementBits);

/// One side's instructions.
struct LdsAccess {
  LinearLayout offsets;     ///< From positions.
  std::vector<int> vector;  ///< As `vectorRegisters` gives it.
  int conflictWays = 1;     ///< The turns that each phase takes.
};

LdsAccess planAccess(const LdsUser& user, const LinearLayout& storage, int elementBits);

/// The differences between the elements at which the lanes of one phase point.
std::vector<Point> phaseSpread(const LinearLayout& layout, const LdsPhases& phases);

/// Pairs of separable register bits, one of each layout, that have the same basis, in the order of
/// `second`. Elements that differ only in these are in one lane on both sides.
std::vector<std::pair<int, int>> commonRegisters(const LinearLayout& first,
                                                 const LinearLayout& second);

}  // namespace lanewise

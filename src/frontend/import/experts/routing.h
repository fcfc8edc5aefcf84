#pragma once

#include "frontend/import/experts/blocks.h"

// Sorts pairs of a token and an expert into blocks, on the device and with no atomics: every place
// is a count of the pairs that come before. Each expert's pairs keep their order, and start a
// block. With blocks of 2:
//
//   pair      0 1 2 3 4 5
//   expert    7 2 7 7 2 5
//   slot      4 0 5 6 1 2        blocks  [1 4] [5 -] [0 2] [3 -]
namespace lanewise {

struct Routing {
  Blocks blocks;
  TextTensor pairs;  ///< [b, m]: the pair in each row of each block. Any will do in a spare row.
  TextTensor slots;  ///< [p]: the inverse, as b * block + m. It is -1 for a pair with no expert.
};

/// `experts` [p] has each pair's expert, or their number for one that has none. The function's
/// extents of b, m and e say how many blocks there are, how tall they are, and how many experts.
///
/// Blocks of one row need no sorting. If `chunk` is 0, each pair is compared with every other,
/// which takes the fewest launches. Otherwise pairs are first counted in chunks of that many.
Routing route(TextFunction& function, const TextTensor& experts, int64_t chunk);

}  // namespace lanewise

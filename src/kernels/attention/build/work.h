#pragma once

#include "kernels/attention/build/site.h"
#include "kernels/slices.h"

namespace lanewise::attention {

/// One workgroup's share.
struct Work {
  Origin origin;        ///< Its batch, its first query and its first column.
  Index tile;           ///< The number of that tile of results, which all its slices have.
  Index slice, slices;  ///< Of that tile.
  Index firstSlot;      ///< Where the first of them stores its state. The others follow.
  /// Those that hold a key which one of its queries sees. There may be none.
  StepRange steps;
  /// All its queries see the keys from `seenFrom` up to `seenTo`, which need no mask.
  Index seenFrom, seenTo;
};

Work findWork(const Site& site);

/// Whether the band is all the keys, for every query.
bool seesAllKeys(lw::AttentionOp op);

}  // namespace lanewise::attention

#pragma once

#include "kernels/attention/demand.h"
#include "kernels/attention/terms.h"
#include "schedule/estimate.h"

namespace lanewise::attention {

struct Candidate {
  Schedule schedule;
  Estimate estimate;
  int registers = 0;  ///< Per lane, estimated.
  int workgroupsPerUnit = 0;
};

/// The workgroups that one slice of the keys takes, at the expected sizes.
int64_t tilesOf(const Problem& problem, const Schedule& schedule);
/// Whether the device deals out the slices, by the lengths that it finds (build/balance.h).
bool isBalanced(const Problem& problem, const Schedule& schedule);
/// The slices of all tiles, at the expected sizes. More than fill a chip a few times over would not
/// balance it better.
int64_t workgroupsOf(const Problem& problem, const Schedule& schedule, const Chip& chip);
/// Whether waves that share a head load it themselves, and so each take a part of the same lines.
bool sharesLines(const Schedule& schedule);
/// The queries of a tile that can exist, rounded up to a power of two.
int rowsOf(const Problem& problem, const Schedule& schedule);

/// How many queries of how many slices the last workgroup of a split loads at once.
struct Merging {
  int rows = 1, slices = 1;
};
Merging mergingOf(const Problem& problem, const Schedule& schedule, int waveSize);

/// With `resident` workgroups on a unit.
Estimate estimate(const Demand& demand, const Chip& chip, int resident, const Terms& terms);

}  // namespace lanewise::attention

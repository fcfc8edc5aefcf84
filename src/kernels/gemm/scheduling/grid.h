#pragma once

#include "kernels/gemm/scheduling/plan.h"

namespace lanewise::gemm {

/// The last-level cache's latency lies this far along the way from the L2's to memory's.
constexpr double kLastLevelDistance = 0.4;

/// How a kernel's workgroups cover the problem and the chip, and what they share on the way.
class Grid {
 public:
  Grid(const Facts& facts, const Schedule& schedule, const Plan& plan);

  /// The bytes that come into the L2s, and those of them that come from memory.
  struct Reads {
    double pastL2 = 0, fromMemory = 0;
  };
  [[nodiscard]] Reads reads() const;

  /// How far a line comes after the first round, when the caches hold some: from 0 for the L2 to 1
  /// for memory.
  [[nodiscard]] double warmDistance(const Reads& reads) const;

  /// The rows of tiles to take together, so that those that run at once on a die form a square.
  [[nodiscard]] int bestGroup() const;

  PerAxis<int64_t> tiles;
  int64_t workgroups;
  double perUnit;   ///< On the busiest.
  double resident;  ///< Of those, at once.

 private:
  /// The tiles along m and n that run at once on one of `parts` equal parts of the chip.
  [[nodiscard]] PerAxis<double> window(int group, int parts) const;
  /// What `parts` caches of `capacity` bytes each let through.
  [[nodiscard]] double missedBy(int parts, double capacity) const;

  const Facts& facts_;
  const Schedule& schedule_;
};

}  // namespace lanewise::gemm

#pragma once

#include <map>

#include "kernels/gemm/scheduling/scheduler.h"

namespace lanewise::gemm {

/// Schedules products whose operands are, or might be, stored in tiles.
class PackedScheduler {
 public:
  explicit PackedScheduler(const Target& target) : target_(target) {}

  /// A model's layers ask the same questions again and again.
  [[nodiscard]] Result<Candidate> bestFor(const Problem& problem, const Constraints& given,
                                          Effort effort = Effort::Full) const;

  /// Costs are much the same whichever instruction a layout is for, so any stands in until one is
  /// chosen.
  [[nodiscard]] Result<TileLayout> standIn(const Problem& problem, const Constraints& given,
                                           Axis rows, int run) const;

  /// As if kernels had packed the operands along `axes`.
  [[nodiscard]] Result<Candidate> choosePacked(Problem problem, const Constraints& given,
                                               std::span<const Axis> axes) const;

 private:
  const Target& target_;
  mutable std::map<std::string, Candidate> best_;
};

TileLayout packedTileOf(const Candidate& choice, Axis rows, int run);

/// A packed layout suits one instruction, so that is always fixed.
Constraints fixing(Constraints constraints, const Schedule& schedule,
                   std::span<const Field> fields = {});

/// The elements along k that a lane loads at once.
int packedRunOf(const Problem& problem, Axis rows);

}  // namespace lanewise::gemm

#pragma once

#include "hardware/chip.h"
#include "kernels/attention/layouts.h"

namespace lanewise::attention {

/// What a schedule asks of a unit: the bytes that a step moves, and the registers and LDS that hold
/// them. Bytes are as the instruction takes them, unless they are said to be stored.
struct Demand {
  Demand(const Problem& problem, const Architecture& architecture, const Orientation& one,
         const Schedule& schedule);

  const Problem& problem;
  const Architecture& architecture;
  const Orientation& one;
  const Schedule& schedule;
  Path path;
  double bytes;  ///< Of an element.
  double lanes, depth;
  double rows, keys;  ///< Of one wave, in one step.
  double width;       ///< Of a key and its value together.
  double part;        ///< Of that, which one wave takes.

  [[nodiscard]] bool readsLds() const { return schedule.instruction->readsLds(); }
  [[nodiscard]] bool looksUp() const { return problem.key.looksUp || problem.value.looksUp; }
  /// How many lanes hold each weight.
  [[nodiscard]] double copiesOfWeights() const;

  /// That one wave's instructions take of the keys and values, and of the queries.
  [[nodiscard]] double fragmentBytes() const;
  [[nodiscard]] double queryBytes() const;
  /// What a wave writes to LDS in a step, for each that shares its head to read.
  [[nodiscard]] double sharedScoreBytes() const;
  /// Of one key and its value, and of what one score reads, as they are stored.
  [[nodiscard]] double storedBytes() const;
  [[nodiscard]] double scoreBytes() const;

  /// Of a workgroup.
  [[nodiscard]] double ldsBytes() const;
  /// Per lane: those of both products' sums, and all.
  [[nodiscard]] double sumRegisters() const;
  [[nodiscard]] double registers() const;

  /// The workgroups that a unit holds. Nothing if one needs more LDS than the target has, or more
  /// than `leeway` times its registers.
  [[nodiscard]] std::optional<int> resident(double leeway) const;
};

}  // namespace lanewise::attention

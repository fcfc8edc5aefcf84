#pragma once

#include "target/instruction.h"

namespace lanewise {

/// The cycles from one such instruction to a SIMD's next, in a loop of nothing else. They are the
/// row's own, but for Hopper's `mma.sync`, which reaches only about 62% of the peak.
inline double sustainedCycles(const Instruction& instruction) {
  constexpr double kFewestSyncCycles = 6.4;
  if (instruction.signature != Signature::MmaSync) return instruction.cycles;
  return std::max<double>(instruction.cycles, kFewestSyncCycles) *
         (instruction.isWidenedByAssembler ? 2 : 1);
}

}  // namespace lanewise

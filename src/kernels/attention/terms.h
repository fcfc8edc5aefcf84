#pragma once

namespace lanewise::attention {

/// The constants of the estimate. `python -m bench.estimate --family attention` fits them together
/// to the timing model's times for random shapes, and prints them as they are written here. None is
/// a measurement.
struct Terms {
  // A wave's step, in issue slots.
  double slotsPerScore = 3.12;   ///< For the softmax.
  double slotsPerStep = 27.1;    ///< For each row of a lane: its branches, and its addresses.
  double slotsPerAccess = 4.02;  ///< To issue one, with its wait.
  double slotsToTurn = 0.427;    ///< For each value that a lane transposes in its registers.
  double barrierCycles = 345;

  // Memory.
  double missBytesPerCycle = 19.3;  ///< Between an L1 and the L2.
  double directCost = 0.674;        ///< Of a wave's own loads in the L1, over those for LDS.
  double l2Cost = 0.94;             ///< On the time that the chip's L2s need.
  double rereadShare = 0.361;       ///< Of what further tiles read of keys that no L2 holds whole.
  double sharedLineCost = 1.39;     ///< On lines from memory that several waves load a part of.
  double exposedLatency = 0.124;    ///< Of a step's loads, over that of memory. Most hit an L2.
  double writeCost = 1.29;          ///< In LDS, of a byte that is written over one that is read.

  // Power, in cycles of a unit's matrix pipes that draw as much.
  double largeFaceEnergy = 2;   ///< A cycle of instructions of 32 by 32.
  double vectorEnergy = 0.166;  ///< A cycle of its vector units.
  double unitEnergy = 0.0013;   ///< Each byte through LDS or from the L2.
  double voltagePower = 2.44;   ///< Energy grows as this power of the clock.

  // How closely two limits overlap, as the power that `blend` takes.
  double ownOverlap = 1.96;      ///< One workgroup's products and its softmax.
  double vectorOverlap = 0.689;  ///< Those of different workgroups.
  double pipesOverlap = 4.92;    ///< Those, LDS and the caches.
  double chainOverlap = 2.31;    ///< All that, and what one workgroup does in turn.
  double latencyOverlap = 1.34;  ///< A step, and the latency that it has to cover.
  double memoryOverlap = 1.9;    ///< The loop, and memory.
  double longestOverlap = 5.58;  ///< The longest workgroup, and a unit's share of them all.
  double endsOverlap = 1.13;     ///< One workgroup's start and end, and another's loop.

  // The ends.
  double startSlots = 168;          ///< To find the work and its addresses.
  double slotsPerSum = 12;          ///< To finish and store one.
  double tripsPerWorkgroup = 4.36;  ///< To memory: for the first loads, and the last stores.
  double tripsToMeet = 0.111;       ///< For a split's state, its counter, and the fences around it.
  double tripsToMerge = 2.87;       ///< For each batch of states that the last of them loads.
  double stateCost = 1.65;          ///< Of a state's bytes, over those of keys.
  double meetingCost = 0.0722;      ///< On the time that waves take to merge their sums in LDS.
};

/// NVIDIA has no timing model to fit to. These are counts of instructions and trips, and round
/// guesses at the rest. Its clock is taken as fixed, so the terms of power have no use.
constexpr Terms kNvidiaTerms{.slotsPerScore = 7,
                             .slotsPerStep = 24,
                             .slotsPerAccess = 1,
                             .slotsToTurn = 0.5,
                             .barrierCycles = 300,
                             .missBytesPerCycle = 64,
                             .directCost = 2,
                             .l2Cost = 1,
                             .rereadShare = 0,
                             .sharedLineCost = 1.2,
                             .exposedLatency = 1,
                             .writeCost = 2,
                             .ownOverlap = 1.2,
                             .vectorOverlap = 2,
                             .pipesOverlap = 8,
                             .chainOverlap = 8,
                             .latencyOverlap = 4,
                             .memoryOverlap = 4,
                             .longestOverlap = 8,
                             .endsOverlap = 2,
                             .startSlots = 400,
                             .slotsPerSum = 5,
                             .tripsPerWorkgroup = 4,
                             .tripsToMeet = 4,
                             .tripsToMerge = 2,
                             .stateCost = 2,
                             .meetingCost = 1};

}  // namespace lanewise::attention

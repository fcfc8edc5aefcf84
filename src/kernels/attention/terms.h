#pragma once

namespace lanewise::attention {

/// The constants of the estimate. `python -m bench.estimate --family attention` fits them together
/// to the timing model's times for random shapes, and prints them as they are written here. None is
/// a measurement.
struct Terms {
  // A wave's step, in issue slots.
  double slotsPerScore = 5.9;   ///< For the softmax.
  double slotsPerStep = 6.77;   ///< For each row of a lane: its branches, and its addresses.
  double slotsPerAccess = 3.7;  ///< To issue one, with its wait.
  double slotsToTurn = 0.417;   ///< For each value that a lane transposes in its registers.
  double barrierCycles = 60;

  // Memory.
  double missBytesPerCycle = 32.9;  ///< Between an L1 and the L2.
  double directCost = 1.16;     ///< On a wave's own loads, which each take only a part of a line.
  double l2Cost = 0.89;         ///< On the time that the chip's L2s need.
  double memoryCost = 0.891;    ///< The same for memory.
  double rereadShare = 0.0848;  ///< Of what further tiles read of keys that no L2 holds whole.
  double coldLatency = 0.3;     ///< Of a step's loads from memory, over the chip's best.
  double warmLatency = 0.997;   ///< The same for those from the L2.
  double writeCost = 0.7;       ///< In LDS, of a byte that is written over one that is read.

  // Power, in cycles of a unit's matrix pipes that draw as much.
  double largeFaceEnergy = 1.64;  ///< A cycle of instructions of 32 by 32.
  double vectorEnergy = 0.505;    ///< A cycle of its vector units.
  double unitEnergy = 0.0015;     ///< Each byte through LDS or from the L2.
  double voltagePower = 2.4;      ///< Energy grows as this power of the clock.

  // How closely two limits overlap, as the power that `blend` takes.
  double ownOverlap = 1.13;      ///< One workgroup's products and its softmax.
  double vectorOverlap = 0.986;  ///< Those of different workgroups.
  double pipesOverlap = 8;       ///< Those, LDS and the caches.
  double chainOverlap = 8.76;    ///< All that, and what one workgroup does in turn.
  double latencyOverlap = 1.3;   ///< A step, and the latency that it has to cover.
  double memoryOverlap = 1.62;   ///< The loop, and memory.
  double longestOverlap = 5.45;  ///< The longest workgroup, and a unit's share of them all.
  double endsOverlap = 1.04;     ///< One workgroup's start and end, and another's loop.

  // The ends.
  double startSlots = 150;          ///< To find the work and its addresses.
  double slotsPerSum = 8.42;        ///< To finish and store one.
  double tripsPerWorkgroup = 4.51;  ///< To memory: for the first loads, and the last stores.
  double tripsToMeet = 1.31;        ///< For a split's state, its counter, and the fences around it.
  double tripsToMerge = 4.06;       ///< For each batch of states that the last of them loads.
  double stateCost = 2.16;          ///< Of a state's bytes, over those of keys.
  double meetingCost = 0.607;       ///< On the time that waves take to merge their sums in LDS.
};

}  // namespace lanewise::attention

#pragma once

namespace lanewise::attention {

/// The constants of the estimate. `python -m bench.estimate --family attention` fits them together
/// to the timing model's times for random shapes, and prints them as they are written here. None is
/// a measurement.
struct Terms {
  // A wave's step, in issue slots.
  double slotsPerScore = 5.76;   ///< For the softmax.
  double slotsPerStep = 27.8;    ///< For each row of a lane: its branches, and its addresses.
  double slotsPerAccess = 7.32;  ///< To issue one, with its wait.
  double slotsToTurn = 0.234;    ///< For each value that a lane transposes in its registers.
  double barrierCycles = 278;

  // Memory.
  double missBytesPerCycle = 21.3;  ///< Between an L1 and the L2.
  double directCost = 0.779;      ///< On a wave's own loads, which each take only a part of a line.
  double l2Cost = 0.97;           ///< On the time that the chip's L2s need.
  double memoryCost = 0.745;      ///< The same for memory.
  double rereadShare = 0.109;     ///< Of what further tiles read of keys that no L2 holds whole.
  double sharedLineCost = 1.19;   ///< On lines from memory that several waves load a part of.
  double exposedLatency = 0.338;  ///< Of a step's loads, over that of memory. Most hit an L2.
  double writeCost = 3.49;        ///< In LDS, of a byte that is written over one that is read.

  // Power, in cycles of a unit's matrix pipes that draw as much.
  double largeFaceEnergy = 1.67;  ///< A cycle of instructions of 32 by 32.
  double vectorEnergy = 0.236;    ///< A cycle of its vector units.
  double unitEnergy = 0.00278;    ///< Each byte through LDS or from the L2.
  double voltagePower = 1.69;     ///< Energy grows as this power of the clock.

  // How closely two limits overlap, as the power that `blend` takes.
  double ownOverlap = 2.99;      ///< One workgroup's products and its softmax.
  double vectorOverlap = 0.882;  ///< Those of different workgroups.
  double pipesOverlap = 6.02;    ///< Those, LDS and the caches.
  double chainOverlap = 4.07;    ///< All that, and what one workgroup does in turn.
  double latencyOverlap = 3.52;  ///< A step, and the latency that it has to cover.
  double memoryOverlap = 1.25;   ///< The loop, and memory.
  double longestOverlap = 5.49;  ///< The longest workgroup, and a unit's share of them all.
  double endsOverlap = 1.79;     ///< One workgroup's start and end, and another's loop.

  // The ends.
  double startSlots = 88.4;         ///< To find the work and its addresses.
  double slotsPerSum = 17;          ///< To finish and store one.
  double tripsPerWorkgroup = 4.17;  ///< To memory: for the first loads, and the last stores.
  double tripsToMeet = 0.264;       ///< For a split's state, its counter, and the fences around it.
  double tripsToMerge = 2.93;       ///< For each batch of states that the last of them loads.
  double stateCost = 2;             ///< Of a state's bytes, over those of keys.
  double meetingCost = 0.0502;      ///< On the time that waves take to merge their sums in LDS.
};

}  // namespace lanewise::attention

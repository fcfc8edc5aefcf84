#pragma once

namespace lanewise::gemm {

/// The constants of the estimate. `python -m bench.estimate` fits them together to the timing
/// model's times for random shapes, and prints them as they are written here. None is a
/// measurement.
struct Terms {
  // Memory.
  double missBytesPerCycle = 29.4;  ///< Between an L1 and the L2.
  double coldLatency = 1.55;        ///< Of the way past the L2, over the chip's best.
  double queueing = 1.23;           ///< By what share latency grows when memory is always busy.
  double l2Queueing = 2.99;         ///< The same for the L2's own part.
  double chipletReadCost = 1.11;    ///< On lines from memory that a chiplet GPU keeps.
  double chipletWriteCost = 3.88;   ///< On what leaves a chiplet's L2.
  /// A line that is wanted twice starts to be lost when this share of the L1 is fetched
  /// in between.
  double cacheReach = 0.605;
  double placeHeld = 0.655;  ///< The share of its latency for which a line holds a place in the L1.
  double sharedLineLoss = 0.872;  ///< The share of another wave's lines that is fetched again.

  // Power, in cycles of a unit's matrix pipes that draw as much.
  double largeFaceEnergy = 1.42;  ///< A cycle of instructions of 32 by 32.
  double unitEnergy = 0.000427;   ///< Each byte through LDS or from the L2.
  double voltagePower = 2.3;      ///< Energy grows as this power of the clock.

  // How closely two limits overlap, as the power that `blend` takes.
  double pipesOverlap = 3.15;   ///< Matrix pipes, LDS and issue slots.
  double vectorOverlap = 5.12;  ///< Matrix and vector instructions.
  double supplyOverlap = 9.94;  ///< A step, the caches, and the latency that it has to cover.
  double endsOverlap = 1.55;    ///< One workgroup's start and end, and another's loop.

  // A K step.
  double slotsPerAccess = 1.5;  ///< To issue one, with its wait and its address.
  double barrierCycles = 136;
  /// With one buffer, the share of a step's time in the caches that its refill has to cover.
  double bunchedLoads = 0.248;
  double lateRefill = 1.31;  ///< The share of a register's wait for its reload that shows.

  // The ends.
  double startCycles = 442;      ///< Before the first load.
  double slotsPerResult = 6.63;  ///< To store a result, and again to convert it first.
};

}  // namespace lanewise::gemm

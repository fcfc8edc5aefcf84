#pragma once

#include "backend/platform.h"

namespace lanewise {

/// In cycles, as one wave sees them with the workgroup's other waves doing the same.
struct Pace {
  double matrix = 16;       ///< From one matrix instruction to the next.
  double slice = 16;        ///< For those that one read of each fragment serves.
  double burst = 16;        ///< For the slices whose loads may wait for one another.
  double ldsPerByte = 2;    ///< For each byte per lane of an LDS access.
  double fillPerByte = 0;   ///< For the L1 to fetch each byte per lane.
  double load = 64;         ///< From one global load to the next.
  double copy = 0;          ///< From one copy into LDS to the next. With 0 they stay together,
                            ///< as ptxas puts three idle instructions between a read and a copy.
  double ldsLatency = 128;  ///< From a read to its use.
  double readSpacing = 1;   ///< At most: from one read to the next, over its time in LDS.
  int freeSlots = 0;        ///< Other instructions that issue for free between two matrix ones.
  int lineBytes = 128;
};

/// Hoists what does not change out of loops. In each block that multiplies, spreads the memory
/// instructions between the matrix instructions and pins that order.
void interleave(llvm::Function& kernel, const Pace& pace, IrBuilder& builder, Platform& platform);

}  // namespace lanewise

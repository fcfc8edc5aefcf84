#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "support/lds_phases.h"

namespace lanewise {

enum class Vendor { Amd, Nvidia };

/// An instruction set. It selects tables and decoders; other code asks for a capability.
enum class Family { Cdna1, Cdna2, Cdna3, Cdna4, Rdna3, Rdna4, Ampere, Ada, Hopper };

/// Which of the two encodings of 8-bit floats the vector ALU converts from.
enum class Fp8Encoding { None, Fnuz, Ocp };

/// What code may assume of an instruction set. Outside `hardware`, `target` and each vendor's own
/// folder, code asks for one of these fields and never for a vendor or a generation.
///
/// A "unit" is what one workgroup runs on: a CDNA compute unit, an RDNA workgroup processor (two
/// compute units) or an NVIDIA multiprocessor.
struct Architecture {
  std::string_view name;
  Vendor vendor = Vendor::Amd;
  Family family = Family::Cdna3;
  std::string_view defaultChip;
  /// The modes that a target id may switch, as in gfx942:sramecc+:xnack-, in that order.
  std::vector<std::string_view> features;

  int waveSize = 64;
  int simdsPerUnit = 4;
  /// Each has its own L1 and LDS pipe.
  int computeUnitsPerUnit = 1;
  int issueCycles = 4;  ///< From one of a wave's instructions to its next.
  int maxWavesPerSimd = 8;
  int maxLoadBits = 128;
  /// Whether a wide global access needs only its elements' alignment.
  bool unalignedGlobalAccess = true;
  /// Whether a global access can take a descriptor and a 32-bit offset, and skip a lane whose
  /// offset is out of range.
  bool hasBufferDescriptors = false;
  /// Whether memory delivers more to loads that are marked as not to be kept in the caches.
  bool favoursNonTemporalLoads = false;
  /// Whether a copy from global memory into LDS takes one place for the whole wave, and writes lane
  /// after lane from there. Otherwise each lane names its own.
  bool copiesInLaneOrder = false;
  /// The fewest bytes per lane that can go from global memory into LDS without passing through
  /// registers, or 0 if there is no such copy.
  int narrowestAsyncCopy = 0;

  /// Whether matrix instructions occupy the vector ALU, so that no other arithmetic runs beside
  /// them.
  bool matrixOccupiesVectorUnit = false;
  /// Whether two f32 multiply-adds can issue as one instruction.
  bool pairsMultiplyAdds = false;
  /// Whether LLVM has exponentials and logarithms that are good to 2 ulp in a few instructions.
  bool hasAccurateExpAndLog = false;
  Fp8Encoding fp8Conversions = Fp8Encoding::None;
  /// Whether one instruction widens two fp8 or fp4 values to 16 bits, times a power of two.
  bool hasScaledConversions = false;
  bool roundsToBf16 = false;  ///< In one instruction.
  /// Whether a later assembler allocates the registers and orders the instructions, as ptxas does.
  bool isReassembled = false;

  /// 32-bit registers per lane, accumulator registers included.
  int registersPerWave = 512;
  int registersPerSimd = 512;
  int registerGranule = 8;
  /// Registers that ordinary vector instructions can name. The rest serve matrix instructions.
  int generalRegisters = 256;
  /// Whether accumulators must live in a file of their own, which nothing else can use.
  bool separateAccumulatorFile = false;

  int ldsBytesPerWorkgroup = 65536;
  int ldsBytesPerUnit = 65536;
  LdsPhasesByWidth ldsReads, ldsWrites;

  /// The last word of a raw buffer descriptor.
  uint32_t descriptorFlags = 0;
  /// The kernel arguments that can be in scalar registers when a wave starts.
  int preloadedArguments = 0;
  /// Whether DPP has `row_xmask`, and `v_permlane16` takes any pattern within rows of 16 lanes.
  bool hasRowPermutes = false;
  bool hasPermlaneSwap = false;  ///< `v_permlane16_swap` and `v_permlane32_swap`.

  /// Of a compute unit's L1.
  int cacheBytes = 32768;
  int cacheLineBytes = 128;
  int cacheBytesPerCycle = 64;  ///< To the registers.
};

std::span<const Architecture> architectures();

/// Null if there is none. The name is in lower case, with no feature suffix.
const Architecture* findArchitecture(std::string_view name);

}  // namespace lanewise

#include "hardware/architecture.h"

#include <algorithm>

namespace lanewise {
namespace {

LdsPhases consecutive(int lanes, int banks = 32) {
  LdsPhases phases{.banks = banks};
  for (int bit = 1; bit < lanes; bit *= 2) phases.generators.push_back(bit);
  return phases;
}

LdsPhasesByWidth inLaneOrder() { return {consecutive(32), consecutive(16), consecutive(8)}; }

// Measured on gfx942 and gfx1100. No measurement is public for gfx908 or gfx90a.
LdsPhasesByWidth crossedWideReads() {
  return {consecutive(32), consecutive(16), {.generators = {1, 2, 20}}};
}

/// A 32-bit format, which a raw access needs in order to be bound. RDNA adds its raw range check.
constexpr uint32_t kCdnaDescriptor = 0x27000, kRdnaDescriptor = 0x31027000;

Architecture cdna(std::string_view name, Family family, std::string_view chip) {
  return {.name = name,
          .family = family,
          .defaultChip = chip,
          .features = {"sramecc", "xnack"},
          .hasBufferDescriptors = true,
          .hasAccurateExpAndLog = true,
          .ldsReads = crossedWideReads(),
          .ldsWrites = inLaneOrder(),
          .descriptorFlags = kCdnaDescriptor};
}

Architecture withSmallCache(Architecture architecture) {
  architecture.cacheBytes = 16384;
  architecture.cacheLineBytes = 64;
  return architecture;
}

Architecture cdna1() {
  Architecture result = withSmallCache(cdna("gfx908", Family::Cdna1, "mi100"));
  result.maxWavesPerSimd = 10;
  result.registerGranule = 4;
  result.separateAccumulatorFile = true;
  return result;
}

// There are 16 registers for preloading, less those of the pointers that come first.
Architecture cdna2() {
  Architecture result = withSmallCache(cdna("gfx90a", Family::Cdna2, "mi210"));
  result.preloadedArguments = 5;
  return result;
}

Architecture cdna3() {
  Architecture result = cdna("gfx942", Family::Cdna3, "mi300x");
  result.favoursNonTemporalLoads = true;
  result.fp8Conversions = Fp8Encoding::Fnuz;
  result.preloadedArguments = 7;
  return result;
}

Architecture cdna4() {
  Architecture result = cdna("gfx950", Family::Cdna4, "mi355x");
  // Earlier ones copy only 4 bytes per lane, which takes four times the instructions of a load.
  result.narrowestAsyncCopy = 16;
  result.copiesInLaneOrder = true;
  result.favoursNonTemporalLoads = true;
  result.fp8Conversions = Fp8Encoding::Ocp;
  result.preloadedArguments = 7;
  result.hasPermlaneSwap = true;
  result.hasScaledConversions = result.roundsToBf16 = true;
  result.ldsBytesPerWorkgroup = result.ldsBytesPerUnit = 163840;
  result.cacheBytesPerCycle = 128;
  result.ldsReads = {
      consecutive(64, 64), consecutive(32, 64), {.banks = 64, .generators = {1, 2, 12, 20}}};
  return result;
}

Architecture rdna(std::string_view name, Family family, std::string_view chip, int registers) {
  return {.name = name,
          .family = family,
          .defaultChip = chip,
          .waveSize = 32,
          .computeUnitsPerUnit = 2,
          .issueCycles = 1,
          .maxWavesPerSimd = 16,
          .hasBufferDescriptors = true,
          .matrixOccupiesVectorUnit = true,
          .pairsMultiplyAdds = true,
          .hasAccurateExpAndLog = true,
          .fp8Conversions = family == Family::Rdna4 ? Fp8Encoding::Ocp : Fp8Encoding::None,
          .registersPerWave = 256,
          .registersPerSimd = registers,
          .registerGranule = registers / 64,
          .ldsBytesPerUnit = 131072,
          .ldsReads = family == Family::Rdna3 ? crossedWideReads() : inLaneOrder(),
          .ldsWrites = inLaneOrder(),
          .descriptorFlags = kRdnaDescriptor,
          .hasRowPermutes = true};
}

// Each resident block also reserves 1 KiB of the multiprocessor's shared memory.
Architecture nvidia(std::string_view name, Family family, std::string_view chip, int wavesPerSimd,
                    int ldsKiB) {
  return {.name = name,
          .vendor = Vendor::Nvidia,
          .family = family,
          .defaultChip = chip,
          .waveSize = 32,
          .issueCycles = 1,
          .maxWavesPerSimd = wavesPerSimd,
          .unalignedGlobalAccess = false,
          .narrowestAsyncCopy = 4,
          .matrixOccupiesVectorUnit = true,  // An assumption, which only steers the scheduler.
          .roundsToBf16 = true,
          .isReassembled = true,
          .registersPerWave = 255,
          .generalRegisters = 255,
          .ldsBytesPerWorkgroup = (ldsKiB - 1) * 1024,
          .ldsBytesPerUnit = ldsKiB * 1024,
          .ldsReads = inLaneOrder(),
          .ldsWrites = inLaneOrder()};
}

}  // namespace

std::span<const Architecture> architectures() {
  using enum Family;
  static const std::vector<Architecture> all = {
      cdna1(),
      cdna2(),
      cdna3(),
      cdna4(),
      rdna("gfx1100", Rdna3, "rx7900xtx", 1536),
      rdna("gfx1101", Rdna3, "rx7800xt", 1536),
      rdna("gfx1102", Rdna3, "rx7600", 1024),
      rdna("gfx1103", Rdna3, "radeon780m", 1024),
      rdna("gfx1150", Rdna3, "radeon890m", 1024),
      rdna("gfx1151", Rdna3, "radeon8060s", 1536),
      rdna("gfx1200", Rdna4, "rx9060xt", 1536),
      rdna("gfx1201", Rdna4, "rx9070xt", 1536),
      nvidia("sm_80", Ampere, "a100", 16, 164),
      nvidia("sm_86", Ampere, "rtx3090", 12, 100),
      nvidia("sm_89", Ada, "rtx4090", 12, 100),
      nvidia("sm_90", Hopper, "h100", 16, 228),
      // The same chips, with the instructions that no later one has.
      nvidia("sm_90a", Hopper, "h100", 16, 228),
      // We use none of Blackwell's own instructions, so each is the family that it is most like.
      nvidia("sm_100", Hopper, "b200", 16, 228),
      nvidia("sm_120", Ada, "rtx5090", 12, 100),
  };
  return all;
}

const Architecture* findArchitecture(std::string_view name) {
  const auto all = architectures();
  const auto found = std::ranges::find(all, name, &Architecture::name);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace lanewise

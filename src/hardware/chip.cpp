// docs/timing-model.md gives the source of every figure here.
#include "hardware/chip.h"

#include <algorithm>
#include <array>

namespace lanewise {
namespace {

constexpr double kGiB = 1 << 30;

/// What was measured on one chip, in a form that scales to its relatives.
struct Measurements {
  std::string_view chip;
  double sustainedShare;  ///< Of the boost clock, while the matrix pipes never rest.
  double memoryShare;     ///< Of the data sheet's bandwidth.
  double l2BytesPerUnitClock;
  double l2LatencySeconds;
  double memoryLatencySeconds;
};

constexpr Measurements kMi210{
    "mi210", 0.82, 1085 * kGiB / 1.6e12, 4014 * kGiB / (104 * 1.7e9), 292 / 1.7e9, 684 / 1.7e9};
constexpr Measurements kMi100{
    "mi100",       kMi210.sustainedShare, 684 * kGiB / 1.23e12, 2485 * kGiB / (120 * 1.502e9),
    336 / 1.502e9, 664 / 1.502e9};
// The L2 and the latencies are an MI300A's, which has the same dies.
constexpr Measurements kMi300x{
    "mi300x",    1.16 / 2.1, 3690 * kGiB / 5.3e12, 14483 * kGiB / (228 * 2.1e9),
    268 / 2.1e9, 844 / 2.1e9};
constexpr Measurements kMi350p{"mi350p",    0.62,       6.8 / 8, 12495 * kGiB / (128 * 2.2e9),
                               256 / 2.2e9, 740 / 2.2e9};
constexpr Measurements kRx7900xt{
    "rx7900xt", 0.87, 658 * kGiB / 0.8e12, 3030 * kGiB / (42 * 2.4e9), 340 / 2.4e9, 551 / 2.4e9};

// An MI325X is an MI300X with more power to spend.
constexpr Measurements kMi325x = [] {
  Measurements measurements = kMi300x;
  measurements.sustainedShare = 0.62;
  return measurements;
}();

// NVIDIA's chips are not modelled. These figures only steer the choice of a schedule, and
// docs/nvidia.md says where they come from.
constexpr Measurements kNominal{"", 1, 1, 32, 150e-9, 400e-9};
constexpr Measurements kA100{"", 0.88, 0.9, 36, 150e-9, 400e-9};
constexpr Measurements kH100{"", 0.7, 0.92, 40, 150e-9, 400e-9};

// Only the scheduler's estimate reads these. They are the timing model's, rounded.
constexpr double kLastLevelOverMemory = 2;
constexpr double kLaunchSeconds = 1.8e-6;

constexpr Chip chip(std::string_view name, std::string_view architecture, int units, int dies,
                    double gigahertz, double terabytesPerSecond, int64_t l2MiB,
                    int64_t lastLevelMiB, const Measurements& like) {
  const double hertz = gigahertz * 1e9;
  const double l2 = like.l2BytesPerUnitClock * units * hertz;
  const double memory = std::min(l2, terabytesPerSecond * 1e12 * like.memoryShare);
  return {.name = name,
          .architecture = architecture,
          .units = units,
          .dies = dies,
          .sustainedHertz = hertz * like.sustainedShare,
          .memoryBytesPerSecond = memory,
          .l2BytesPerDie = l2MiB << 20,
          .peakHertz = hertz,
          .peakMemoryBytesPerSecond = terabytesPerSecond * 1e12,
          .lastLevelBytes = lastLevelMiB << 20,
          .lastLevelBytesPerSecond =
              lastLevelMiB > 0 ? std::min(l2, memory * kLastLevelOverMemory) : memory,
          .l2BytesPerSecond = l2,
          .l2LatencySeconds = like.l2LatencySeconds,
          .memoryLatencySeconds = like.memoryLatencySeconds,
          .launchSeconds = kLaunchSeconds,
          .measuredOn = like.chip};
}

// Units, dies, boost GHz, TB/s, L2 MiB a die, last-level MiB.
constexpr auto kChips = std::to_array<Chip>({
    chip("mi100", "gfx908", 120, 1, 1.502, 1.23, 8, 0, kMi100),
    chip("mi210", "gfx90a", 104, 1, 1.7, 1.6, 8, 0, kMi210),
    chip("mi250", "gfx90a", 104, 1, 1.7, 1.6, 8, 0, kMi210),
    chip("mi250x", "gfx90a", 110, 1, 1.7, 1.6, 8, 0, kMi210),
    chip("mi300a", "gfx942", 228, 6, 2.1, 5.3, 4, 256, kMi300x),
    chip("mi300x", "gfx942", 304, 8, 2.1, 5.3, 4, 256, kMi300x),
    chip("mi308x", "gfx942", 80, 4, 1.42, 5.3, 4, 256, kMi300x),
    chip("mi325x", "gfx942", 304, 8, 2.1, 6.0, 4, 256, kMi325x),
    chip("mi350p", "gfx950", 128, 4, 2.2, 4.0, 4, 128, kMi350p),
    chip("mi350x", "gfx950", 256, 8, 2.2, 8.0, 4, 256, kMi350p),
    chip("mi355x", "gfx950", 256, 8, 2.4, 8.0, 4, 256, kMi350p),
    chip("rx7900xtx", "gfx1100", 48, 1, 2.5, 0.96, 6, 96, kRx7900xt),
    chip("rx7900xt", "gfx1100", 42, 1, 2.4, 0.8, 6, 80, kRx7900xt),
    chip("w7900", "gfx1100", 48, 1, 2.495, 0.86, 6, 96, kRx7900xt),
    chip("w7800", "gfx1100", 35, 1, 2.522, 0.58, 6, 64, kRx7900xt),
    chip("rx7800xt", "gfx1101", 30, 1, 2.43, 0.62, 4, 64, kRx7900xt),
    chip("rx7700xt", "gfx1101", 27, 1, 2.544, 0.43, 4, 48, kRx7900xt),
    chip("w7700", "gfx1101", 24, 1, 2.303, 0.58, 4, 64, kRx7900xt),
    chip("v710", "gfx1101", 27, 1, 2.0, 0.448, 4, 56, kRx7900xt),
    chip("rx7600", "gfx1102", 16, 1, 2.655, 0.288, 2, 32, kRx7900xt),
    chip("radeon780m", "gfx1103", 6, 1, 2.7, 0.09, 2, 0, kRx7900xt),
    chip("radeon890m", "gfx1150", 8, 1, 2.9, 0.12, 2, 0, kRx7900xt),
    chip("radeon8060s", "gfx1151", 20, 1, 2.9, 0.256, 2, 32, kRx7900xt),
    chip("rx9060xt", "gfx1200", 16, 1, 3.13, 0.32, 4, 32, kRx7900xt),
    chip("rx9070", "gfx1201", 28, 1, 2.52, 0.64, 8, 64, kRx7900xt),
    chip("rx9070xt", "gfx1201", 32, 1, 2.97, 0.64, 8, 64, kRx7900xt),
    chip("r9700", "gfx1201", 32, 1, 2.92, 0.64, 8, 64, kRx7900xt),
    chip("a100", "sm_80", 108, 1, 1.41, 1.555, 40, 0, kA100),
    chip("rtx3090", "sm_86", 82, 1, 1.695, 0.936, 6, 0, kNominal),
    chip("rtx4090", "sm_89", 128, 1, 2.52, 1.008, 72, 0, kNominal),
    chip("rtx4080", "sm_89", 76, 1, 2.505, 0.717, 64, 0, kNominal),
    chip("h100", "sm_90a", 132, 1, 1.98, 3.35, 50, 0, kH100),
    chip("h200", "sm_90a", 132, 1, 1.98, 4.8, 50, 0, kH100),
    chip("b200", "sm_100", 148, 1, 1.965, 8.0, 126, 0, kNominal),
    chip("rtx5090", "sm_120", 170, 1, 2.407, 1.792, 96, 0, kNominal),
});

}  // namespace

std::span<const Chip> chips() { return kChips; }

}  // namespace lanewise

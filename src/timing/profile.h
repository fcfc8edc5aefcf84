#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bundle/binding.h"
#include "emulator/emulator.h"
#include "hardware/chip.h"
#include "timing/known_error.h"

/// What a kernel does, counted on the emulator, and how long a model of the chip says that takes.
/// docs/timing-model.md describes the model.
namespace lanewise {

/// Goes up whenever a change to the model or to a chip's figures moves modelled times, so that
/// stored ones can be told to be stale.
inline constexpr int kTimingModelVersion = 2;

/// For a whole launch or call, scaled up from the sampled workgroups. An instruction counts once a
/// wave.
struct Counted {
  std::array<double, kInstructionClasses> instructionsByClass = {};
  double matrixMultiplyAdds = 0;                       ///< Padding included.
  double matrixCycles = 0;                             ///< Summed over the SIMDs. Zero for NVIDIA.
  double globalBytesRead = 0, globalBytesWritten = 0;  ///< As lanes asked, before any cache.
  double scratchBytes = 0;                             ///< Spills and private arrays.
  double ldsBytesRead = 0, ldsBytesWritten = 0;
  double ldsCycles = 0, ldsConflictCycles = 0;

  [[nodiscard]] double instructions() const;
  [[nodiscard]] double operator[](InstructionClass kind) const {
    return instructionsByClass[static_cast<size_t>(kind)];
  }
  Counted& operator+=(const Counted& other);
};

/// What can be kept busy. The first four belong to a unit, and the rest to the chip.
enum class Resource { Matrix, Vector, Lds, L1, L2, LastLevel, Memory };
inline constexpr size_t kResources = static_cast<size_t>(Resource::Memory) + 1;

/// Why a wave did not issue its next instruction.
enum class Stall {
  Issue,  ///< Another wave took the slot.
  MatrixPipe,
  VectorPipe,
  LdsQueue,
  MemoryQueue,
  LdsWait,
  MemoryWait,
  Barrier,
};
inline constexpr size_t kStalls = static_cast<size_t>(Stall::Barrier) + 1;

/// Such as "last_level" and "matrix_pipe".
std::string_view nameOf(Resource resource);
std::string_view nameOf(Stall stall);

/// Cycles in which a wave issued one instruction, or stalled before it.
struct TimelineSpan {
  int64_t start = 0, end = 0;
  int instruction = 0;
  std::optional<Stall> stall;
};

struct WaveTimeline {
  int workgroup = 0, wave = 0, simd = 0;
  std::vector<TimelineSpan> spans;
};

/// The busiest unit stands for the chip.
struct Modelled {
  double seconds = 0;                        ///< The cost of the launch included.
  double hertz = 0;                          ///< The clock that the power limit allows.
  std::array<double, kResources> busy = {};  ///< Shares of the time after the launch's cost.
  double l2Bytes = 0, lastLevelBytes = 0, memoryBytes = 0;
  std::optional<double> mainLoopMatrixBusy;  ///< Absent if the loop is too short to settle.
  std::string bottleneck;                    ///< A resource's name, "latency" or "launch".

  /// Cycles, by instruction and cause, summed over the unit's waves.
  std::vector<std::array<double, kStalls>> stalls;
  /// Of the first workgroups, with long loops cut short. Empty unless asked for.
  std::vector<WaveTimeline> timeline;
};

struct Occupancy {
  int workgroupsPerUnit = 0;
  std::string_view limit;  ///< "registers", "lds" or "wave_slots".
};

/// The innermost loop around most of the matrix work or, if there is none, most instructions.
struct MainLoop {
  int first = 0, last = 0;  ///< Indices of instructions.
  Counted counted;

  /// ALU, LDS and memory instructions for each 2^20 multiply-adds of its matrix instructions.
  [[nodiscard]] std::optional<double> overhead() const;
};

struct LaunchProfile {
  std::shared_ptr<const KernelInfo> kernel;
  LaunchGeometry geometry;
  int64_t workgroups = 0;
  int wavesPerWorkgroup = 0;
  int64_t ldsBytes = 0;
  Occupancy occupancy;

  Counted counted;
  std::vector<double> executions, conflictCycles;  ///< By instruction.
  std::optional<MainLoop> mainLoop;
  std::optional<Modelled> modelled;  ///< Absent for NVIDIA.
};

/// The least time that the chip allows, from cold caches.
struct Roofline {
  double computeSeconds = 0;  ///< The useful work at the best rate for its types, at boost.
  double memorySeconds = 0;   ///< Each byte of the operands and results that is used, moved once.

  [[nodiscard]] double seconds() const { return std::max(computeSeconds, memorySeconds); }
};

struct Profile {
  const Chip* chip = nullptr;
  std::vector<LaunchProfile> launches;
  Counted counted;
  std::optional<double> usefulMultiplyAdds;  ///< The problem's own, where they are known.

  /// All are absent for NVIDIA.
  std::optional<double> modelledSeconds;
  std::optional<double> launchSeconds;  ///< What each launch adds to that.
  std::optional<Roofline> roofline;
  std::optional<KnownError> knownError;  ///< Of the model, on this chip.
};

struct ProfileOptions {
  bool timeline = false;
  /// Runs every workgroup and every loop trip, where a sample would do.
  bool exhaustive = false;
  /// The contents of each of a bundle's arguments, for code that its data steers. May be empty.
  std::span<const std::span<const std::byte>> arguments;
};

/// One call of the bundle's function, on the target's chip.
Result<Profile> profileBundle(const Bundle& bundle, Sizes sizes, const Target& target,
                              const ProfileOptions& options = {});

/// One launch of anyone's kernel.
struct LoneLaunch {
  struct Memory {
    uint64_t bytes = 0;
    std::span<const std::byte> contents;  ///< Empty for an output.
  };
  struct Pointer {
    size_t offset = 0;   ///< Among the arguments, where the address is to go.
    size_t buffer = 0;   ///< An index into `buffers`. Several pointers may share one.
    uint64_t start = 0;  ///< The byte of that buffer that it points to.
  };

  std::span<const std::byte> image;
  std::string kernel;
  LaunchGeometry geometry;
  std::vector<std::byte> arguments;
  std::vector<Memory> buffers;
  std::vector<Pointer> pointers;
};

/// The roofline takes all the matrix work to be useful.
Result<Profile> profileKernel(const LoneLaunch& call, const Target& target,
                              const ProfileOptions& options = {});

}  // namespace lanewise

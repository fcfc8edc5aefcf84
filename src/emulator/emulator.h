#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "emulator/finding.h"
#include "emulator/trace.h"
#include "hardware/chip.h"
#include "runtime/device.h"

namespace lanewise {

/// An explicit argument.
struct KernelParameter {
  uint32_t offset = 0;
  uint32_t bytes = 0;
  bool isPointer = false;  ///< False too where the code does not say.
  bool isTensorMap = false;
};

/// What a kernel's code and descriptor say of it.
struct KernelInfo {
  std::string name;
  int waveSize = 0;
  int vectorRegisters = 0;       ///< A lane, as allocated, accumulator registers included.
  int accumulatorRegisters = 0;  ///< How many of those are AGPRs.
  int scalarRegisters = 0;
  uint32_t staticLdsBytes = 0;
  uint32_t scratchBytesPerLane = 0;
  uint32_t maxWorkgroupSize = 1024;
  bool spansUnit = true;  ///< False for an RDNA kernel that keeps to one of a unit's two CUs.
  bool prints = false;    ///< Whether it may call `printf`, as a failed assertion does on AMD.
  /// Absent if the code object has no metadata.
  std::optional<std::vector<KernelParameter>> parameters;
  std::vector<InstructionInfo> instructions;  ///< In address order.
};

/// Sums over the workgroups that ran. An instruction counts once a wave.
struct Counters {
  uint64_t workgroups = 0;
  std::array<uint64_t, kInstructionClasses> instructionsByClass = {};
  uint64_t matrixMultiplyAdds = 0;
  uint64_t globalBytesRead = 0, globalBytesWritten = 0;  ///< As lanes asked, before any cache.
  uint64_t scratchBytes = 0;
  uint64_t ldsBytesRead = 0, ldsBytesWritten = 0;
  uint64_t ldsCycles = 0, ldsConflictCycles = 0;  ///< As in `TraceEvent`.

  [[nodiscard]] uint64_t instructions() const;
  [[nodiscard]] uint64_t operator[](InstructionClass kind) const {
    return instructionsByClass[static_cast<size_t>(kind)];
  }
  Counters& operator+=(const Counters& other);
};

struct LaunchRecord {
  std::shared_ptr<const KernelInfo> kernel;
  LaunchGeometry geometry;
  Counters counters;  ///< Filled in when the launch ends.

  /// Workgroups are numbered with x fastest, in the order that hardware starts them.
  [[nodiscard]] uint64_t workgroups() const {
    return uint64_t{geometry.grid[0]} * geometry.grid[1] * geometry.grid[2];
  }
  [[nodiscard]] int wavesPerWorkgroup() const {
    const uint32_t lanes = geometry.block[0] * geometry.block[1] * geometry.block[2];
    return static_cast<int>((lanes + kernel->waveSize - 1) / kernel->waveSize);
  }
  [[nodiscard]] uint64_t ldsBytes() const {
    return uint64_t{kernel->staticLdsBytes} + geometry.dynamicLdsBytes;
  }
};

struct EmulatorOptions {
  /// Faults become findings and the launch goes on: see `Emulator::verdict`. Without it, only
  /// an access out of bounds is noticed, and it fails the launch.
  bool sanitize = false;

  /// A workgroup whose waves execute more than this in all is taken to loop for ever.
  uint64_t instructionBudget = 100'000'000;

  int threads = 0;  ///< Zero for every core.

  /// Leaves the results of matrix instructions as they were, for runs that only count or trace.
  bool skipMatrixArithmetic = false;

  /// Called on the launching thread as workgroups finish.
  std::function<void(uint64_t done, uint64_t total)> progress;

  /// Called on the launching thread with each message that the kernel prints. A kernel that may
  /// print runs on that thread alone, so the messages come in the same order every time.
  std::function<void(std::string_view text)> print;

  /// The numbers of the workgroups to run; by default all. Where a launch leaves some out, the
  /// sanitizer does not mind outputs that stay unwritten.
  std::function<std::vector<uint64_t>(const LaunchRecord&)> selectWorkgroups;

  /// Called as each workgroup starts, from several threads at once. It may return null.
  std::function<std::unique_ptr<WorkgroupTracer>(const LaunchRecord&, uint64_t workgroup)> trace;
};

/// A device that executes machine code on the CPU. A launch has finished when it returns.
///
/// Fresh memory reads as 0xff bytes, a NaN in most types, and costs nothing until it is touched. So
/// a buffer may be larger than the host's memory, and a run that only counts needs no uploads.
class Emulator : public Device {
 public:
  /// All but `sanitize` may be changed between launches.
  virtual EmulatorOptions& options() = 0;

  /// The launches so far, oldest first, which it then forgets.
  virtual std::vector<LaunchRecord> takeLaunches() = 0;

  /// An output is whatever is downloaded, so ask after downloading.
  [[nodiscard]] virtual std::vector<Finding> findings() const = 0;

  [[nodiscard]] Status verdict() const;

  /// Every kernel of a code object or PTX text, or else `only` that one. Under the sanitizer
  /// their hazards become findings, as do those of any kernel that is loaded.
  virtual Result<std::vector<std::shared_ptr<const KernelInfo>>> inspect(
      std::span<const std::byte> image, std::string_view only = {}) = 0;
};

/// A fault that lists the findings, unless all are warnings.
Status verdictOn(std::vector<Finding> findings);

/// Stands for the file in the location of an error in PTX text, as in `<ptx>:12:5`.
inline constexpr std::string_view kUnnamedText = "<ptx>";

/// The architecture that a code object or PTX text was built for, such as "gfx942".
Result<std::string> architectureOfImage(std::span<const std::byte> image);

Result<std::unique_ptr<Emulator>> makeEmulator(const Target& target, EmulatorOptions options = {});

}  // namespace lanewise

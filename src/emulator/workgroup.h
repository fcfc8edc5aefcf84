#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "emulator/emulator.h"
#include "emulator/global_memory.h"
#include "emulator/global_races.h"
#include "emulator/isa.h"
#include "emulator/lds.h"

namespace lanewise::emulator {

/// What all the threads of a launch share.
struct LaunchContext {
  const Architecture& architecture;
  const EmulatorOptions& options;
  const LaunchRecord& launch;
  GlobalMemory& memory;
  ReleaseLog releases;
  std::atomic<bool> failed = false;
};

/// Runs one thread's workgroups, one after another. Its waves take turns on that thread.
class Workgroup {
 public:
  Workgroup(LaunchContext& context, const Dispatch& dispatch);
  ~Workgroup();

  /// Leaves any error in `status`.
  void run(uint64_t workgroupNumber);

  [[nodiscard]] std::array<uint32_t, 3> idOf(uint64_t workgroupNumber) const;

  /// While the waves are being made, only those before the newest are there.
  [[nodiscard]] Wave& wave(int index) const { return *waves_[index]; }

  void print(std::string_view text) const;
  /// For what a kernel writes to its standard error, as a failed assertion does before it traps.
  /// A trap quotes the last such text. With no trap, all are printed as the workgroup ends.
  void complain(std::string_view text);

  const EmulatorOptions& options;
  const LaunchRecord& launch;
  GlobalMemory& memory;
  ReleaseLog& releases;
  const LdsBanks ldsBanks;

  // Of the workgroup that is running.
  uint64_t number = 0;
  std::array<uint32_t, 3> id = {};
  std::vector<uint8_t> lds, ldsUndefined;
  std::optional<LdsRaceDetector> ldsRaces;
  GlobalRaceDetector globalRaces;
  std::unique_ptr<WorkgroupTracer> tracer;
  std::vector<std::string> complaints;

  // Of all so far.
  Status status;
  Counters counters;
  std::map<std::pair<uint64_t, FindingKind>, Finding> findings;  ///< By instruction offset.
  bool cutShort = false;                                         ///< By a tracer, or a deadlock.

 private:
  /// False if no wave is waiting.
  bool openBarrier();

  std::atomic<bool>& failed_;
  std::vector<std::unique_ptr<Wave>> waves_;
};

}  // namespace lanewise::emulator

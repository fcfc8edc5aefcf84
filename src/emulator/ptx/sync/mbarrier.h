#pragma once

#include <string>

#include "emulator/ptx/sync/clock.h"
#include "emulator/trace.h"
#include "support/error.h"

namespace lanewise::emulator::ptx {

/// A barrier in shared memory. A phase completes when no arrivals and no bytes are pending, and the
/// next then expects as many arrivals again. Counts that leave their range are faults.
class Mbarrier {
 public:
  /// `number` tells it from the others of its block.
  Mbarrier(uint16_t number, uint64_t address) : number_(number), address_(address) {}

  Status initialise(uint32_t arrivals);
  /// With `drops`, later phases expect so many fewer.
  Status arrive(uint32_t count, bool drops = false);
  /// Negative for bytes that have come.
  Status expectBytes(int64_t bytes);

  [[nodiscard]] uint64_t address() const { return address_; }
  [[nodiscard]] uint64_t phase() const { return phase_; }

  /// What those who arrive know. It passes to those who wait, once the phase completes.
  View& arrivals() { return arrivals_; }
  /// For a wait that succeeds.
  const View& observe();

  /// The stamp of a load that reports to the present phase.
  Stamp startLoad(const InstructionInfo& load);
  /// Null unless the last load's phase has never been waited for.
  [[nodiscard]] const InstructionInfo* unobservedLoad() const;

  /// Such as "phase 2 of the mbarrier at shared address 64, which lacks 1 arrival".
  [[nodiscard]] std::string describe() const;

 private:
  [[nodiscard]] Stamp now() const { return {Unit::BulkLoads, number_, time_}; }
  void completeIfDone();

  uint16_t number_;
  uint64_t address_;
  uint64_t phase_ = 0;
  int64_t expected_ = 0, pendingArrivals_ = 0, pendingBytes_ = 0;

  uint32_t time_ = 1;  ///< Unlike the phase, it goes on when the barrier is initialised again.
  uint32_t loadTime_ = 0, observedTime_ = 0;
  const InstructionInfo* load_ = nullptr;
  View arrivals_, completed_;
};

}  // namespace lanewise::emulator::ptx

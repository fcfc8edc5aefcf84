#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "emulator/lanes.h"
#include "emulator/lds.h"
#include "emulator/workgroup.h"

namespace lanewise::emulator {

/// Whether a global access goes past the caches that are private to a unit. One that does acts as
/// an atomic.
enum class Coherence { Unit, Device };

/// The new value of an atomic's cell, from its lane and its old value.
using AtomicUpdate = std::function<uint64_t(int lane, uint64_t old)>;

/// What every instruction set's wave has: memory, barriers and waits, each counted, traced and
/// sanitized. A subclass adds registers and the loop
///
///   do { begin(info); execute(); } while (retire(activeLanes, next));
///
/// Every access takes effect at once. The sanitizer reasons about when it might have instead.
class Wave {
 public:
  enum class State { Running, AtBarrier, Ended };

  Wave(Workgroup& workgroup, int index);
  virtual ~Wave() = default;

  // What the workgroup calls.

  void restart();
  /// Runs until it blocks or ends, or for `instructions`. Returns how many it ran.
  uint64_t runFor(uint64_t instructions);
  void leaveBarrier();
  /// A loop around a compare-and-swap starts from a plain load, whose race with other atomics is
  /// harmless: a stale value only fails the comparison. So such a race is held back, dropped if the
  /// lane goes on to swap at that address, and otherwise reported by this, as the workgroup ends.
  void reportUnswappedSeeds();
  [[nodiscard]] State state() const { return state_; }

  // What instructions call.

  [[nodiscard]] Workgroup& workgroup() const { return workgroup_; }
  [[nodiscard]] int index() const { return index_; }
  /// The one that it is executing, or else executed last.
  [[nodiscard]] const InstructionInfo& instruction() const { return *event_.instruction; }
  [[nodiscard]] bool sanitizing() const { return sanitizing_; }
  /// See `Tracing::Skim`. The subclass does the skipping.
  [[nodiscard]] bool skimming() const { return skimming_; }

  void loadGlobal(const LaneAccess& access, LaneData to, Coherence coherence = Coherence::Unit);
  void storeGlobal(const LaneAccess& access, LaneData from, Coherence coherence = Coherence::Unit);
  /// Lanes take turns. `undefinedLanes` have an undefined operand; `old` may have no values.
  void atomicGlobal(const LaneAccess& access, const AtomicUpdate& update, LaneMask undefinedLanes,
                    LaneData old);
  /// One read for the whole wave, of any width. `undefined` may be null.
  void loadUniform(DeviceAddress address, int bytes, uint32_t* to, uint32_t* undefined);
  void releaseFence() { workgroup_.globalRaces.releaseFence(); }
  void acquireFence() { workgroup_.globalRaces.acquireFence(); }

  void loadLds(const LaneAccess& access, LaneData to);
  void storeLds(const LaneAccess& access, LaneData from, LdsUse use = LdsUse::Write);
  void atomicLds(const LaneAccess& access, const AtomicUpdate& update, LaneMask undefinedLanes,
                 LaneData old);

  /// Addresses are offsets into each lane's own `KernelInfo::scratchBytesPerLane`.
  void loadScratch(const LaneAccess& access, LaneData to);
  void storeScratch(const LaneAccess& access, LaneData from);

  /// Only for the sanitizer: starts an operation that lasts until an `await` covers it. It owns the
  /// `AsyncWrite`s since the last call, and the present instruction's LDS accesses if that has
  /// `counters`. One that is not `inOrder` is covered only by a wait for zero.
  void issue(WaitCounter counter, bool inOrder = true);
  void await(WaitCounter counter, int mostUnfinished);

  void signalBarrier();
  void awaitBarrier();
  void end() { state_ = State::Ended; }

  /// The given lanes send a value to the profiler.
  void signal(uint32_t value, LaneMask lanes);

  /// Stops the launch. The error gains a note of where the wave is.
  void fail(Failure failure);
  void trap();

  /// Adds a finding at the present instruction.
  template <class... Args>
  void report(FindingKind kind, std::optional<int> lane, std::optional<uint64_t> address,
              fmt::format_string<Args...> format, Args&&... args) {
    if (Finding* finding = newFinding(kind, lane, address)) {
      finding->message = fmt::format(format, std::forward<Args>(args)...);
    }
  }

  /// As `report`, for a message that is costly to make. Null for a repeat.
  Finding* newFinding(FindingKind kind, std::optional<int> lane, std::optional<uint64_t> address);

  [[nodiscard]] Site site(std::optional<int> lane = std::nullopt) const;

 protected:
  /// Sets the registers for `workgroup().id`.
  virtual void start() = 0;
  virtual void run() = 0;
  /// An operation that `instruction` issued has been waited for.
  virtual void finished(const InstructionInfo& /*instruction*/) {}

  /// Called before an access takes effect. `written` is null unless it is a store.
  virtual void checkLdsRaces(const LdsFootprint& footprint, const Register* written);
  /// The lanes of a store that is about to change what LDS holds.
  [[nodiscard]] LaneMask changingLanes(const LaneAccess& access, const Register* written) const;
  /// The lanes whose accesses end within `size`. It reports the others.
  LaneMask withinBounds(const LaneAccess& access, uint64_t size, const char* space);

  void begin(const InstructionInfo& instruction) { event_.instruction = &instruction; }

  /// Counts and traces the instruction, and says whether to go on to the next.
  bool retire(LaneMask activeLanes, int next) {
    const InstructionInfo& instruction = *event_.instruction;
    ++workgroup_.counters.instructionsByClass[static_cast<size_t>(instruction.kind)];
    if (instruction.kind == InstructionClass::Matrix) {
      workgroup_.counters.matrixMultiplyAdds += instruction.matrix.multiplyAdds();
    }
    if (workgroup_.tracer) trace(activeLanes, next);
    return --slice_ > 0 && state_ == State::Running;
  }

 private:
  struct Operation {
    const InstructionInfo* instruction;
    std::vector<LdsFootprint> footprints;
  };
  struct Queues {
    std::deque<Operation> inOrder, anyOrder;
  };

  struct HeldRace {
    const InstructionInfo* load;
    GlobalRaceDetector::Race race;
  };

  void trace(LaneMask activeLanes, int next);
  void traceAddresses(LaneMask lanes, const uint64_t* addresses);
  void finishOldest(std::deque<Operation>& queue);
  template <class Visit>
  void forEachUnfinishedFootprint(Visit visit) const;

  void outOfBounds(std::optional<int> lane, uint64_t address, const std::string& message,
                   std::string cause);

  Buffer* find(DeviceAddress address, int bytes);
  /// Null, once reported, for an access that is out of bounds.
  Buffer* locate(std::optional<int> lane, DeviceAddress address, int bytes, bool writes);
  [[nodiscard]] bool mayOverhang(bool writes) const;
  void reportStray(std::optional<int> lane, DeviceAddress address, int bytes, bool writes,
                   const char* problem);
  void reportRace(std::optional<int> lane, DeviceAddress address, const char* action,
                  const GlobalRaceDetector::Race& race);
  void sanitizeLoad(const LaneAccess& access, Register* undefined, Coherence coherence);
  void sanitizeStore(const LaneAccess& access, LaneData from, Coherence coherence);
  void noteUndefinedStore(Buffer& buffer, uint64_t offset, int lane);

  /// Returns the lanes that are in bounds.
  LaneMask useLds(const LaneAccess& access, LdsUse use, const Register* written);
  LaneMask useScratch(const LaneAccess& access);

  Workgroup& workgroup_;
  const int index_;
  const bool sanitizing_;
  bool skimming_ = false;
  State state_ = State::Ended;
  uint64_t slice_ = 0;
  Buffer* lastBuffer_ = nullptr;

  std::map<std::pair<DeviceAddress, int>, HeldRace> heldRaces_;  ///< By address and lane.

  TraceEvent event_;
  std::array<uint64_t, kMaxLanes> tracedAddresses_ = {};

  std::vector<uint8_t> scratch_, scratchUndefined_;

  std::array<Queues, kWaitCounters> unfinished_;
  std::vector<LdsFootprint> unissued_;
  bool hasSignalled_ = false;
  /// Accesses that the signal did not order, and so may overlap what follows the barrier.
  std::vector<LdsFootprint> straddling_;
};

}  // namespace lanewise::emulator

#pragma once

#include <array>
#include <vector>

#include "emulator/ptx/sync/clock.h"
#include "emulator/trace.h"

namespace lanewise::emulator::ptx {

inline constexpr int kWarpsPerGroup = 4;

/// One warp's place in its block's order: what it has started, and what it knows to be finished.
///
/// `cp.async`, bulk stores and `wgmma` are each waited for in the same way. A commit closes a group
/// of those started since the last, and a wait leaves only so many of the newest groups unfinished.
class Timeline {
 public:
  explicit Timeline(int warp) : warp_(warp) { tick(); }

  [[nodiscard]] const View& view() const { return view_; }
  /// The stamp of the last thing that the unit started. For `Unit::Threads` it is the present.
  [[nodiscard]] Stamp latest(Unit unit) const { return stampAt(unit, of(unit).started); }

  void acquire(const View& from) { view_.join(from); }
  void release(View& to) {
    to.join(view_);
    tick();
  }
  void fenceProxies() {
    view_.fenced.join(view_.finished);
    tick();
  }

  Stamp start(Unit unit, const InstructionInfo& instruction) {
    of(unit).last = &instruction;
    return stampAt(unit, ++of(unit).started);
  }
  void commit(Unit unit) { of(unit).groupEnds.push_back(of(unit).started); }
  [[nodiscard]] size_t groups(Unit unit) const { return of(unit).groupEnds.size(); }
  void finishGroups(Unit unit, uint64_t left) {
    if (groups(unit) <= left) return;
    view_.finished.raise(stampAt(unit, of(unit).groupEnds[groups(unit) - 1 - left]));
  }
  /// Null if the warp knows all of the unit's work to be finished.
  [[nodiscard]] const InstructionInfo* lastUnfinished(Unit unit) const {
    return view_.finished.covers(latest(unit)) ? nullptr : of(unit).last;
  }

 private:
  struct Work {
    uint32_t started = 0;
    std::vector<uint32_t> groupEnds;
    const InstructionInfo* last = nullptr;
  };

  Work& of(Unit unit) { return work_[static_cast<int>(unit)]; }
  [[nodiscard]] const Work& of(Unit unit) const { return work_[static_cast<int>(unit)]; }

  /// The warps of a warpgroup run the same products, and so count them alike.
  [[nodiscard]] Stamp stampAt(Unit unit, uint32_t time) const {
    const int owner = unit == Unit::Products ? warp_ / kWarpsPerGroup : warp_;
    return {unit, static_cast<uint16_t>(owner), time};
  }
  void tick() { view_.finished.raise(stampAt(Unit::Threads, ++of(Unit::Threads).started)); }

  int warp_;
  View view_;
  std::array<Work, kUnits> work_;
};

}  // namespace lanewise::emulator::ptx

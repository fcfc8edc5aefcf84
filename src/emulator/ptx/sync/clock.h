#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

/// Vector clocks, which say what is certain to have happened, in whatever order the warps run.
///
/// Whatever works on its own is an agent, and counts its own time. A warp's view holds, for each
/// agent, the time up to which it knows that agent's work to be finished. A barrier hands views on.
/// For a ring with a loading warp P and a multiplying warp C:
///
///   P starts a tensor load        which is stamped (the mbarrier "full", phase 1)
///   C waits on "full"             and now knows (full, 1), so its wgmma may read the tile
///   C starts that wgmma           stamped (C's warpgroup, product 1)
///   C does `wgmma.wait_group`     and knows (warpgroup, 1)
///   C arrives on "empty"          which takes C's view
///   P waits on "empty"            and knows (warpgroup, 1) too, so it may overwrite the tile
///
/// Take any wait away, and the next access meets a stamp that its warp does not know.
namespace lanewise::emulator::ptx {

enum class Unit : uint8_t {
  Threads,     ///< A warp's ordinary accesses. Time moves on at each release or fence.
  Copies,      ///< A warp's `cp.async`, one tick each.
  BulkStores,  ///< A warp's bulk and tensor stores, one tick each.
  Products,    ///< A warpgroup's `wgmma`, one tick each.
  BulkLoads,   ///< The bulk and tensor loads that report to an mbarrier, one tick a phase.
};
inline constexpr int kUnits = 5;

/// Whether it reaches shared memory by another path than ordinary accesses do.
constexpr bool usesAsyncProxy(Unit unit) { return unit >= Unit::BulkStores; }

struct Stamp {
  Unit unit = Unit::Threads;
  uint16_t owner = 0;  ///< The number of its warp, warpgroup or mbarrier.
  uint32_t time = 0;   ///< From 1.

  [[nodiscard]] size_t agent() const { return size_t{owner} * kUnits + static_cast<int>(unit); }
};

class Clock {
 public:
  [[nodiscard]] bool covers(Stamp stamp) const {
    return stamp.time <= (stamp.agent() < times_.size() ? times_[stamp.agent()] : 0);
  }

  void raise(Stamp stamp) {
    times_.resize(std::max(times_.size(), stamp.agent() + 1));
    times_[stamp.agent()] = std::max(times_[stamp.agent()], stamp.time);
  }

  void join(const Clock& other) {
    times_.resize(std::max(times_.size(), other.times_.size()));
    for (size_t i = 0; i < other.times_.size(); ++i)
      times_[i] = std::max(times_[i], other.times_[i]);
  }

 private:
  std::vector<uint32_t> times_;
};

struct View {
  Clock finished;
  Clock fenced;  ///< What had finished before some `fence.proxy.async` that this view knows of.

  void join(const View& other) {
    finished.join(other.finished);
    fenced.join(other.fenced);
  }
};

}  // namespace lanewise::emulator::ptx

#pragma once

#include <map>
#include <optional>
#include <vector>

#include "emulator/ptx/instruction.h"
#include "emulator/ptx/sync/mbarrier.h"
#include "emulator/ptx/sync/shared_history.h"
#include "emulator/workgroup.h"

namespace lanewise::emulator::ptx {

inline constexpr int kNamedBarriers = 16;

/// What the warps of a block share when they do not all keep step: named barriers, mbarriers, the
/// pool of registers, and the order that these put on shared memory.
///
/// The core's one barrier, which parts everything before it from everything after, is quicker to
/// check. So only a kernel with an instruction that `needsBlock` has a `Block`, which then takes
/// all of its barriers and all of its accesses to shared memory.
class Block {
 public:
  /// How a tensor map that the kernel wrote has been handed to the copy unit.
  struct WrittenMap {
    Stamp written;
    const InstructionInfo* writer = nullptr;
    std::vector<Stamp> acquired;
  };

  Block(Workgroup& workgroup, const Kernel& kernel) : workgroup_(workgroup), kernel_(kernel) {}

  /// Warps join in order.
  void join(Warp& warp) { warps_.push_back(&warp); }
  void restart();

  /// Notices a warp's end, and that no warp can go on.
  void endTurn(Warp& warp);
  /// Something has happened that a waiting warp may have been waiting for.
  void noteProgress() { idleTurns_ = 0; }

  /// Under the sanitizer, reports a conflict. The bytes are in bounds, and within 16 aligned ones.
  void use(Warp& warp, int lane, Stamp stamp, LdsUse use, uint64_t address, int bytes,
           bool changes = true);

  /// The one at that address, which is made on first use.
  Mbarrier& mbarrier(uint64_t address);

  struct Votes {
    int ayes = 0, noes = 0;
  };
  /// With no `threads`, the barrier is for every warp that has not ended. A warp that gives
  /// `onOpening` waits, and then learns the sum of the votes.
  void arrive(Warp& warp, uint32_t barrier, std::optional<uint32_t> threads, Votes votes,
              std::function<void(Votes)> onOpening);

  /// `wgmma.wait_group`. A product is its whole warpgroup's, so this waits for the other warps.
  void finishProducts(Warp& warp, uint64_t groupsLeft);

  /// `setmaxnreg`.
  void setRegisters(Warp& warp, int count, bool increases);

  std::map<DeviceAddress, WrittenMap> writtenMaps;

 private:
  struct NamedBarrier {
    std::optional<uint32_t> threads;
    uint32_t arrived = 0, waiting = 0;  ///< A bit for each warp.
    View arrivals;
    Votes votes;
  };

  void openIfComplete(NamedBarrier& barrier);
  [[nodiscard]] uint32_t threadsFor(const NamedBarrier& barrier) const;
  void leave(Warp& warp);
  void reportDeadlock();
  void reportConflict(Warp& warp, int lane, LdsUse use, const SharedHistory::Conflict& conflict);

  Workgroup& workgroup_;
  const Kernel& kernel_;
  std::vector<Warp*> warps_;

  uint32_t living_ = 0;  ///< A bit for each warp.
  size_t idleTurns_ = 0;
  SharedHistory history_;
  std::map<uint64_t, Mbarrier> mbarriers_;
  std::array<NamedBarrier, kNamedBarriers> barriers_;
  std::vector<std::optional<Votes>> openings_;  ///< By warp: of the barrier that it waits at.
  std::vector<int> registers_;                  ///< By warp, per thread.
  int spareRegisters_ = 0;
};

/// Such as "'wgmma.fence.sync.aligned' at line 12 (softmax.py:9)".
std::string mention(const InstructionInfo& instruction);

}  // namespace lanewise::emulator::ptx

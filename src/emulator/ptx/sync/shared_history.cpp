#include "emulator/ptx/sync/shared_history.h"

#include <llvm/ADT/STLExtras.h>

namespace lanewise::emulator::ptx {
namespace {

bool overwrites(LdsUse use) { return use == LdsUse::Write || use == LdsUse::AsyncWrite; }

bool mayOverlap(const SharedUse& earlier, const SharedUse& later, bool changes) {
  if (!overwrites(later.use)) return earlier.use == later.use;
  if (!overwrites(earlier.use)) return false;
  // A copy that is still under way may land after an ordinary store, whatever its bytes were.
  if (earlier.stamp.unit != later.stamp.unit) return false;
  return !changes || (later.stamp.unit == Unit::Copies && later.stamp.owner == earlier.stamp.owner);
}

/// An ordinary read needs none before a tensor load overwrites it: NVIDIA's own pipelines put only
/// an mbarrier between the two.
bool needsProxyFence(const SharedUse& earlier, const SharedUse& later) {
  return usesAsyncProxy(later.stamp.unit) && later.use != LdsUse::Atomic &&
         !usesAsyncProxy(earlier.stamp.unit) && earlier.use != LdsUse::Read;
}

}  // namespace

void SharedHistory::reset(size_t bytes) {
  cells_.resize((bytes + kCellBytes - 1) / kCellBytes);
  for (auto& cell : cells_) cell.clear();
}

std::optional<SharedHistory::Conflict> SharedHistory::add(const SharedUse& access, const View& view,
                                                          uint64_t address, int bytes,
                                                          bool changes) {
  auto& cell = cells_[address / kCellBytes];
  const auto covered = static_cast<uint16_t>(lowBits(bytes) << address % kCellBytes);
  std::optional<Conflict> conflict;
  bool isMerged = false, hasEmpty = false;
  for (Entry& entry : cell) {
    const SharedUse& earlier = entry.access;
    const uint16_t overlap = entry.bytes & covered;
    if (overlap != 0 && !conflict && !mayOverlap(earlier, access, changes)) {
      const bool isFinished = view.finished.covers(earlier.stamp);
      if (!isFinished || (needsProxyFence(earlier, access) && !view.fenced.covers(earlier.stamp))) {
        conflict = {earlier, address / kCellBytes * kCellBytes + std::countr_zero(overlap),
                    isFinished};
      }
    }
    const bool isAlike = earlier.use == access.use && earlier.stamp.agent() == access.stamp.agent();
    if (isAlike && earlier.stamp.time == access.stamp.time &&
        earlier.instruction == access.instruction) {
      entry.bytes |= covered;
      isMerged = true;
    } else if (isAlike || overwrites(access.use)) {
      entry.bytes &= ~covered;
      hasEmpty |= entry.bytes == 0;
    }
  }
  if (hasEmpty) llvm::erase_if(cell, [](const Entry& entry) { return entry.bytes == 0; });
  if (!isMerged) cell.push_back({access, covered});
  return conflict;
}

}  // namespace lanewise::emulator::ptx

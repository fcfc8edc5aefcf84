#include "emulator/ptx/sync/block.h"

#include <set>

#include "emulator/ptx/warp.h"

namespace lanewise::emulator::ptx {
namespace {

/// A failed `try_wait` need not be in a loop, so only this many in a row make a warp stuck.
constexpr size_t kPatience = 500;

const char* waitFor(Unit unit) {
  constexpr std::array<const char*, kUnits> kWaits = {"", "cp.async.wait_group",
                                                      "cp.async.bulk.wait_group",
                                                      "wgmma.wait_group", "wait on its mbarrier"};
  return kWaits[static_cast<int>(unit)];
}

uint32_t bitOf(const Warp& warp) { return 1U << warp.index(); }

}  // namespace

std::string mention(const InstructionInfo& instruction) {
  return fmt::format("'{}' at line {}{}", instruction.mnemonic, instruction.offset,
                     instruction.source.isKnown() ? " (" + instruction.source.text() + ")" : "");
}

void Block::restart() {
  living_ = lowBits(static_cast<int>(warps_.size()));
  idleTurns_ = 0;
  if (workgroup_.options.sanitize) history_.reset(workgroup_.lds.size());
  mbarriers_.clear();
  writtenMaps.clear();
  barriers_ = {};
  openings_.assign(warps_.size(), std::nullopt);
  registers_.assign(warps_.size(), kernel_.startingRegisters);
  spareRegisters_ = 0;
}

void Block::use(Warp& warp, int lane, Stamp stamp, LdsUse use, uint64_t address, int bytes,
                bool changes) {
  if (!warp.sanitizing()) return;
  const SharedUse access{stamp, use, warp.instruction().index};
  if (const auto conflict = history_.add(access, warp.timeline().view(), address, bytes, changes)) {
    reportConflict(warp, lane, use, *conflict);
  }
}

void Block::reportConflict(Warp& warp, int lane, LdsUse use,
                           const SharedHistory::Conflict& conflict) {
  const Stamp stamp = conflict.earlier.stamp;
  const bool isOwn =
      stamp.unit == Unit::BulkLoads || stamp.agent() == warp.timeline().latest(stamp.unit).agent();
  Finding* finding = warp.newFinding(conflict.lacksOnlyFence ? FindingKind::MissingFence
                                     : isOwn                 ? FindingKind::MissingWait
                                                             : FindingKind::LdsRace,
                                     lane, conflict.address);
  if (finding == nullptr) return;
  const std::string who =
      isOwn ? ""
            : fmt::format("{} {}'s ", stamp.unit == Unit::Products ? "warpgroup" : "wave",
                          stamp.owner);
  const std::string lacking = conflict.lacksOnlyFence ? "fence.proxy.async"
                              : isOwn                 ? waitFor(stamp.unit)
                              : stamp.unit == Unit::Threads
                                  ? "barrier"
                                  : fmt::format("{} and barrier", waitFor(stamp.unit));
  finding->message = fmt::format("this {} shared address {}, which {}{} {}, with no {} between",
                                 verbFor(use), conflict.address, who,
                                 mention(kernel_.info.instructions[conflict.earlier.instruction]),
                                 verbFor(conflict.earlier.use), lacking);
}

Mbarrier& Block::mbarrier(uint64_t address) {
  return mbarriers_.try_emplace(address, mbarriers_.size(), address).first->second;
}

void Block::arrive(Warp& warp, uint32_t number, std::optional<uint32_t> threads, Votes votes,
                   std::function<void(Votes)> onOpening) {
  if (number >= kNamedBarriers) {
    return warp.fail(fault("there is no barrier {}: a block has {}", number, kNamedBarriers));
  }
  if (threads && (*threads == 0 || *threads % kWarpSize != 0)) {
    return warp.fail(fault("a barrier is for whole warps, and so not for {} threads", *threads));
  }
  NamedBarrier& barrier = barriers_[number];
  const uint32_t before = threadsFor(barrier);
  barrier.threads = threads;
  if (barrier.arrived != 0 && threadsFor(barrier) != before) {
    return warp.fail(fault("this takes barrier {} to be for {} threads, and another warp for {}",
                           number, threadsFor(barrier), before));
  }
  if ((barrier.arrived & bitOf(warp)) != 0) {
    return warp.fail(fault("a warp arrives at barrier {} again before it has opened", number));
  }
  noteProgress();
  barrier.arrived |= bitOf(warp);
  barrier.waiting |= onOpening ? bitOf(warp) : 0;
  barrier.votes = {barrier.votes.ayes + votes.ayes, barrier.votes.noes + votes.noes};
  warp.timeline().release(barrier.arrivals);
  openIfComplete(barrier);
  if (!onOpening) return;
  warp.waitUntil(
      [this, &warp, onOpening = std::move(onOpening)] {
        const std::optional<Votes> opening = std::exchange(openings_[warp.index()], std::nullopt);
        if (opening) onOpening(*opening);
        return opening.has_value();
      },
      [this, number, &barrier] {
        return fmt::format("barrier {}, where {} of {} threads have arrived", number,
                           std::popcount(barrier.arrived) * kWarpSize, threadsFor(barrier));
      });
}

uint32_t Block::threadsFor(const NamedBarrier& barrier) const {
  return barrier.threads.value_or(std::popcount(living_) * kWarpSize);
}

void Block::openIfComplete(NamedBarrier& barrier) {
  if (barrier.arrived == 0 ||
      std::cmp_less(std::popcount(barrier.arrived) * kWarpSize, threadsFor(barrier))) {
    return;
  }
  if (const int ended = std::countr_one(living_);
      !barrier.threads && barrier.waiting != 0 && ended < std::ssize(warps_) &&
      workgroup_.options.sanitize && !workgroup_.cutShort) {
    warps_[std::countr_zero(barrier.waiting)]->report(FindingKind::DivergentBarrier, {}, {},
                                                      "wave {} ended without reaching this barrier",
                                                      ended);
  }
  forEachLane(barrier.waiting, [&](int index) {
    warps_[index]->timeline().acquire(barrier.arrivals);
    openings_[index] = barrier.votes;
  });
  barrier = {};
  workgroup_.globalRaces.orderWaves();
}

// Kernels rely on this: in CUTLASS, one thread of a warpgroup frees a stage for all of it, with no
// barrier after its wait.
void Block::finishProducts(Warp& warp, uint64_t groupsLeft) {
  const size_t committed = warp.timeline().groups(Unit::Products);
  if (committed <= groupsLeft) return;
  const auto group =
      std::span(warps_).subspan(warp.index() / kWarpsPerGroup * kWarpsPerGroup, kWarpsPerGroup);
  warp.waitUntil(
      [=, &warp] {
        const bool isOver = std::ranges::all_of(group, [&](Warp* each) {
          return each->timeline().groups(Unit::Products) >= committed - groupsLeft;
        });
        if (isOver) warp.timeline().finishGroups(Unit::Products, groupsLeft);
        return isOver;
      },
      [] { return std::string("a product that another warp of its warpgroup does not commit"); });
}

void Block::setRegisters(Warp& warp, int count, bool increases) {
  if (kernel_.startingRegisters == 0) return;
  const int held = registers_[warp.index()];
  if (kernel_.declaresRegisters && (increases ? count < held : count > held)) {
    return warp.fail(fault("this cannot {} a thread's registers from {} to {}",
                           increases ? "increase" : "decrease", held, count));
  }
  noteProgress();
  warp.waitUntil(
      [=, this, &warp] {
        if (count - held > spareRegisters_) return false;
        spareRegisters_ -= count - held;
        registers_[warp.index()] = count;
        return true;
      },
      [=, this] {
        return fmt::format("{} more registers per thread, of which the block has {} to spare",
                           count - held, spareRegisters_);
      });
}

void Block::endTurn(Warp& warp) {
  if (warp.state() == Wave::State::Ended) return leave(warp);
  if (!warp.isWaiting()) return noteProgress();
  if (++idleTurns_ > kPatience * warps_.size()) reportDeadlock();
}

// Another block may get the shared memory as soon as this one ends.
void Block::leave(Warp& warp) {
  noteProgress();
  living_ &= ~bitOf(warp);
  for (NamedBarrier& barrier : barriers_) openIfComplete(barrier);
  if (!warp.sanitizing() || workgroup_.cutShort) return;
  if (const InstructionInfo* store = warp.timeline().lastUnfinished(Unit::BulkStores)) {
    warp.report(FindingKind::MissingWait, {}, {},
                "the warp ends while {} may still read shared memory, with no {} between",
                mention(*store), waitFor(Unit::BulkStores));
  }
  if (living_ != 0) return;
  for (const auto& [address, barrier] : mbarriers_) {
    if (const InstructionInfo* load = barrier.unobservedLoad()) {
      warp.report(FindingKind::MissingWait, {}, address,
                  "the block ends while {} may still write shared memory, with no {} between",
                  mention(*load), waitFor(Unit::BulkLoads));
    }
  }
}

void Block::reportDeadlock() {
  Warp& first = *warps_[std::countr_zero(living_)];
  std::string message = fmt::format("this waits for ever for {}", first.awaited());
  std::set<int> told = {first.instruction().index};
  forEachLane(living_, [&](int index) {
    const Warp& other = *warps_[index];
    if (!told.insert(other.instruction().index).second) return;
    message += fmt::format("; wave {} waits in {} for {}", index, mention(other.instruction()),
                           other.awaited());
  });
  if (!first.sanitizing() && !workgroup_.cutShort) return first.fail(fault("{}", message));
  if (!workgroup_.cutShort) first.report(FindingKind::Deadlock, {}, {}, "{}", message);
  workgroup_.cutShort = true;
  for (Warp* warp : warps_) warp->end();
}

}  // namespace lanewise::emulator::ptx

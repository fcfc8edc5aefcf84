// Barriers, mbarriers and fences, and the registers that a block's warps hand to each other.

#include <cstring>

#include "emulator/ptx/ops/access.h"

namespace lanewise::emulator::ptx {
namespace {

/// An mbarrier's state is kept apart. Its bytes hold only this, to show that they are one.
constexpr uint64_t kMbarrierMark = 0x7265'6972'7261'626d;

uint32_t wordOf(Warp& warp, Slot slot, int lane) {
  warp.needDefined(slot, LaneMask{1} << lane, "a barrier's operand");
  return warp.values(slot)[lane];
}

enum class Reduction { Count, All, Any };

void namedBarrier(Decoder& d) {
  enum Form { Sync, Arrive, Reduce };
  d.take("cta");
  d.take("aligned");
  const int form = d.needOneOf({"sync", "arrive", "red"});
  const auto reduction =
      static_cast<Reduction>(form == Reduce ? d.needOneOf({"popc", "and", "or"}) : 0);
  if (form == Reduce) d.result(d.type(reduction == Reduction::Count ? "u32" : "pred"));
  const bool isFirst = d.peek() != nullptr && d.peek()->kind == Operand::Kind::Literal &&
                       d.peek()->literal.bits == 0;
  const Slot number = d.source(kB32);
  std::optional<Slot> threads;
  if (form == Arrive || d.peek(form == Reduce ? 1 : 0) != nullptr) threads = d.source(kB32);
  const bool isNegated = form == Reduce && d.negatableSource();

  d.info.kind = InstructionClass::Barrier;
  d.info.signalsBarrier = true;
  d.info.awaitsBarrier = form != Arrive;
  d.instruction.convergence = Convergence::Living;
  d.instruction.needsBlock = form != Sync || !isFirst || threads;
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    if (warp.block() == nullptr) {
      warp.signalBarrier();
      return warp.awaitBarrier();
    }
    Block::Votes votes;
    if (form == Reduce) {
      warp.needDefined(instruction.sources.back(), lanes, "a barrier's operand");
      const LaneMask ayes = warp.trueLanes(instruction.sources.back()) ^ (isNegated ? ~0ULL : 0);
      votes = {std::popcount(lanes & ayes), std::popcount(lanes & ~ayes)};
    }
    const auto onOpening = [=, &warp, &instruction](Block::Votes all) {
      Register result;
      result.fill(reduction == Reduction::Count ? all.ayes
                  : reduction == Reduction::All ? int{all.noes == 0}
                                                : int{all.ayes != 0});
      for (const Slot slot : instruction.results) warp.write(slot, lanes, result, nullptr);
    };
    const int lane = std::countr_zero(lanes);
    warp.block()->arrive(warp, wordOf(warp, number, lane),
                         threads ? std::optional(wordOf(warp, *threads, lane)) : std::nullopt,
                         votes, form == Arrive ? std::function<void(Block::Votes)>() : onOpening);
  };
}

void barrier(Decoder& d) {
  if (!d.take("warp")) return namedBarrier(d);
  d.need("sync");
  d.source(kB32);
  d.instruction.convergence = Convergence::Members;
  d.hasNoEffect();
}

/// What every form of `mbarrier` has.
struct MbarrierOperand {
  Space space = Space::Shared;
  bool orders = true;  ///< An arrival releases and a wait acquires, unless it is relaxed.
  Address address;

  explicit MbarrierOperand(Decoder& d) {
    // With no clusters, a block is its own cluster.
    if (!d.take("shared::cluster")) space = takeSpace(d);
    orders = d.takeOneOf({"relaxed", "acquire", "release"}) != 0;
    d.takeOneOf({"cta", "cluster"});
    d.type("b64");
    address = d.address(space);
    d.info.kind = InstructionClass::Other;
    d.instruction.needsBlock = true;
  }

  /// Calls `visit(barrier, lane)` for each lane in turn. It gives a `Status`.
  template <class Visit>
  void forEach(Warp& warp, LaneMask lanes, Stamp stamp, Visit visit) const {
    forEachLane(lanes, [&](int lane) {
      Mbarrier* barrier = findMbarrier(warp, address, space, lane, stamp);
      if (barrier == nullptr) return;
      const uint64_t phase = barrier->phase();
      if (const Status status = visit(*barrier, lane); !status) warp.fail(Failure(status.error()));
      if (barrier->phase() != phase) warp.workgroup().globalRaces.orderWaves();
    });
  }
};

Stamp nowOf(Warp& warp) { return warp.timeline().latest(Unit::Threads); }

/// Empty, once reported, if it is not in shared memory.
std::optional<uint64_t> placeOfMbarrier(Warp& warp, const Address& address, Space space, int lane) {
  const Places places = locate(warp, address, space, LaneMask{1} << lane, sizeof kMbarrierMark);
  if ((places.local | places.other) != 0) warp.fail(fault("an mbarrier must be in shared memory"));
  const uint64_t place = places.access.addresses[lane];
  if (places.shared == 0 || !warp.isInShared(lane, place, sizeof kMbarrierMark)) return {};
  return place;
}

void initialiseOrInvalidate(Decoder& d, bool initialises) {
  const MbarrierOperand operand(d);
  const Slot count = initialises ? d.source(kB32) : Slot();
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask lanes) {
    forEachLane(lanes, [&](int lane) {
      const auto place = placeOfMbarrier(warp, operand.address, operand.space, lane);
      if (!place) return;
      const uint64_t mark = initialises ? kMbarrierMark : ~kMbarrierMark;
      uint8_t* bytes = &warp.workgroup().lds[*place];
      warp.block()->use(warp, lane, nowOf(warp), LdsUse::Write, *place, sizeof mark,
                        std::memcmp(bytes, &mark, sizeof mark) != 0);
      std::memcpy(bytes, &mark, sizeof mark);
      if (warp.sanitizing()) std::memset(&warp.workgroup().ldsUndefined[*place], 0xff, sizeof mark);
      if (!initialises) return;
      const Status status = warp.block()->mbarrier(*place).initialise(wordOf(warp, count, lane));
      if (!status) warp.fail(Failure(status.error()));
    });
  };
}

void countBytes(Decoder& d, int64_t sign) {
  d.needTarget(90);
  const MbarrierOperand operand(d);
  const Slot bytes = d.source(kB32);
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask lanes) {
    warp.block()->noteProgress();
    operand.forEach(warp, lanes, nowOf(warp), [&](Mbarrier& barrier, int lane) {
      return barrier.expectBytes(sign * wordOf(warp, bytes, lane));
    });
  };
}

/// Its result is the phase in which it arrived.
void arrive(Decoder& d, bool drops) {
  const bool expectsBytes = d.take("expect_tx"), mayComplete = !d.take("noComplete");
  if (expectsBytes) d.needTarget(90);
  d.result(kB64);
  const MbarrierOperand operand(d);
  const Slot count = expectsBytes || d.peek() != nullptr ? d.source(kB32) : d.names.constant(1, 32);
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    warp.block()->noteProgress();
    Register phases = {};
    View own;
    const Stamp now = nowOf(warp);
    if (operand.orders) warp.timeline().release(own);
    operand.forEach(warp, lanes, now, [&](Mbarrier& barrier, int lane) -> Status {
      const uint64_t phase = barrier.phase();
      put(phases, lane, phase);
      barrier.arrivals().join(own);
      if (expectsBytes) LW_TRY(barrier.expectBytes(wordOf(warp, count, lane)));
      LW_TRY(barrier.arrive(expectsBytes ? 1 : wordOf(warp, count, lane), drops));
      if (mayComplete || barrier.phase() == phase) return {};
      return fault("an arrival with .noComplete completes its phase");
    });
    warp.write(instruction.results[0], lanes, phases, nullptr);
  };
}

/// A wait that fails ends the warp's turn.
void wait(Decoder& d, bool mayHaveLimit) {
  if (mayHaveLimit) d.needTarget(90);
  const bool byParity = d.take("parity");
  d.result(kPredicate);
  const MbarrierOperand operand(d);
  const Slot phase = d.source(byParity ? kB32 : kB64);
  if (mayHaveLimit && d.peek() != nullptr) d.source(kB32);
  d.info.kind = InstructionClass::Wait;
  d.instruction.effect = [=](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    // Lanes that wait alike get the answer of the first.
    const auto asksAsFirst = [&](int lane) {
      const int first = std::countr_zero(lanes);
      return std::ranges::all_of(instruction.sources, [&](Slot slot) {
        const Register& values = warp.values(slot);
        return ((get<uint64_t>(values, lane) ^ get<uint64_t>(values, first)) &
                lowBits(slot.bits)) == 0;
      });
    };
    LaneMask followers = 0;
    forEachLane(lanes & (lanes - 1),
                [&](int lane) { followers |= LaneMask{asksAsFirst(lane)} << lane; });
    Register isOver = {};
    operand.forEach(warp, lanes & ~followers, nowOf(warp), [&](Mbarrier& barrier, int lane) {
      isOver[lane] = (barrier.phase() ^ wordOf(warp, phase, lane)) & 1;
      if (isOver[lane] == 0) {
        warp.giveWay([&barrier] { return barrier.describe(); });
      } else if (operand.orders) {
        warp.timeline().acquire(barrier.observe());
      }
      return Status();
    });
    forEachLane(followers, [&](int lane) { isOver[lane] = isOver[std::countr_zero(lanes)]; });
    warp.write(instruction.results[0], lanes, isOver, nullptr);
  };
}

void mbarrier(Decoder& d) {
  enum Form { Init, Invalidate, Arrive, Drop, Expect, Complete, Test, Try };
  const int form = d.needOneOf({"init", "inval", "arrive", "arrive_drop", "expect_tx",
                                "complete_tx", "test_wait", "try_wait"});
  if (form <= Invalidate) return initialiseOrInvalidate(d, form == Init);
  if (form <= Drop) return arrive(d, form == Drop);
  if (form <= Complete) return countBytes(d, form == Expect ? 1 : -1);
  wait(d, form == Try);
}

void setRegisters(Decoder& d) {
  d.needSpecificTarget(/*laterOnesToo=*/true);
  const bool increases = d.needOneOf({"dec", "inc"}) == 1;
  d.need("sync");
  d.need("aligned");
  d.type("u32");
  const uint64_t count = d.literal();
  if (count < 24 || count > 256 || count % 8 != 0) d.refuse("needs a multiple of 8 from 24 to 256");
  d.info.kind = InstructionClass::Other;
  d.instruction.convergence = Convergence::Living;
  d.instruction.needsBlock = true;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask) {
    warp.block()->setRegisters(warp, static_cast<int>(count), increases);
  };
}

void setFence(Decoder& d, bool acquires, bool releases) {
  d.info.kind = InstructionClass::Other;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask) {
    if (releases) warp.releaseFence();
    if (acquires) warp.acquireFence();
  };
}

void proxyFence(Decoder& d) {
  d.needTarget(90);
  if (d.needOneOf({"async", "tensormap::generic"}) == 1) return tensorMapFence(d);
  const bool coversShared = d.takeOneOf({"global", "shared::cta", "shared::cluster"}) != 0;
  d.info.kind = InstructionClass::Other;
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask) {
    if (coversShared) warp.timeline().fenceProxies();
  };
}

void fence(Decoder& d) {
  if (d.take("proxy")) return proxyFence(d);
  d.take("mbarrier_init");
  const auto only = d.takeOneOf({"acquire", "release", "sc", "acq_rel"});
  const bool reachesOthers = d.needOneOf({"cta", "cluster", "gpu", "sys"}) >= 2;
  setFence(d, reachesOthers && only != 1, reachesOthers && only != 0);
}

void memoryBarrier(Decoder& d) {
  const bool reachesOthers = d.needOneOf({"cta", "gl", "sys"}) != 0;
  setFence(d, reachesOthers, reachesOthers);
}

/// A launch has finished before the next starts.
void gridDependency(Decoder& d) {
  d.needTarget(90);
  d.needOneOf({"launch_dependents", "wait"});
  d.hasNoEffect();
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"bar", barrier},
    {"barrier", barrier},
    {"mbarrier", mbarrier},
    {"setmaxnreg", setRegisters},
    {"fence", fence},
    {"membar", memoryBarrier},
    {"griddepcontrol", gridDependency},
});

}  // namespace

Mbarrier* findMbarrier(Warp& warp, const Address& address, Space space, int lane, Stamp stamp) {
  const std::optional<uint64_t> place = placeOfMbarrier(warp, address, space, lane);
  if (!place) return nullptr;
  if (std::memcmp(&warp.workgroup().lds[*place], &kMbarrierMark, sizeof kMbarrierMark) != 0) {
    warp.fail(fault("shared address {} holds no mbarrier", *place)
                  .note("it is not yet initialised, or has been invalidated or overwritten"));
    return nullptr;
  }
  warp.block()->use(warp, lane, stamp, LdsUse::Atomic, *place, sizeof kMbarrierMark);
  return &warp.block()->mbarrier(*place);
}

void arriveAfterCopies(Decoder& d) {
  d.need("arrive");
  const bool isExpected = d.take("noinc");  // Otherwise it adds the arrival that it then makes.
  const MbarrierOperand operand(d);
  d.instruction.effect = [=](Warp& warp, const Instruction&, LaneMask lanes) {
    warp.block()->noteProgress();
    const Stamp stamp = warp.timeline().start(Unit::Copies, warp.instruction());
    operand.forEach(warp, lanes, stamp, [&](Mbarrier& barrier, int /*lane*/) {
      barrier.arrivals().finished.raise(stamp);
      return isExpected ? barrier.arrive(1) : Status();
    });
  };
}

std::span<const Opcode> barrierOpcodes() { return kOpcodes; }

}  // namespace lanewise::emulator::ptx

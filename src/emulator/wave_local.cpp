// A wave's accesses to LDS and scratch.

#include <cstring>

#include "emulator/wave.h"

namespace lanewise::emulator {
namespace {

constexpr std::string_view kForgottenLds =
    ": the launch gives no dynamic LDS, so --shared (in Python, shared=) may be missing";

/// Lane l's address counts from `memory + l * laneStride`. Lanes that are out of bounds get
/// `otherwise`. They count as defined, so that the fault is not reported again as its effects.
void gather(const LaneAccess& access, LaneMask lanes, const uint8_t* memory, size_t laneStride,
            Register* to, uint32_t otherwise) {
  withWidth(access.bytes, [&](auto bytes) {
    forEachLane(lanes, [&](int lane) {
      readLane<bytes>(to, lane, memory + lane * laneStride + access.addresses[lane]);
    });
  });
  forEachLane(access.lanes & ~lanes, [&](int lane) {
    for (int i = 0; i * 4 < access.bytes; ++i) to[i][lane] = otherwise;
  });
}

void scatter(const LaneAccess& access, LaneMask lanes, uint8_t* memory, size_t laneStride,
             const Register* from) {
  withWidth(access.bytes, [&](auto bytes) {
    forEachLane(lanes, [&](int lane) {
      writeLane<bytes>(memory + lane * laneStride + access.addresses[lane], from, lane);
    });
  });
}

}  // namespace

// Of lanes that write one address only the last counts. Triton's lanes all store their wave's sum
// to one place, and their copies of it may differ in the last bit.
LaneMask Wave::changingLanes(const LaneAccess& access, const Register* written) const {
  const uint8_t* memory = workgroup_.lds.data();
  LaneMask changing = 0;
  withWidth(access.bytes, [&](auto bytes) {
    forEachLane(access.lanes, [&](int lane) {
      std::array<uint8_t, bytes> fresh;
      writeLane<bytes>(fresh.data(), written, lane);
      const bool changes = std::memcmp(fresh.data(), memory + access.addresses[lane], bytes) != 0;
      if (!changes) return;
      bool isLast = true;
      forEachLane(access.lanes & ~lowBits(lane + 1),
                  [&](int later) { isLast &= access.addresses[later] != access.addresses[lane]; });
      changing |= LaneMask{isLast} << lane;
    });
  });
  return changing;
}

LaneMask Wave::withinBounds(const LaneAccess& access, uint64_t size, const char* space) {
  const uint64_t limit = size - std::min<uint64_t>(size, access.bytes - 1);
  LaneMask outside = 0;
  forEachLane(access.lanes, [&](int lane) {
    if (access.addresses[lane] >= limit) [[unlikely]] {
      outside |= LaneMask{1} << lane;
    }
  });
  if (outside != 0) {
    const int lane = std::countr_zero(outside);
    const bool lacksDynamic =
        std::string_view(space) == "LDS" && workgroup_.launch.geometry.dynamicLdsBytes == 0;
    outOfBounds(lane, access.addresses[lane],
                fmt::format("an access of {} bytes at {} address {} is outside the {} bytes "
                            "allocated{}",
                            access.bytes, space, access.addresses[lane], size,
                            lacksDynamic ? kForgottenLds : ""),
                space);
  }
  return access.lanes & ~outside;
}

LaneMask Wave::useLds(const LaneAccess& access, LdsUse use, const Register* written) {
  const bool writes = use != LdsUse::Read;
  const LdsCycles cycles = workgroup_.ldsBanks.cycles(access, writes);
  Counters& counters = workgroup_.counters;
  (writes ? counters.ldsBytesWritten : counters.ldsBytesRead) +=
      std::popcount(access.lanes) * access.bytes;
  counters.ldsCycles += cycles.passes;
  counters.ldsConflictCycles += cycles.conflicts;
  if (workgroup_.tracer) {
    event_.ldsCycles += cycles.passes;
    event_.ldsConflictCycles += cycles.conflicts;
  }

  const LaneMask lanes = withinBounds(access, workgroup_.lds.size(), "LDS");
  if (sanitizing_) {
    checkLdsRaces({{lanes, access.bytes, access.addresses}, use, index_, event_.instruction},
                  written);
  }
  return lanes;
}

void Wave::checkLdsRaces(const LdsFootprint& footprint, const Register* written) {
  LdsRaceDetector& races = *workgroup_.ldsRaces;
  auto race = races.check(footprint, footprint.access.lanes);
  if (race && written != nullptr) {
    race = races.check(footprint, changingLanes(footprint.access, written));
  }
  if (race && race->otherWave == index_) {
    report(FindingKind::MissingWait, race->lane, race->address,
           "this {} LDS address {} before a wait covers '{}' at {}", verbFor(footprint.use),
           race->address, race->other->text,
           placeInCode(race->other->offset, race->other->bytes == 0));
  } else if (race) {
    report(FindingKind::LdsRace, race->lane, race->address,
           "this {} LDS address {}, which {} {} in '{}' at {}, with no wait and barrier between",
           verbFor(footprint.use), race->address,
           race->otherWave ? fmt::format("wave {}", *race->otherWave) : "another wave",
           verbFor(race->otherUse), race->other->text,
           placeInCode(race->other->offset, race->other->bytes == 0));
  }
  races.mark(footprint);
  if (hasSignalled_) straddling_.push_back(footprint);
  if (footprint.use == LdsUse::AsyncWrite || event_.instruction->counters != 0) {
    unissued_.push_back(footprint);
  }
}

void Wave::loadLds(const LaneAccess& access, LaneData to) {
  const LaneMask lanes = useLds(access, LdsUse::Read, nullptr);
  gather(access, lanes, workgroup_.lds.data(), 0, to.values, kPoison);
  if (sanitizing_) gather(access, lanes, workgroup_.ldsUndefined.data(), 0, to.undefined, 0);
}

void Wave::storeLds(const LaneAccess& access, LaneData from, LdsUse use) {
  const LaneMask lanes = useLds(access, use, from.values);
  scatter(access, lanes, workgroup_.lds.data(), 0, from.values);
  if (sanitizing_) scatter(access, lanes, workgroup_.ldsUndefined.data(), 0, from.undefined);
}

void Wave::atomicLds(const LaneAccess& access, const AtomicUpdate& update, LaneMask undefinedLanes,
                     LaneData old) {
  workgroup_.globalRaces.orderWaves();
  forEachLane(useLds(access, LdsUse::Atomic, nullptr), [&](int lane) {
    const uint64_t address = access.addresses[lane];
    uint64_t before = 0, undefined = 0;
    std::memcpy(&before, &workgroup_.lds[address], access.bytes);
    const uint64_t after = update(lane, before);
    std::memcpy(&workgroup_.lds[address], &after, access.bytes);
    if (sanitizing_) {
      std::memcpy(&undefined, &workgroup_.ldsUndefined[address], access.bytes);
      if (undefined != 0 || hasLane(undefinedLanes, lane)) {
        std::memset(&workgroup_.ldsUndefined[address], 0xff, access.bytes);
      }
    }
    for (int i = 0; old.values != nullptr && i * 4 < access.bytes; ++i) {
      old.values[i][lane] = before >> 32 * i;
      if (sanitizing_) old.undefined[i][lane] = undefined >> 32 * i;
    }
  });
}

LaneMask Wave::useScratch(const LaneAccess& access) {
  const KernelInfo& kernel = *workgroup_.launch.kernel;
  workgroup_.counters.scratchBytes += std::popcount(access.lanes) * access.bytes;
  if (workgroup_.tracer) {
    constexpr uint64_t kAboveAllBuffers = uint64_t{1} << 47;
    const uint64_t wave = workgroup_.number * workgroup_.launch.wavesPerWorkgroup() + index_;
    std::array<uint64_t, kMaxLanes> addresses;
    forEachLane(access.lanes, [&](int lane) {
      addresses[lane] = kAboveAllBuffers + wave * scratch_.size() +
                        (access.addresses[lane] / 4 * kernel.waveSize + lane) * 4;
    });
    traceAddresses(access.lanes, addresses.data());
  }
  return withinBounds(access, kernel.scratchBytesPerLane, "scratch");
}

void Wave::loadScratch(const LaneAccess& access, LaneData to) {
  const LaneMask lanes = useScratch(access);
  const size_t stride = workgroup_.launch.kernel->scratchBytesPerLane;
  gather(access, lanes, scratch_.data(), stride, to.values, kPoison);
  if (sanitizing_) gather(access, lanes, scratchUndefined_.data(), stride, to.undefined, 0);
}

void Wave::storeScratch(const LaneAccess& access, LaneData from) {
  const LaneMask lanes = useScratch(access);
  const size_t stride = workgroup_.launch.kernel->scratchBytesPerLane;
  scatter(access, lanes, scratch_.data(), stride, from.values);
  if (sanitizing_) scatter(access, lanes, scratchUndefined_.data(), stride, from.undefined);
}

}  // namespace lanewise::emulator

// A wave's accesses to global memory.

#include <cstring>

#include "emulator/wave.h"

namespace lanewise::emulator {
namespace {

constexpr std::array<uint8_t, 16> kPoisonBytes = [] {
  std::array<uint8_t, 16> bytes = {};
  bytes.fill(static_cast<uint8_t>(kPoison));
  return bytes;
}();

constexpr int kEveryLane = -1;  // Of a scalar load.

uint8_t byteOf(const Register* registers, int lane, int byte) {
  return registers[byte / 4][lane] >> byte % 4 * 8;
}

/// Sets `undefined[i]` to 0xff for each byte that is not defined. What is read from no buffer
/// counts as defined, so that the fault is not reported again as its effects.
void readStates(const Buffer* buffer, DeviceAddress address, int bytes, uint8_t* undefined) {
  for (int i = 0; i < bytes; ++i) {
    const bool defined =
        buffer == nullptr || buffer->state(address - buffer->address + i) == ByteState::Defined;
    undefined[i] = defined ? 0 : 0xff;
  }
}

}  // namespace

inline Buffer* Wave::find(DeviceAddress address, int bytes) {
  if (lastBuffer_ == nullptr || !lastBuffer_->holds(address, bytes)) {
    lastBuffer_ = workgroup_.memory.find(address, bytes);
  }
  return lastBuffer_;
}

Buffer* Wave::locate(std::optional<int> lane, DeviceAddress address, int bytes, bool writes) {
  if (find(address, bytes) != nullptr && !(writes && lastBuffer_->readOnly)) [[likely]] {
    return lastBuffer_;
  }
  if (lastBuffer_ == nullptr && bytes == 4 && address % 4 == 0 && mayOverhang(writes)) {
    Buffer* buffer = workgroup_.memory.find(address, 1);
    if (buffer != nullptr && !(writes && buffer->readOnly)) return buffer;
  }
  reportStray(lane, address, bytes, writes,
              lastBuffer_ == nullptr ? "out of bounds" : "to read-only memory");
  return nullptr;
}

// Hardware has no compare-and-swap of under a dword, and before RDNA4 no such scalar load. So to
// reach a buffer's last bytes, compilers use the whole dword that holds them.
bool Wave::mayOverhang(bool writes) const {
  if (writes) return event_.instruction->comparesAndSwaps;
  return event_.instruction->kind == InstructionClass::ScalarMemory ||
         std::ranges::any_of(workgroup_.launch.kernel->instructions,
                             &InstructionInfo::comparesAndSwaps);
}

void Wave::reportStray(std::optional<int> lane, DeviceAddress address, int bytes, bool writes,
                       const char* problem) {
  const char* access = writes ? "store" : "load";
  const Buffer* meant = workgroup_.memory.nearest(address);
  outOfBounds(lane, address,
              fmt::format("a {} of {} bytes at {} is {}", access, bytes,
                          workgroup_.memory.describe(address), problem),
              fmt::format("{} {} {}", access, meant != nullptr ? meant->address : 0,
                          event_.instruction->source.text()));
}

void Wave::reportRace(std::optional<int> lane, DeviceAddress address, const char* action,
                      const GlobalRaceDetector::Race& race) {
  Finding* finding = newFinding(FindingKind::GlobalRace, lane, address);
  if (finding == nullptr) return;
  const std::string other =
      race.wave ? fmt::format("wave {} of the same workgroup", *race.wave)
      : race.workgroup
          ? fmt::format("workgroup ({})", fmt::join(workgroup_.idOf(*race.workgroup), ", "))
          : "other workgroups";
  const char* lacking = race.wave               ? "barrier"
                        : race.lacksOnlyAcquire ? "acquire fence"
                                                : "release and acquire";
  finding->message = fmt::format("this {} {}, which {} {}, with no {} between", action,
                                 workgroup_.memory.describe(address), other, race.action, lacking);
  finding->cause += fmt::format(" {} {}", action, workgroup_.memory.nearest(address)->address);
}

void Wave::reportUnswappedSeeds() {
  for (const auto& [place, held] : std::exchange(heldRaces_, {})) {
    begin(*held.load);
    const auto [address, lane] = place;
    reportRace(lane == kEveryLane ? std::nullopt : std::optional(lane), address, "reads",
               held.race);
  }
}

void Wave::loadGlobal(const LaneAccess& access, LaneData to, Coherence coherence) {
  workgroup_.counters.globalBytesRead += std::popcount(access.lanes) * access.bytes;
  traceAddresses(access.lanes, access.addresses.data());
  std::unique_lock lock(workgroup_.releases.mutex, std::defer_lock);
  if (coherence == Coherence::Device) lock.lock();

  withWidth(access.bytes, [&](auto bytes) {
    const Buffer* buffer = nullptr;
    forEachLane(access.lanes, [&](int lane) {
      const DeviceAddress address = access.addresses[lane];
      if (buffer == nullptr || !buffer->holds(address, bytes)) {
        buffer = locate(lane, address, bytes, false);
        if (buffer == nullptr) return readLane<bytes>(to.values, lane, kPoisonBytes.data());
      }
      readLane<bytes>(to.values, lane, buffer->contents.data() + (address - buffer->address),
                      buffer->flip);
    });
  });
  if (sanitizing_) sanitizeLoad(access, to.undefined, coherence);
}

void Wave::sanitizeLoad(const LaneAccess& access, Register* undefined, Coherence coherence) {
  GlobalRaceDetector& races = workgroup_.globalRaces;
  forEachLane(access.lanes, [&](int lane) {
    const DeviceAddress address = access.addresses[lane];
    Buffer* buffer = find(address, access.bytes);
    std::array<uint32_t, 4> words = {};
    if (buffer == nullptr || !buffer->allDefined) {
      readStates(buffer, address, access.bytes, reinterpret_cast<uint8_t*>(words.data()));
    }
    for (int i = 0; i * 4 < access.bytes; ++i) undefined[i][lane] = words[i];
    if (buffer == nullptr) return;

    const uint64_t offset = address - buffer->address;
    const auto race = coherence == Coherence::Device
                          ? races.atomic(*buffer, offset, access.bytes, true, false)
                          : races.read(*buffer, offset, access.bytes);
    if (race && race->isWithAtomic) {
      heldRaces_.try_emplace({address, lane}, event_.instruction, *race);
    } else if (race) {
      reportRace(lane, address, "reads", *race);
    }
  });
}

void Wave::loadUniform(DeviceAddress address, int bytes, uint32_t* to, uint32_t* undefined) {
  traceAddresses(1, &address);
  Buffer* buffer = locate(std::nullopt, address, bytes, false);
  auto* data = reinterpret_cast<uint8_t*>(to);
  if (undefined != nullptr)
    readStates(buffer, address, bytes, reinterpret_cast<uint8_t*>(undefined));
  if (buffer == nullptr) return (void)std::memset(data, static_cast<uint8_t>(kPoison), bytes);

  const uint64_t offset = address - buffer->address;
  for (int i = 0; i < bytes; ++i) data[i] = buffer->contents.data()[offset + i] ^ buffer->flip;
  if (buffer->readOnly) return;
  workgroup_.counters.globalBytesRead += bytes;
  if (!sanitizing_) return;
  if (const auto race = workgroup_.globalRaces.read(*buffer, offset, bytes)) {
    if (race->isWithAtomic) {
      heldRaces_.try_emplace({address, kEveryLane}, event_.instruction, *race);
    } else {
      reportRace(std::nullopt, address, "reads", *race);
    }
  }
}

void Wave::storeGlobal(const LaneAccess& access, LaneData from, Coherence coherence) {
  workgroup_.counters.globalBytesWritten += std::popcount(access.lanes) * access.bytes;
  traceAddresses(access.lanes, access.addresses.data());
  std::unique_lock lock(workgroup_.releases.mutex, std::defer_lock);
  if (coherence == Coherence::Device) lock.lock();
  if (sanitizing_) sanitizeStore(access, from, coherence);

  withWidth(access.bytes, [&](auto bytes) {
    const Buffer* buffer = nullptr;
    forEachLane(access.lanes, [&](int lane) {
      const DeviceAddress address = access.addresses[lane];
      if (buffer == nullptr || !buffer->holds(address, bytes)) {
        buffer = locate(lane, address, bytes, true);
        if (buffer == nullptr) return;
      }
      writeLane<bytes>(buffer->contents.data() + (address - buffer->address), from.values, lane,
                       buffer->flip);
    });
  });
}

void Wave::noteUndefinedStore(Buffer& buffer, uint64_t offset, int lane) {
  buffer.noteUndefinedStore(
      offset, {workgroup_.launch.kernel, event_.instruction, workgroup_.id, index_, lane});
}

// An undefined value may be stored, as a padding lane's partial sum is. It becomes a fault only if
// it is downloaded.
void Wave::sanitizeStore(const LaneAccess& access, LaneData from, Coherence coherence) {
  GlobalRaceDetector& races = workgroup_.globalRaces;
  forEachLane(access.lanes, [&](int lane) {
    const DeviceAddress address = access.addresses[lane];
    Buffer* buffer = find(address, access.bytes);
    if (buffer == nullptr || buffer->readOnly) return;

    const uint64_t offset = address - buffer->address;
    buffer->setState(offset, access.bytes, ByteState::Defined);
    uint32_t changed = 0;
    bool isDefined = true;
    for (int i = 0; i < access.bytes; ++i) {
      const uint8_t old = buffer->contents.data()[offset + i] ^ buffer->flip;
      changed |= uint32_t{old != byteOf(from.values, lane, i)} << i;
      if (byteOf(from.undefined, lane, i) == 0) continue;
      buffer->setState(offset + i, 1, ByteState::Undefined);
      isDefined = false;
    }
    if (!isDefined) noteUndefinedStore(*buffer, offset, lane);

    const auto race = coherence == Coherence::Device
                          ? races.atomic(*buffer, offset, access.bytes, false, true)
                          : races.write(*buffer, offset, access.bytes, changed, index_);
    if (race) reportRace(lane, address, "writes", *race);
  });
}

void Wave::atomicGlobal(const LaneAccess& access, const AtomicUpdate& update,
                        LaneMask undefinedLanes, LaneData old) {
  const int bytes = access.bytes;
  workgroup_.counters.globalBytesRead += std::popcount(access.lanes) * bytes;
  workgroup_.counters.globalBytesWritten += std::popcount(access.lanes) * bytes;
  traceAddresses(access.lanes, access.addresses.data());

  const std::scoped_lock lock(workgroup_.releases.mutex);
  forEachLane(access.lanes, [&](int lane) {
    const DeviceAddress address = access.addresses[lane];
    Buffer* buffer = locate(lane, address, bytes, true);
    if (buffer == nullptr) return;
    const uint64_t offset = address - buffer->address;
    const uint64_t flip = buffer->flip * 0x100000001ULL & lowBits(8 * bytes);
    uint64_t before = 0, undefined = 0;
    std::memcpy(&before, buffer->contents.data() + offset, bytes);
    before ^= flip;
    const uint64_t after = update(lane, before) ^ flip;
    const uint64_t inside = std::min<uint64_t>(bytes, buffer->size - offset);
    if (((after ^ flip ^ before) & lowBits(8 * bytes) & ~lowBits(8 * inside)) != 0) {
      reportStray(lane, address, bytes, true, "out of bounds");
    }
    std::memcpy(buffer->contents.data() + offset, &after, inside);

    if (sanitizing_) {
      if (event_.instruction->comparesAndSwaps) {
        for (const int seeder : {lane, kEveryLane}) heldRaces_.erase({address, seeder});
      }
      readStates(buffer, address, bytes, reinterpret_cast<uint8_t*>(&undefined));
      if (undefined != 0 || hasLane(undefinedLanes, lane)) {
        buffer->setState(offset, bytes, ByteState::Undefined);
        noteUndefinedStore(*buffer, offset, lane);
      }
      if (const auto race = workgroup_.globalRaces.atomic(*buffer, offset, bytes, true, true)) {
        reportRace(lane, address, "updates", *race);
      }
    }
    for (int i = 0; old.values != nullptr && i * 4 < bytes; ++i) {
      old.values[i][lane] = before >> 32 * i;
      if (sanitizing_) old.undefined[i][lane] = undefined >> 32 * i;
    }
  });
}

}  // namespace lanewise::emulator

#include "emulator/global_races.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "emulator/lanes.h"

namespace lanewise::emulator {

// Ids are workgroup numbers plus one, so a zeroed cell means no access.
struct GlobalRaceDetector::Writer {
  uint64_t bytes : 4;
  uint64_t id : 28;
  uint64_t clock : 31;
  uint64_t isAtomic : 1;
};

namespace {

struct Reader {
  uint32_t bytes : 4;
  uint32_t id : 28;
};

/// Means something only if the dword's `Writer` is the workgroup that asks.
struct WritingWave {
  static constexpr int kIntervalBits = 23;
  uint32_t bytes : 4;
  uint32_t wave : 5;
  uint32_t interval : kIntervalBits;
};

constexpr uint32_t kSeveral = (1U << 28) - 1;

// Bounds the log for a kernel that both stores and accumulates a whole tile with atomics.
constexpr int kReleasesPerFence = 64;

template <class Cell>
auto atomicCell(const LazyPages& cells, uint64_t dword) {
  using Bits = std::conditional_t<sizeof(Cell) == 8, uint64_t, uint32_t>;
  return std::atomic_ref(cells.data<Bits>()[dword]);
}

template <class Cell>
Cell loadCell(const LazyPages& cells, uint64_t dword) {
  return std::bit_cast<Cell>(atomicCell<Cell>(cells, dword).load(std::memory_order_relaxed));
}

template <class Cell>
void storeCell(const LazyPages& cells, uint64_t dword, Cell cell) {
  const auto bits = atomicCell<Cell>(cells, dword);
  bits.store(std::bit_cast<typename decltype(bits)::value_type>(cell), std::memory_order_relaxed);
}

/// Visits each dword of a range with the mask of its bytes that the range covers.
template <class Visit>
void forEachDword(uint64_t offset, int bytes, Visit visit) {
  uint64_t dword = offset / 4;
  for (uint64_t mask = lowBits(bytes) << offset % 4; mask != 0; mask >>= 4) {
    visit(dword++, static_cast<uint32_t>(mask & 15));
  }
}

void raise(std::atomic<bool>& flag) {
  if (!flag.load(std::memory_order_relaxed)) flag = true;
}

void learn(Knowledge& into, const Knowledge& from) {
  for (const auto& [channel, releases] : from) into[channel] = std::max(into[channel], releases);
}

}  // namespace

void GlobalRaceDetector::start(uint64_t workgroup) {
  id_ = workgroup % (kSeveral - 1) + 1;
  clock_ = 0;
  hasStored_ = hasUsedAtomics_ = false;
  releasesLeft_ = 0;
  observed_.clear();
  acquired_.clear();
  lastOrdered_ = 0;
}

bool GlobalRaceDetector::knowsOf(const Knowledge& knowledge, Writer writer) {
  if (knowledge.empty()) return false;
  const std::scoped_lock lock(log_.mutex);
  return std::ranges::any_of(log_.byWorkgroup[writer.id], [&](const ReleaseLog::Release& release) {
    const auto known = knowledge.find(release.channel);
    return release.clock > writer.clock && known != knowledge.end() &&
           known->second > release.index;
  });
}

std::optional<GlobalRaceDetector::Race> GlobalRaceDetector::checkWriter(Writer writer,
                                                                        bool reading) {
  if (writer.isAtomic) {
    if (hasUsedAtomics_) return std::nullopt;
    return Race{.workgroup = writer.id - 1, .action = "updated atomically", .isWithAtomic = true};
  }
  const uint64_t key = std::bit_cast<uint64_t>(writer) | 15;
  if (key == lastOrdered_) return std::nullopt;
  if (knowsOf(acquired_, writer)) {
    lastOrdered_ = key;
    return std::nullopt;
  }
  // Only a load can find a stale line in the cache, so only it needs the acquire fence.
  const bool observed = knowsOf(observed_, writer);
  if (observed && !reading) return std::nullopt;
  return Race{writer.id - 1, "wrote", observed};
}

std::optional<GlobalRaceDetector::Race> GlobalRaceDetector::read(Buffer& buffer, uint64_t offset,
                                                                 int bytes) {
  if (buffer.mayRace) return std::nullopt;
  raise(buffer.hasReaders);
  forEachDword(offset, bytes, [&](uint64_t dword, uint32_t mask) {
    const auto reader = loadCell<Reader>(buffer.readers, dword);
    if (reader.id == kSeveral) return;
    if (reader.id == 0 || reader.id == id_) {
      storeCell(buffer.readers, dword, Reader{reader.bytes | mask, id_});
    } else if ((reader.bytes & mask) != 0) {
      storeCell(buffer.readers, dword, Reader{reader.bytes & mask, kSeveral});
    }
  });
  if (!buffer.hasWriters) return std::nullopt;

  std::optional<Race> race;
  forEachDword(offset, bytes, [&](uint64_t dword, uint32_t mask) {
    const auto writer = loadCell<Writer>(buffer.writers, dword);
    if (!race && writer.id != id_ && (writer.bytes & mask) != 0) race = checkWriter(writer, true);
  });
  return race;
}

std::optional<GlobalRaceDetector::Race> GlobalRaceDetector::checkWaves(
    Buffer& buffer, uint64_t dword, uint32_t mask, uint32_t changed, int wave, bool wasOurs) const {
  WritingWave now{mask, static_cast<uint32_t>(wave),
                  static_cast<uint32_t>(interval_ & lowBits(WritingWave::kIntervalBits))};
  const auto before = wasOurs ? loadCell<WritingWave>(buffer.writingWaves, dword) : WritingWave{};
  const uint32_t unordered = before.interval == now.interval ? before.bytes : 0;
  if (before.wave == now.wave) now.bytes |= unordered;
  storeCell(buffer.writingWaves, dword, now);
  if (before.wave == now.wave || (unordered & changed) == 0) return std::nullopt;
  return Race{.action = "wrote", .wave = static_cast<int>(before.wave)};
}

std::optional<GlobalRaceDetector::Race> GlobalRaceDetector::write(Buffer& buffer, uint64_t offset,
                                                                  int bytes, uint32_t changed,
                                                                  int wave) {
  if (buffer.mayRace) return std::nullopt;
  raise(buffer.hasWriters);
  hasStored_ = true;
  // Loads are not timed, so a workgroup that has synchronised at all is trusted to follow them.
  const bool checksReaders = buffer.hasReaders && !hasUsedAtomics_;
  std::optional<Race> race;
  forEachDword(offset, bytes, [&](uint64_t dword, uint32_t mask) {
    const auto writer = loadCell<Writer>(buffer.writers, dword);
    const uint32_t altered = changed << offset % 4 >> 4 * (dword - offset / 4) & mask;
    if (!race && writer.id != id_ && (writer.bytes & altered) != 0)
      race = checkWriter(writer, false);
    const bool wasOurs = writer.id == id_ && !writer.isAtomic;
    if (const auto own = checkWaves(buffer, dword, mask, altered, wave, wasOurs); !race) race = own;
    const auto reader = checksReaders ? loadCell<Reader>(buffer.readers, dword) : Reader{};
    if (!race && reader.id != id_ && (reader.bytes & mask) != 0) {
      race = Race{std::nullopt, "read"};
      if (reader.id != kSeveral) race->workgroup = reader.id - 1;
    }
    const bool extends = wasOurs && writer.clock == clock_;
    storeCell(buffer.writers, dword, Writer{mask | (extends ? writer.bytes : 0U), id_, clock_, 0});
  });
  return race;
}

std::optional<GlobalRaceDetector::Race> GlobalRaceDetector::atomic(Buffer& buffer, uint64_t offset,
                                                                   int bytes, bool reads,
                                                                   bool writes) {
  if (buffer.mayRace) return std::nullopt;
  hasUsedAtomics_ = true;
  orderWaves();
  const DeviceAddress address = buffer.address + offset;
  if (const auto channel = log_.channels.find(address); reads && channel != log_.channels.end()) {
    learn(observed_, channel->second.inherited);
    observed_[address] = channel->second.releases;
  }
  if (!writes) return std::nullopt;

  if (releasesLeft_ > 0) {
    --releasesLeft_;
    ReleaseLog::Channel& channel = log_.channels[address];
    log_.byWorkgroup[id_].push_back({address, channel.releases++, clock_});
    learn(channel.inherited, observed_);
  }
  raise(buffer.hasWriters);
  std::optional<Race> race;
  forEachDword(offset, bytes, [&](uint64_t dword, uint32_t mask) {
    const auto writer = loadCell<Writer>(buffer.writers, dword);
    if (!race && writer.id != id_ && (writer.bytes & mask) != 0) race = checkWriter(writer, false);
    storeCell(buffer.writers, dword, Writer{mask, id_, clock_, 1});
  });
  return race;
}

void GlobalRaceDetector::releaseFence() {
  if (!hasStored_ && observed_.empty()) return;
  ++clock_;
  releasesLeft_ = kReleasesPerFence;
}

void GlobalRaceDetector::acquireFence() { acquired_ = observed_; }

}  // namespace lanewise::emulator

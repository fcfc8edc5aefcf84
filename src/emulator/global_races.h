#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "emulator/global_memory.h"

namespace lanewise::emulator {

/// For each address that atomics have used, how many of the releases through it are known of.
using Knowledge = std::map<DeviceAddress, uint32_t>;

/// The releases of one launch.
struct ReleaseLog {
  struct Channel {
    uint32_t releases = 0;
    Knowledge inherited;  ///< What the releasers themselves knew.
  };
  struct Release {
    DeviceAddress channel;
    uint32_t index;  ///< Among the channel's.
    uint32_t clock;  ///< It covers the workgroup's stores before this.
  };

  /// Held through every atomic instruction, sanitized or not.
  std::recursive_mutex mutex;
  std::unordered_map<DeviceAddress, Channel> channels;
  std::unordered_map<uint32_t, std::vector<Release>> byWorkgroup;
};

/// Finds one workgroup's races with the others. A store happens before another workgroup's load if
///
///   store, release fence, atomic on X   ...   atomic on X, acquire fence, load
///
/// run in that order, or through a chain of such steps. Each dword remembers its last writer and
/// one reader, so with more parties a race can be missed, but none is made up.
///
/// Within the workgroup it finds two waves that store different values to one byte, with no barrier
/// between. That is how a lost update shows, as the waves run one after the other.
class GlobalRaceDetector {
 public:
  struct Race {
    std::optional<uint64_t> workgroup;  ///< The other one, unless there were several.
    const char* action;                 ///< What it did, such as "wrote".
    bool lacksOnlyAcquire = false;
    bool isWithAtomic = false;
    std::optional<int>
        wave;  ///< The other one, in place of `workgroup`, if it is of this workgroup.
  };

  explicit GlobalRaceDetector(ReleaseLog& log) : log_(log) {}

  void start(uint64_t workgroup);

  std::optional<Race> read(Buffer& buffer, uint64_t offset, int bytes);
  /// Two stores of one value do not race, so `changed` has a bit for each byte that this one
  /// alters.
  std::optional<Race> write(Buffer& buffer, uint64_t offset, int bytes, uint32_t changed, int wave);
  /// The caller holds the log's mutex.
  std::optional<Race> atomic(Buffer& buffer, uint64_t offset, int bytes, bool reads, bool writes);

  void releaseFence();
  void acquireFence();
  /// A barrier has opened, or a wave has used an atomic, with which it may have taken a lock.
  void orderWaves() { ++interval_; }

 private:
  struct Writer;

  std::optional<Race> checkWriter(Writer writer, bool reading);
  std::optional<Race> checkWaves(Buffer& buffer, uint64_t dword, uint32_t mask, uint32_t changed,
                                 int wave, bool wasOurs) const;
  bool knowsOf(const Knowledge& knowledge, Writer writer);

  ReleaseLog& log_;
  uint32_t id_ = 0;
  uint32_t clock_ = 0;
  uint32_t interval_ = 0;  ///< Counts the calls of `orderWaves`.
  bool hasStored_ = false, hasUsedAtomics_ = false;
  int releasesLeft_ = 0;
  Knowledge observed_, acquired_;
  uint64_t lastOrdered_ = 0;  ///< A writer already found to happen before, to save the lock.
};

}  // namespace lanewise::emulator

#pragma once

#include <optional>
#include <vector>

#include "emulator/lanes.h"
#include "emulator/trace.h"
#include "hardware/architecture.h"

namespace lanewise::emulator {

enum class LdsUse : uint8_t {
  Read,
  Write,
  Atomic,
  AsyncWrite,  ///< From global memory. Even its own wave must wait for it.
};

constexpr const char* verbFor(LdsUse use) {
  return use == LdsUse::Read ? "reads" : use == LdsUse::Atomic ? "updates" : "writes";
}

struct LdsCycles {
  int passes = 0;  ///< Conflicts included.
  int conflicts = 0;
};

/// Counts the passes that the banks need for an access.
class LdsBanks {
 public:
  explicit LdsBanks(const Architecture& architecture);

  [[nodiscard]] LdsCycles cycles(const LaneAccess& access, bool writes) const;

 private:
  struct Phases {
    int banks = 0;
    std::vector<LaneMask> lanes;
  };
  std::array<std::array<Phases, 3>, 2> phases_;  ///< By direction, then width.
};

/// An access, kept for as long as it may still be under way.
struct LdsFootprint {
  LaneAccess access;
  LdsUse use = LdsUse::Read;
  int wave = 0;
  const InstructionInfo* instruction = nullptr;
};

/// Remembers which waves have touched each byte since the last barrier. An access still under way
/// at a barrier is marked again after it, so a missing wait shows as a race too.
class LdsRaceDetector {
 public:
  struct Race {
    int lane = 0;
    uint64_t address = 0;
    LdsUse otherUse = LdsUse::Read;
    std::optional<int> otherWave;  ///< Unless there were several.
    const InstructionInfo* other = nullptr;
  };

  explicit LdsRaceDetector(size_t bytes);

  /// Two writes of one value do not race, so only `changing` lanes are held against other writes.
  [[nodiscard]] std::optional<Race> check(const LdsFootprint& footprint, LaneMask changing) const;
  void mark(const LdsFootprint& footprint);
  void finishAsyncWrite(const LdsFootprint& footprint);
  void clear();

 private:
  [[nodiscard]] Race describe(int lane, uint64_t address, bool withReader) const;

  bool hasMarks_ = false;
  std::vector<uint8_t> writers_, readers_;
  std::vector<const InstructionInfo*> writtenBy_, readBy_;  ///< One a dword.
};

}  // namespace lanewise::emulator

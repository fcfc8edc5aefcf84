#pragma once

#include <llvm/ADT/SmallVector.h>

#include <optional>
#include <vector>

#include "emulator/lds.h"
#include "emulator/ptx/sync/clock.h"

namespace lanewise::emulator::ptx {

/// Who uses shared memory, when, and how.
struct SharedUse {
  Stamp stamp;
  LdsUse use = LdsUse::Read;
  int instruction = 0;  ///< Its index.
};

/// Remembers, for each byte of shared memory, its last write and each agent's last read since.
class SharedHistory {
 public:
  static constexpr int kCellBytes = 16;

  struct Conflict {
    SharedUse earlier;
    uint64_t address = 0;
    bool lacksOnlyFence = false;
  };

  /// Forgets everything.
  void reset(size_t bytes);

  /// Records an access that lies within one cell, and gives an earlier one that `view` does not
  /// order before it. Two writes of one value do not conflict, so a write says if it `changes` any.
  std::optional<Conflict> add(const SharedUse& access, const View& view, uint64_t address,
                              int bytes, bool changes);

 private:
  struct Entry {
    SharedUse access;
    uint16_t bytes = 0;  ///< A bit for each of the cell's.
  };

  std::vector<llvm::SmallVector<Entry, 2>> cells_;
};

}  // namespace lanewise::emulator::ptx

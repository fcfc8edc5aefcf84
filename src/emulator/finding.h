#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "emulator/source_place.h"

namespace lanewise {

enum class FindingKind {
  OutOfBounds,
  UndefinedValue,  ///< It reached an output, an address or a branch.
  UnwrittenOutput,
  MissingWait,
  LdsRace,
  GlobalRace,
  DivergentBarrier,
  DisputedRangeCheck,  ///< Only a warning.
  Hazard,              ///< Two instructions are too close for hardware that does not check.
  MissingFence,
  Deadlock,
};

/// Such as "lds-race".
std::string_view nameOf(FindingKind kind);

/// "0x1a40", or for PTX "line 12".
std::string placeInCode(uint64_t offset, bool isLine);

/// Where in a launch something happened.
struct Site {
  std::string kernel;
  std::string instruction;  ///< Its text.
  uint64_t offset = 0;      ///< As `InstructionInfo::offset`.
  std::array<uint32_t, 3> workgroup = {};
  int wave = 0;
  std::optional<int> lane;
  bool offsetIsLine = false;
  bool isInWave = true;  ///< False for a fault of the code itself, found without running it.
  SourcePlace source;

  [[nodiscard]] std::string text() const;
};

/// What the sanitizer saw. Those of one kind in one kernel are one finding if they are at one
/// instruction, or have one `cause`.
struct Finding {
  FindingKind kind = FindingKind::OutOfBounds;
  std::string message;
  std::optional<Site> site;         ///< An output that nothing wrote has none.
  std::optional<uint64_t> address;  ///< In global memory or in LDS, as the message says.
  uint64_t occurrences = 1;
  /// Only to compare, such as a buffer's name with a source line. Empty if it is not known.
  std::string cause;

  [[nodiscard]] bool isWarning() const { return kind == FindingKind::DisputedRangeCheck; }

  /// `error: message [kind]`, or `warning:`, then the site as a `note:` line.
  [[nodiscard]] std::string text() const;
};

}  // namespace lanewise

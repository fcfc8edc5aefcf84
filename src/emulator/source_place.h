#pragma once

#include <compare>
#include <string>

namespace lanewise {

struct SourceLine {
  std::string file;
  int line = 0;  ///< From 1. Zero if it is not known.

  auto operator<=>(const SourceLine&) const = default;
};

/// What an instruction was compiled from, by the code's own debug information. For a load in a
/// helper that was inlined, that is "helpers.py:7, called from kernel.py:31".
struct SourcePlace {
  SourceLine caller;  ///< The kernel's own line, if `own` is in a function that was inlined.
  SourceLine own;

  [[nodiscard]] bool isKnown() const { return own.line != 0; }
  /// Empty if it is not known.
  [[nodiscard]] std::string text() const;

  auto operator<=>(const SourcePlace&) const = default;
};

}  // namespace lanewise

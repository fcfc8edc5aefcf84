#include "emulator/finding.h"

#include <fmt/ranges.h>

namespace lanewise {

std::string_view nameOf(FindingKind kind) {
  constexpr std::array<std::string_view, 11> kNames = {
      "out-of-bounds", "undefined-value", "unwritten-output",  "missing-wait",
      "lds-race",      "global-race",     "divergent-barrier", "disputed-range-check",
      "hazard",        "missing-fence",   "deadlock"};
  return kNames[static_cast<size_t>(kind)];
}

std::string placeInCode(uint64_t offset, bool isLine) {
  return isLine ? fmt::format("line {}", offset) : fmt::format("{:#x}", offset);
}

std::string Site::text() const {
  std::string place =
      fmt::format("at {}'{}' ({} in {})", source.isKnown() ? source.text() + ", in " : "",
                  instruction, placeInCode(offset, offsetIsLine), kernel);
  if (!isInWave) return place;
  return fmt::format("{}, workgroup ({}), wave {}{}", place, fmt::join(workgroup, ", "), wave,
                     lane ? fmt::format(", lane {}", *lane) : "");
}

std::string Finding::text() const {
  std::string text =
      fmt::format("{}: {} [{}]", isWarning() ? "warning" : "error", message, nameOf(kind));
  if (site) text += "\nnote: " + site->text();
  if (occurrences > 1) text += fmt::format("\nnote: seen {} times", occurrences);
  return text;
}

}  // namespace lanewise

#include "emulator/source_place.h"

#include <fmt/format.h>

namespace lanewise {

std::string SourcePlace::text() const {
  if (!isKnown()) return "";
  std::string text = fmt::format("{}:{}", own.file, own.line);
  if (caller.line == 0) return text;
  return fmt::format("{}, called from {}:{}", text, caller.file, caller.line);
}

}  // namespace lanewise

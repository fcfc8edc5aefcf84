#include "emulator/ptx/text/lines.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

namespace lanewise::emulator::ptx {
namespace {

/// The three numbers after `keyword`, with zeros for those that are missing.
std::array<uint32_t, 3> placeAfter(std::span<const std::string_view> words,
                                   std::string_view keyword) {
  std::array<uint32_t, 3> place = {};
  const auto word = std::ranges::find(words, keyword);
  for (int i = 0; i < 3 && i + 1 < words.end() - word; ++i)
    (void)llvm::StringRef(word[i + 1]).getAsInteger(10, place[i]);
  return place;
}

}  // namespace

void noteFile(std::span<const std::string_view> words, Syntax& syntax) {
  if (words.size() < 3) return;
  syntax.files[placeAfter(words, ".file")[0]] = llvm::StringRef(words[2]).trim('"');
}

void LineTracker::read(std::span<const std::string_view> words) {
  const auto own = placeAfter(words, ".loc"), call = placeAfter(words, "inlined_at");
  current_ = {own[0], own[1], call[0], call[1]};
  if (const auto outer = seen_.find(call); outer != seen_.end() && outer->second.callerLine != 0) {
    current_.callerFile = outer->second.callerFile;
    current_.callerLine = outer->second.callerLine;
  }
  seen_[own] = current_;
}

}  // namespace lanewise::emulator::ptx

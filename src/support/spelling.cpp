#include "support/spelling.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace lanewise {
namespace {

constexpr size_t kMostSuggestions = 3;

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string_view> nearestNames(std::string_view typed,
                                           std::span<const std::string_view> names) {
  std::vector<std::pair<size_t, std::string_view>> near;
  for (const std::string_view name : names) {
    if (typed.size() > 2 * name.size()) continue;
    const size_t distance = editDistance(typed, name);
    if (3 * distance <= name.size() + 1) near.emplace_back(distance, name);
  }
  std::ranges::sort(near);
  near.resize(std::min(near.size(), kMostSuggestions));
  std::vector<std::string_view> result(near.size());
  std::ranges::transform(near, result.begin(), [](const auto& entry) { return entry.second; });
  return result;
}

std::string folded(std::string_view word) {
  std::string result;
  for (const char letter : withPlainSigns(word)) {
    if (letter == ' ' || letter == '-' || letter == '_') continue;
    result += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return result;
}

std::optional<size_t> findWord(std::string_view typed, std::span<const std::string_view> words) {
  std::string wanted = folded(typed);
  if (std::ranges::count(words, typed) == 0) {
    if (wanted == "true" || wanted == "yes" || typed == "1") wanted = "on";
    if (wanted == "false" || wanted == "no" || typed == "0") wanted = "off";
  }
  const auto found = std::ranges::find(words, wanted, folded);
  return found == words.end() ? std::nullopt : std::optional<size_t>(found - words.begin());
}

std::string withPlainSigns(std::string_view text) {
  using Sign = std::pair<std::string_view, std::string_view>;
  // The last three are the no-break, thin and narrow no-break spaces.
  constexpr auto kSigns = std::to_array<Sign>({{"×", "x"},
                                               {"→", "->"},
                                               {"\t", " "},
                                               {"\r", " "},
                                               {"\n", " "},
                                               {"\u00a0", " "},
                                               {"\u2009", " "},
                                               {"\u202f", " "}});
  std::string plain;
  while (!text.empty()) {
    const auto* sign = std::ranges::find_if(
        kSigns, [&](const Sign& each) { return text.starts_with(each.first); });
    plain += sign == kSigns.end() ? text.substr(0, 1) : sign->second;
    text.remove_prefix(sign == kSigns.end() ? 1 : sign->first.size());
  }
  return plain;
}

}  // namespace lanewise

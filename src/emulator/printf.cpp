#include "emulator/printf.h"

#include <fmt/printf.h>
#include <llvm/Support/Regex.h>

#include <bit>

#include "emulator/lanes.h"

namespace lanewise::emulator {
namespace {

/// `head` is such as "%-8.3", and `length` such as "ll".
std::string convert(const std::string& head, llvm::StringRef length, char type,
                    const PrintfArguments& arguments) {
  if (type == '%') return "%";
  if (type == 's') return fmt::sprintf(head + 's', arguments.text());
  if (type == 'p') return fmt::format("{:#x}", arguments.number(8));
  if (type == 'c') return fmt::sprintf(head + 'c', static_cast<char>(arguments.number(4)));
  if (llvm::StringRef("aAeEfFgG").contains(type)) {
    return fmt::sprintf(head + type, std::bit_cast<double>(arguments.number(8)));
  }
  const int bits = length == "hh" ? 8 : length == "h" ? 16 : length.empty() ? 32 : 64;
  const uint64_t value = arguments.number(bits == 64 ? 8 : 4) & lowBits(bits);
  if (type != 'd' && type != 'i') return fmt::sprintf(head + type, value);
  return fmt::sprintf(head + type, static_cast<int64_t>(value << (64 - bits)) >> (64 - bits));
}

}  // namespace

std::string formatPrintf(std::string_view format, const PrintfArguments& arguments) {
  // Widths have at most three digits, so that a kernel cannot ask for gigabytes of spaces.
  static const llvm::Regex kConversion(
      "(%[-+ #0]*[0-9]{0,3}(\\.[0-9]{0,3})?)(hh|h|ll|l|z|j|t)?([diouxXcspaAeEfFgG%])");
  std::string text;
  llvm::StringRef rest = format;
  for (llvm::SmallVector<llvm::StringRef, 5> parts; kConversion.match(rest, &parts);) {
    const size_t start = parts[0].data() - rest.data();
    text += rest.take_front(start);
    text += convert(parts[1].str(), parts[3], parts[4].front(), arguments);
    rest = rest.drop_front(start + parts[0].size());
  }
  return text + rest.str();
}

}  // namespace lanewise::emulator

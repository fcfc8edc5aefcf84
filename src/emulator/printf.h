#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace lanewise::emulator {

/// Each call takes the next argument of a device's `printf`, wherever its vendor keeps them.
struct PrintfArguments {
  std::function<uint64_t(int bytes)> number;  ///< Of 4 or 8 bytes. A float comes as a double.
  std::function<std::string()> text;
};

/// What C's `printf` would write. A conversion that it does not know, such as `%n`, stays as it is.
std::string formatPrintf(std::string_view format, const PrintfArguments& arguments);

}  // namespace lanewise::emulator

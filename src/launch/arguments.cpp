#include "launch/arguments.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "support/arithmetic.h"

namespace lanewise {
namespace {

std::string spellingOf(const KernelParameter& parameter) {
  return parameter.isPointer ? "a pointer" : fmt::format("{} bytes", parameter.bytes);
}

}  // namespace

Result<std::vector<KernelParameter>> placeArguments(std::span<const HostArgument> arguments,
                                                    const KernelInfo& kernel) {
  std::vector<KernelParameter> given;
  uint32_t end = 0;
  for (const HostArgument& argument : arguments) {
    const bool isPointer = argument.scalar.empty();
    const uint32_t bytes = isPointer ? sizeof(DeviceAddress) : argument.scalar.size();
    given.push_back({static_cast<uint32_t>(roundUp(end, bytes)), bytes, isPointer});
    end = given.back().offset + bytes;
  }
  if (!kernel.parameters) return given;

  // A structure passed by value is given field by field.
  const std::vector<KernelParameter>& wanted = *kernel.parameters;
  const auto mismatch = [&](const std::string& problem) {
    std::vector<std::string> names(wanted.size());
    std::ranges::transform(wanted, names.begin(), spellingOf);
    return badInput("{}", problem)
        .note("'{}' takes: {}", kernel.name, names.empty() ? "nothing" : llvm::join(names, ", "));
  };
  size_t next = 0;
  for (const KernelParameter& parameter : wanted) {
    const bool isStructure = parameter.bytes > 8;
    uint32_t filled = 0;
    do {
      if (next == given.size())
        return mismatch(fmt::format("{} arguments are too few", given.size()));
      KernelParameter& place = given[next];
      if (isStructure
              ? roundUp(filled, place.bytes) + place.bytes > parameter.bytes
              : place.bytes != parameter.bytes || (parameter.isPointer && !place.isPointer)) {
        return mismatch(fmt::format("argument {} is '{}', but must be {}", next + 1,
                                    arguments[next].name, spellingOf(parameter)));
      }
      place.offset = parameter.offset + roundUp(filled, place.bytes);
      filled = place.offset - parameter.offset + place.bytes;
      ++next;
    } while (filled < parameter.bytes);
  }
  if (next < given.size()) return mismatch(fmt::format("{} arguments are too many", given.size()));
  return given;
}

}  // namespace lanewise

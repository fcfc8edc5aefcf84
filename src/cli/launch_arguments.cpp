#include "cli/launch_arguments.h"

#include <llvm/ADT/StringRef.h>

#include <cmath>
#include <cstring>

#include "runtime/npy.h"
#include "support/spelling.h"

namespace lanewise::cli {
namespace {

using llvm::StringRef;

Failure malformed(const std::string& text) {
  return badInput("cannot read the argument '{}'", text)
      .note(
          "write in:A.npy[:TYPE], inout:C.npy[:TYPE], out:C.npy:128x64xf32, null, or a scalar such "
          "as i32:5");
}

Status parseInput(StringRef rest, LaunchArgument& argument) {
  const auto [path, suffix] = rest.rsplit(':');
  const Result<ElementType> type = parseElementType(suffix);
  argument.path = type ? path : rest;
  argument.value = LW_TRY(readNpy(argument.path, type ? std::optional(*type) : std::nullopt));
  // A kernel's pointer has no type, so bytes of either sign will do.
  if (type) argument.value.type = *type;
  argument.bytes = argument.value.data.size();
  return {};
}

Status parseOutput(StringRef rest, LaunchArgument& argument) {
  const auto [path, typed] = rest.rsplit(':');
  const std::string plain = withPlainSigns(typed);
  StringRef shape = plain;
  if (path.empty() || shape.empty()) return malformed(argument.text);
  argument.path = path;
  Shape extents;
  for (int64_t extent = 0; !shape.consumeInteger(10, extent);) {
    if (extent < 0 || !shape.consume_front_insensitive("x")) return malformed(argument.text);
    extents.push_back(extent);
  }
  argument.value = LW_TRY(Tensor::zeros(LW_TRY(parseElementType(shape)), extents));
  argument.bytes = argument.value.data.size();
  return {};
}

Status parseScalar(ElementType type, StringRef number, LaunchArgument& argument) {
  argument.value = LW_TRY(Tensor::zeros(type, {}));
  argument.bytes = bytesOf(type);
  if (isFloat(type)) {
    double value = 0;
    if (number.getAsDouble(value)) return malformed(argument.text);
    argument.value.set(0, value);
    if (std::isfinite(value) && !std::isfinite(argument.value.at(0))) {
      return badInput("{} does not fit in {}", number.str(), nameOf(type));
    }
    return {};
  }
  // An integer has no sign of its own, so it may be given either way.
  const bool isNegative = number.consume_front("-");
  uint64_t magnitude = 0;
  if (number.getAsInteger(number.consume_front("0x") ? 16 : 10, magnitude))
    return malformed(argument.text);
  const uint64_t largest = type == ElementType::I1 ? 1 : ~uint64_t{0} >> (64 - 8 * argument.bytes);
  if (magnitude > (isNegative ? largest / 2 + 1 : largest)) {
    return badInput("the argument '{}' does not fit in {}", argument.text, nameOf(type));
  }
  const uint64_t bits = isNegative ? -magnitude : magnitude;
  std::memcpy(argument.value.data.data(), &bits, argument.bytes);
  return {};
}

}  // namespace

Result<LaunchArgument> parseLaunchArgument(const std::string& text) {
  const auto [kind, rest] = StringRef(text).split(':');
  LaunchArgument argument{.text = text,
                          .isInput = kind == "in" || kind == "inout",
                          .isOutput = kind == "out" || kind == "inout",
                          .isNull = text == "null"};
  if (argument.isNull) return argument;
  const Result<ElementType> type = parseElementType(kind);
  if (rest.empty() || (!argument.isBuffer() && !type)) return malformed(text);
  LW_TRY(argument.isInput    ? parseInput(rest, argument)
         : argument.isOutput ? parseOutput(rest, argument)
                             : parseScalar(*type, rest, argument));
  return argument;
}

}  // namespace lanewise::cli

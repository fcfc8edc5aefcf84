#include "launch/arguments.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <cstring>

#include "emulator/tensor_map.h"
#include "support/arithmetic.h"

namespace lanewise {
namespace {

std::string spellingOf(const KernelParameter& parameter) {
  if (parameter.isTensorMap) return "a tensor map";
  return parameter.isPointer ? "a pointer" : fmt::format("{} bytes", parameter.bytes);
}

uint32_t bytesOf(const HostArgument& argument) {
  return argument.scalar.empty() ? sizeof(DeviceAddress) : argument.scalar.size();
}

/// Takes the arguments in order, as many for each parameter as it needs.
class Placer {
 public:
  Placer(std::span<const HostArgument> arguments, const KernelInfo& kernel, LoneLaunch& call)
      : arguments_(arguments), kernel_(kernel), call_(call) {}

  Status placeAll() {
    if (!kernel_.parameters) {
      for (const HostArgument& each : arguments_)
        put(each, roundUp(call_.arguments.size(), bytesOf(each)));
      return {};
    }
    for (const KernelParameter& parameter : *kernel_.parameters) {
      LW_TRY(parameter.isTensorMap ? placeTensorMap(parameter) : place(parameter));
    }
    if (taken_ == arguments_.size()) return {};
    return mismatch(fmt::format("{} arguments are too many", arguments_.size()));
  }

 private:
  Status place(const KernelParameter& parameter) {
    const bool isStructure = parameter.bytes > 8;
    uint32_t filled = 0;
    do {
      const HostArgument& argument = *LW_TRY(next());
      const uint32_t bytes = bytesOf(argument), start = roundUp(filled, bytes);
      if (isStructure
              ? start + bytes > parameter.bytes
              : bytes != parameter.bytes || (parameter.isPointer && !argument.scalar.empty())) {
        return lastMustBe(spellingOf(parameter));
      }
      put(argument, parameter.offset + start);
      filled = start + bytes;
    } while (filled < parameter.bytes);
    return {};
  }

  Status placeTensorMap(const KernelParameter& parameter) {
    TensorMapArguments given;
    given.type = LW_TRY(nextNumber());
    given.rank = LW_TRY(nextNumber());
    if (given.rank < 1 || given.rank > kMostTensorDimensions) {
      return lastMustBe(fmt::format("a tensor's rank, from 1 to {}", kMostTensorDimensions));
    }
    const HostArgument& tensor = *LW_TRY(next());
    if (!tensor.buffer) return lastMustBe("a pointer to a tensor");
    given.address = tensor.start;  // Its buffer will be aligned to more than any map needs.
    for (const std::span<uint64_t> array :
         {std::span(given.sizes).first(given.rank), std::span(given.strides).first(given.rank - 1),
          std::span(given.box).first(given.rank), std::span(given.steps).first(given.rank)}) {
      for (uint64_t& number : array) number = LW_TRY(nextNumber());
    }
    for (uint64_t* number : {&given.interleave, &given.swizzle, &given.l2Promotion, &given.fill}) {
      *number = LW_TRY(nextNumber());
    }
    const Result<TensorMap> map = encodeTensorMap(given);
    if (!map) return Failure(map.error()).note("it is the map of '{}'", tensor.name);
    put(tensor, parameter.offset);
    call_.arguments.resize(parameter.offset + sizeof(TensorMap));
    std::memcpy(&call_.arguments[parameter.offset], &*map, sizeof(TensorMap));
    return {};
  }

  void put(const HostArgument& argument, size_t offset) {
    call_.arguments.resize(std::max(call_.arguments.size(), offset + bytesOf(argument)));
    std::ranges::copy(argument.scalar, call_.arguments.begin() + offset);
    if (argument.buffer) call_.pointers.push_back({offset, *argument.buffer, argument.start});
  }

  Result<const HostArgument*> next() {
    if (taken_ < arguments_.size()) return &arguments_[taken_++];
    return mismatch(fmt::format("{} arguments are too few", arguments_.size()));
  }

  /// Of any width.
  Result<uint64_t> nextNumber() {
    const std::span<const std::byte> scalar = LW_TRY(next())->scalar;
    uint64_t number = 0;
    if (scalar.empty() || scalar.size() > sizeof number)
      return lastMustBe("a number of a tensor map");
    std::memcpy(&number, scalar.data(), scalar.size());
    return number;
  }

  [[nodiscard]] Failure lastMustBe(const std::string& what) const {
    return mismatch(fmt::format("argument {} is '{}', but must be {}", taken_,
                                arguments_[taken_ - 1].name, what));
  }

  [[nodiscard]] Failure mismatch(const std::string& problem) const {
    std::vector<std::string> names(kernel_.parameters->size());
    std::ranges::transform(*kernel_.parameters, names.begin(), spellingOf);
    return badInput("{}", problem)
        .note("'{}' takes: {}", kernel_.name, names.empty() ? "nothing" : llvm::join(names, ", "));
  }

  std::span<const HostArgument> arguments_;
  const KernelInfo& kernel_;
  LoneLaunch& call_;
  size_t taken_ = 0;
};

}  // namespace

Status placeArguments(std::span<const HostArgument> arguments, const KernelInfo& kernel,
                      LoneLaunch& call) {
  return Placer(arguments, kernel, call).placeAll();
}

}  // namespace lanewise

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bundle/bundle.h"

namespace lanewise {

using Shape = std::vector<int64_t>;

/// Values of a bundle's dynamic sizes, in its order.
using Sizes = std::span<const int64_t>;

/// As MLIR writes it: "128x64xf16".
std::string describe(std::span<const int64_t> shape, ElementType type);
/// With sizes by name: "[m]x64xf16".
std::string describe(const Bundle& bundle, const TensorSpec& spec);

/// The bytes of a dense tensor. A negative extent or an overflow is an error.
Result<uint64_t> denseBytes(std::span<const int64_t> shape, ElementType type);

/// The sizes that the arguments' logical shapes imply, with every dimension and requirement
/// checked.
Result<std::vector<int64_t>> bindSizes(const Bundle& bundle, std::span<const Shape> arguments);

/// The number of the dynamic size that a user calls `name`.
Result<size_t> findSize(const Bundle& bundle, std::string_view name);

/// Checks the sizes' number and sign, and the bundle's requirements.
Status checkSizes(const Bundle& bundle, Sizes sizes);

/// The logical shape.
Result<Shape> shapeOf(const TensorSpec& spec, Sizes sizes);
/// The bytes in device memory, a packed layout's padding included. It does not allocate.
Result<uint64_t> bytesOf(const TensorSpec& spec, Sizes sizes);

Result<const Variant*> selectVariant(const Bundle& bundle, Sizes sizes);

/// Empty if the launch is skipped.
Result<std::optional<std::array<uint32_t, 3>>> gridOf(const Launch& launch, Sizes sizes);

/// The launches that a call makes, in order.
Result<std::vector<const Launch*>> launchesFor(const Bundle& bundle, Sizes sizes);

}  // namespace lanewise

#include "bundle/binding.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "support/spelling.h"

namespace lanewise {
namespace {

Failure outOfRange(std::string_view what, Sizes sizes) {
  return badInput("{} is out of range for the sizes ({})", what, fmt::join(sizes, ", "));
}

/// ", with m = 3, k = 64", or nothing.
std::string withSizes(const Bundle& bundle, Sizes sizes) {
  std::string text;
  for (size_t i = 0; i < sizes.size(); ++i) {
    text += fmt::format("{}{} = {}", i == 0 ? ", with " : ", ", bundle.sizes[i], sizes[i]);
  }
  return text;
}

/// `bytes` times `extent`. Empty if either is, or if the product is negative or overflows.
std::optional<int64_t> times(std::optional<int64_t> bytes, std::optional<int64_t> extent) {
  int64_t product = 0;
  if (!bytes || !extent || *extent < 0 || __builtin_mul_overflow(*bytes, *extent, &product)) {
    return std::nullopt;
  }
  return product;
}

Failure wrongShape(const Bundle& bundle, size_t index, const Shape& shape, std::string_view with) {
  const TensorSpec& spec = bundle.arguments[index];
  return badInput("argument {} has the shape ({}), but must be {}{}", index, fmt::join(shape, ", "),
                  describe(bundle, spec), with);
}

}  // namespace

std::string describe(std::span<const int64_t> shape, ElementType type) {
  std::string text;
  for (const int64_t extent : shape) {
    text += extent == kDynamicExtent ? "?x" : fmt::format("{}x", extent);
  }
  return text.append(nameOf(type));
}

std::string describe(const Bundle& bundle, const TensorSpec& spec) {
  std::string text;
  for (const Expr& extent : spec.shape) {
    const std::string value = extent.text(bundle.sizes);
    text += extent.asConstant() ? value + "x" : "[" + value + "]x";
  }
  return text.append(nameOf(spec.type));
}

Result<uint64_t> denseBytes(std::span<const int64_t> shape, ElementType type) {
  std::optional<int64_t> bytes = bytesOf(type);
  for (const int64_t extent : shape) bytes = times(bytes, extent);
  if (!bytes) return badInput("no memory can hold a tensor of shape ({})", fmt::join(shape, ", "));
  return *bytes;
}

Result<std::vector<int64_t>> bindSizes(const Bundle& bundle, std::span<const Shape> arguments) {
  if (arguments.size() != bundle.arguments.size()) {
    return badInput("the function takes {} arguments, but was given {}", bundle.arguments.size(),
                    arguments.size());
  }
  std::vector<int64_t> sizes(bundle.sizes.size(), kDynamicExtent);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::vector<Expr>& wanted = bundle.arguments[i].shape;
    if (arguments[i].size() != wanted.size()) return wrongShape(bundle, i, arguments[i], "");
    for (size_t dimension = 0; dimension < wanted.size(); ++dimension) {
      const std::optional<int> size = wanted[dimension].asVariable();
      if (size && sizes[*size] == kDynamicExtent) sizes[*size] = arguments[i][dimension];
    }
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto matches = [&](const Expr& wanted, int64_t given) {
      return wanted.evaluate(sizes) == given;
    };
    if (!std::ranges::equal(bundle.arguments[i].shape, arguments[i], matches)) {
      return wrongShape(bundle, i, arguments[i], withSizes(bundle, sizes));
    }
  }
  LW_TRY(checkSizes(bundle, sizes));
  return sizes;
}

Result<size_t> findSize(const Bundle& bundle, std::string_view name) {
  auto found = std::ranges::find(bundle.sizes, name);
  // The sizes of MxNxK are m, n and k.
  if (found == bundle.sizes.end()) found = std::ranges::find(bundle.sizes, folded(name));
  if (found != bundle.sizes.end()) return found - bundle.sizes.begin();
  return badInput("there is no dynamic size '{}'", name)
      .note("{}", bundle.sizes.empty()
                      ? "the problem has none"
                      : fmt::format("there are {}", fmt::join(bundle.sizes, ", ")));
}

Status checkSizes(const Bundle& bundle, Sizes sizes) {
  if (sizes.size() != bundle.sizes.size()) {
    return badInput("the function has {} dynamic sizes ({}), but was given {}", bundle.sizes.size(),
                    fmt::join(bundle.sizes, ", "), sizes.size());
  }
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    return badInput("a size cannot be negative{}", withSizes(bundle, sizes));
  }
  for (const Requirement& requirement : bundle.requirements) {
    if (requirement.condition.evaluate(sizes).value_or(0) == 0) {
      return badInput("{}{}", requirement.message, withSizes(bundle, sizes));
    }
  }
  return {};
}

Result<Shape> shapeOf(const TensorSpec& spec, Sizes sizes) {
  Shape shape;
  shape.reserve(spec.shape.size());
  for (const Expr& extent : spec.shape) {
    shape.push_back(extent.evaluate(sizes).value_or(-1));
    if (shape.back() < 0) return outOfRange("the shape of " + spec.name, sizes);
  }
  return shape;
}

Result<uint64_t> bytesOf(const TensorSpec& spec, Sizes sizes) {
  std::optional<int64_t> bytes = bytesOf(spec.type);
  if (spec.packed) {
    std::array<int64_t, 2 * kMaxRank> variables{};
    for (size_t i = 0; i < spec.shape.size(); ++i) {
      variables[2 * i + 1] = spec.shape[i].evaluate(sizes).value_or(-1);
      if (variables[2 * i + 1] < 0) bytes.reset();
    }
    for (const Expr& extent : spec.packed->padded) bytes = times(bytes, extent.evaluate(variables));
  } else {
    for (const Expr& extent : spec.shape) bytes = times(bytes, extent.evaluate(sizes));
  }
  if (!bytes) return outOfRange("the size of " + spec.name, sizes);
  return *bytes;
}

Result<const Variant*> selectVariant(const Bundle& bundle, Sizes sizes) {
  for (const Variant& variant : bundle.variants) {
    const std::optional<int64_t> holds = variant.guard.evaluate(sizes);
    if (!holds) return outOfRange("a variant's guard", sizes);
    if (*holds != 0) return &variant;
  }
  return badInput("no variant of the function serves this call{}", withSizes(bundle, sizes));
}

Result<std::optional<std::array<uint32_t, 3>>> gridOf(const Launch& launch, Sizes sizes) {
  const std::optional<int64_t> holds = launch.guard.evaluate(sizes);
  if (!holds) return outOfRange("the guard of " + launch.symbol, sizes);
  if (*holds == 0) return std::nullopt;
  std::array<int64_t, 3> extents{};
  for (size_t axis = 0; axis < 3; ++axis) {
    extents[axis] = launch.grid[axis].evaluate(sizes).value_or(-1);
    if (extents[axis] == 0) return std::nullopt;
  }
  std::array<uint32_t, 3> grid{};
  for (size_t axis = 0; axis < 3; ++axis) {
    if (extents[axis] < 0 || extents[axis] > std::numeric_limits<int32_t>::max()) {
      return outOfRange("the grid of " + launch.symbol, sizes);
    }
    grid[axis] = static_cast<uint32_t>(extents[axis]);
  }
  return grid;
}

Result<std::vector<const Launch*>> launchesFor(const Bundle& bundle, Sizes sizes) {
  std::vector<const Launch*> launches;
  const Variant* variant = LW_TRY(selectVariant(bundle, sizes));
  for (const Launch& launch : variant->launches) {
    if (LW_TRY(gridOf(launch, sizes))) launches.push_back(&launch);
  }
  return launches;
}

}  // namespace lanewise

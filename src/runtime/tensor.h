#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "bundle/binding.h"
#include "bundle/packed_layout.h"
#include "support/element_type.h"
#include "support/error.h"

namespace lanewise {

/// Host memory that someone else owns, laid out as a Tensor is.
struct TensorView {
  ElementType type = ElementType::F32;
  Shape shape;
  std::span<const std::byte> data;
  const PackedLayout* packed = nullptr;
};

/// A tensor in host memory: dense, row-major and little-endian, unless packed.
struct Tensor {
  ElementType type = ElementType::F32;
  Shape shape;  ///< The logical one, even if packed.
  std::vector<std::byte> data;
  std::optional<PackedLayout> packed;

  /// Refuses one that is too large for memory.
  static Result<Tensor> zeros(ElementType type, Shape shape);

  /// The elements stored. `at` and `set` take a position among them.
  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(data.size()) / bytesOf(type); }
  [[nodiscard]] double at(int64_t position) const;
  void set(int64_t position, double value);

  operator TensorView() const { return {type, shape, data, packed ? &*packed : nullptr}; }
  bool operator==(const Tensor&) const = default;
};

/// Refuses a plain view that has a shape but not the data for it.
Status checkHasData(const TensorView& tensor);

/// The same on every machine for a seed. Floats are uniform in [-1, 1], rounded to the type. 8-bit
/// integers cover their whole range, and wider ones that of an i8.
Result<Tensor> randomTensor(ElementType type, Shape shape, uint64_t seed);

/// Fills an integer tensor with numbers from 0 up to `end`, as far as its type holds them.
void drawIndices(Tensor& tensor, int64_t end, uint64_t seed);

/// Fills a tensor with random bytes that fit a pattern, as a TensorSpec's `randomBytes` is.
Status drawBytes(Tensor& tensor, std::string_view pattern, uint64_t seed);

/// Each value rounded to `type`, as `encodeBits` does.
Result<Tensor> convert(const TensorView& tensor, ElementType type);

/// Whether data of type `given` may be passed as `wanted`: MLIR's i8 is signless, so i8 and ui8 fit
/// each other.
bool fits(ElementType given, ElementType wanted);

}  // namespace lanewise

#include "runtime/tensor.h"

#include <cstring>

#include "support/encoding.h"
#include "support/memory.h"

namespace lanewise {
namespace {

/// SplitMix64's output function.
uint64_t mix(uint64_t state) {
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
  state = (state ^ state >> 27) * 0x94d049bb133111eb;
  return state ^ state >> 31;
}

uint64_t randomBits(ElementType type, bool floating, uint64_t random) {
  if (floating)
    return encodeBits(type, static_cast<double>(static_cast<int64_t>(random)) * 0x1p-63);
  return type == ElementType::I1 ? random >> 63 : static_cast<int64_t>(random) >> 56;
}

}  // namespace

Result<Tensor> Tensor::zeros(ElementType type, Shape shape) {
  const uint64_t bytes = LW_TRY(denseBytes(shape, type));
  if (bytes > hostMemoryBytes()) LW_TRY(checkHostMemory(bytes, describe(shape, type)));
  return Tensor{type, std::move(shape), std::vector<std::byte>(bytes)};
}

double Tensor::at(int64_t position) const {
  return decodeElement(type, &data[position * bytesOf(type)]);
}

void Tensor::set(int64_t position, double value) {
  encodeElement(type, value, &data[position * bytesOf(type)]);
}

Status checkHasData(const TensorView& tensor) {
  if (tensor.data.size() == LW_TRY(denseBytes(tensor.shape, tensor.type))) return {};
  return badInput("the {} tensor has no data", describe(tensor.shape, tensor.type));
}

Result<Tensor> randomTensor(ElementType type, Shape shape, uint64_t seed) {
  Tensor tensor = LW_TRY(Tensor::zeros(type, std::move(shape)));
  const bool floating = isFloat(type);
  uint64_t state = mix(seed);
  withElementWord(type, [&](auto word) {
    for (size_t byte = 0; byte < tensor.data.size(); byte += sizeof word) {
      state += 0x9e3779b97f4a7c15;
      word = static_cast<decltype(word)>(randomBits(type, floating, mix(state)));
      std::memcpy(&tensor.data[byte], &word, sizeof word);
    }
  });
  return tensor;
}

void drawIndices(Tensor& tensor, int64_t end, uint64_t seed) {
  const int bits = tensor.type == ElementType::I1 ? 1 : std::min(8 * bytesOf(tensor.type) - 1, 52);
  const auto count = static_cast<uint64_t>(std::clamp<int64_t>(end, 1, int64_t{1} << bits));
  for (int64_t i = 0, size = tensor.size(); i < size; ++i)
    tensor.set(i, static_cast<double>(mix(mix(seed) + i) % count));
}

Status drawBytes(Tensor& tensor, std::string_view pattern, uint64_t seed) {
  constexpr std::string_view kDigits = "0123456789abcdef?";
  if (pattern.empty() || pattern.size() % 2 != 0 ||
      pattern.find_first_not_of(kDigits) != std::string_view::npos) {
    return badInput("the pattern '{}' for random bytes must be pairs of {}", pattern, kDigits);
  }
  std::vector<uint8_t> fixed(pattern.size() / 2), free(fixed.size());
  for (size_t i = 0; i < pattern.size(); ++i) {
    const int shift = i % 2 == 0 ? 4 : 0;
    if (pattern[i] == '?') {
      free[i / 2] |= 15 << shift;
    } else {
      fixed[i / 2] |= kDigits.find(pattern[i]) << shift;
    }
  }
  for (size_t i = 0, at = 0; i < tensor.data.size(); ++i, at = at + 1 == fixed.size() ? 0 : at + 1)
    tensor.data[i] = static_cast<std::byte>(fixed[at] | (mix(mix(seed) + i) & free[at]));
  return {};
}

Result<Tensor> convert(const TensorView& tensor, ElementType type) {
  if (tensor.packed != nullptr) return badInput("a packed tensor cannot change its element type");
  Tensor converted = LW_TRY(Tensor::zeros(type, tensor.shape));
  const int64_t count = converted.size();
  const int bytes = bytesOf(tensor.type);
  for (int64_t i = 0; i < count; ++i) {
    converted.set(i, decodeElement(tensor.type, &tensor.data[i * bytes]));
  }
  return converted;
}

bool fits(ElementType given, ElementType wanted) {
  const auto isByte = [](ElementType type) {
    return type == ElementType::I8 || type == ElementType::U8;
  };
  return given == wanted || (isByte(given) && isByte(wanted));
}

}  // namespace lanewise

#pragma once

#include <array>
#include <cstdint>

#include "runtime/device.h"

/// A tensor map tells Hopper's copy unit where a tensor is, and what box of it one copy moves. To a
/// kernel it is 128 opaque bytes. CUDA's driver encodes them for a GPU, and this for the emulator.
///
/// For boxes of 64 rows by 32 columns from a 300 by 136 matrix of f16, swizzled within 64 bytes:
///
///   encodeTensorMap({.type = 6, .rank = 2, .address = matrix, .sizes = {136, 300},
///                    .strides = {272}, .box = {32, 64}, .swizzle = 2});
namespace lanewise {

inline constexpr int kMostTensorDimensions = 5;

/// The arguments of `cuTensorMapEncodeTiled`, in its order, and with cuda.h's numbers for its
/// enumerations. Dimension 0 is the contiguous one. Entries past the rank are ignored.
struct TensorMapArguments {
  using PerDimension = std::array<uint64_t, kMostTensorDimensions>;

  uint64_t type = 0;
  uint64_t rank = 0;
  DeviceAddress address = 0;
  PerDimension sizes = {};                                       ///< In elements.
  std::array<uint64_t, kMostTensorDimensions - 1> strides = {};  ///< In bytes, from dimension 1 on.
  PerDimension box = {};                                         ///< In elements.
  PerDimension steps = {1, 1, 1, 1, 1};  ///< A copy takes every so-manieth element of its box.
  uint64_t interleave = 0;
  uint64_t swizzle = 0;  ///< 0 for none, then within 32, 64 or 128 bytes.
  uint64_t l2Promotion = 0;
  uint64_t fill = 0;  ///< What a load gives outside the tensor: 0 for zeros, 1 for NaNs.

  /// The name of its elements' type in PTX, such as "bf16". The type must be valid.
  [[nodiscard]] std::string_view typeName() const;
  [[nodiscard]] int elementBytes() const;
  /// 16 if it is not swizzled.
  [[nodiscard]] uint64_t swizzleBytes() const { return uint64_t{16} << swizzle; }
};

/// The emulator's own encoding. The address comes first, so that whoever places the tensor can fill
/// it in as for any pointer.
struct TensorMap {
  DeviceAddress address;
  std::array<uint64_t, kMostTensorDimensions - 1> strides;
  std::array<uint64_t, kMostTensorDimensions> sizes;
  std::array<uint16_t, kMostTensorDimensions> box, steps;
  uint16_t lastDimension, type, interleave, swizzle, fill;
  std::array<uint8_t, 18> unused;
};
static_assert(sizeof(TensorMap) == 128);

/// Refuses what cuda.h says that the driver refuses, and the types and swizzles of later GPUs.
Result<TensorMap> encodeTensorMap(const TensorMapArguments& arguments);

/// Holds it to the same limits, since a kernel may have written its fields.
Result<TensorMapArguments> decodeTensorMap(const TensorMap& map);

}  // namespace lanewise

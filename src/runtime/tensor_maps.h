#pragma once

#include "bundle/binding.h"
#include "runtime/device.h"

namespace lanewise {

/// A tensor map for one launch, as the arguments of `cuTensorMapEncodeTiled`, with cuda.h's numbers
/// for its enumerations. Entries past the rank are not set.
struct TensorMapRequest {
  int type;
  uint32_t rank;
  DeviceAddress address;
  std::array<uint64_t, kMaxTensorMapRank> sizes, strides;
  std::array<uint32_t, kMaxTensorMapRank> box;
  int swizzle;
};

/// `address` is that of the map's buffer.
Result<TensorMapRequest> requestFor(const TensorMapSpec& map, DeviceAddress address, Sizes sizes);

/// A kernel on a device that may have tensor maps. Each device encodes them in its own way.
class MappingKernel : public DeviceKernel {
 public:
  /// The kernel takes the `words`, and then the maps by value. So they are a part of the launch,
  /// which a graph records, and nothing is allocated, uploaded or waited for.
  virtual Status launchWithMaps(const LaunchGeometry& geometry, std::span<const uint64_t> words,
                                std::span<const TensorMapRequest> maps, Stream stream) = 0;
};

/// Launches any kernel, with or without maps.
Status launchKernel(DeviceKernel& kernel, const LaunchGeometry& geometry,
                    std::span<const uint64_t> words, std::span<const TensorMapRequest> maps,
                    Stream stream);

}  // namespace lanewise

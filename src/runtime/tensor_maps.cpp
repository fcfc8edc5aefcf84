#include "runtime/tensor_maps.h"

#include "runtime/driver_api.h"
#include "support/arithmetic.h"

namespace lanewise {

Result<TensorMapRequest> requestFor(const TensorMapSpec& map, DeviceAddress address, Sizes sizes) {
  constexpr int64_t kUnswizzledRow = 16;
  TensorMapRequest request{
      .type = map.elementBytes == 1 ? driver::kCudaMapOfBytes : driver::kCudaMapOfHalfWords,
      .rank = static_cast<uint32_t>(map.sizes.size()),
      .address = address,
      .swizzle = log2Of(int64_t{map.box[0]} * map.elementBytes / kUnswizzledRow)};
  std::ranges::copy(map.box, request.box.begin());
  for (const auto& [from, to] :
       {std::pair(&map.sizes, &request.sizes), {&map.strides, &request.strides}}) {
    for (size_t i = 0; i < from->size(); ++i) {
      const int64_t value = (*from)[i].evaluate(sizes).value_or(0);
      if (value <= 0) return badInput("these sizes leave a tensor map empty, or overflow it");
      (*to)[i] = value;
    }
  }
  return request;
}

Status launchKernel(DeviceKernel& kernel, const LaunchGeometry& geometry,
                    std::span<const uint64_t> words, std::span<const TensorMapRequest> maps,
                    Stream stream) {
  if (maps.empty()) return kernel.launch(geometry, std::as_bytes(words), stream);
  auto* mapping = dynamic_cast<MappingKernel*>(&kernel);
  if (mapping == nullptr) return badInput("this device has no tensor maps");
  return mapping->launchWithMaps(geometry, words, maps, stream);
}

}  // namespace lanewise

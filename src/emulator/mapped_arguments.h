#pragma once

#include <vector>

#include "runtime/tensor_maps.h"

// A bundle's tensor maps in the emulator's own encoding, laid out as its kernels take them.
namespace lanewise {

/// The words, zeros up to a multiple of 64 bytes, and then the maps.
Result<std::vector<uint64_t>> argumentsWithMaps(std::span<const uint64_t> words,
                                                std::span<const TensorMapRequest> maps);

/// The same bundle for these sizes alone, with each map spelled out as a pointer and 15 scalars.
/// That suits a caller that places the buffers itself, as a profile does.
Result<Bundle> withMapsAsArguments(Bundle bundle, Sizes sizes);

}  // namespace lanewise

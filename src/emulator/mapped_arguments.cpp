#include "emulator/mapped_arguments.h"

#include <algorithm>
#include <bit>

#include "emulator/tensor_map.h"
#include "support/arithmetic.h"

namespace lanewise {
namespace {

constexpr int64_t kWordsPerAlignment = 64 / sizeof(uint64_t);
using MapWords = std::array<uint64_t, sizeof(TensorMap) / sizeof(uint64_t)>;

Result<MapWords> wordsOf(const TensorMapRequest& request) {
  TensorMapArguments arguments{.type = static_cast<uint64_t>(request.type),
                               .rank = request.rank,
                               .address = request.address,
                               .swizzle = static_cast<uint64_t>(request.swizzle)};
  std::copy_n(request.sizes.begin(), request.rank, arguments.sizes.begin());
  std::copy_n(request.strides.begin(), request.rank - 1, arguments.strides.begin());
  std::copy_n(request.box.begin(), request.rank, arguments.box.begin());
  return std::bit_cast<MapWords>(LW_TRY(encodeTensorMap(arguments)));
}

Status spellOut(Launch& launch, Sizes sizes) {
  if (launch.tensorMaps.empty() || !LW_TRY(gridOf(launch, sizes))) return {};
  std::vector<KernelArgument>& arguments = launch.arguments;
  arguments.resize(roundUp(std::ssize(arguments), kWordsPerAlignment));
  for (const TensorMapSpec& map : std::exchange(launch.tensorMaps, {})) {
    const MapWords words = LW_TRY(wordsOf(LW_TRY(requestFor(map, 0, sizes))));
    arguments.push_back({arguments[map.argument].kind, arguments[map.argument].index});
    for (const uint64_t word : std::span(words).subspan(1))
      arguments.push_back(KernelArgument::scalar(static_cast<int64_t>(word)));
  }
  return {};
}

}  // namespace

Result<std::vector<uint64_t>> argumentsWithMaps(std::span<const uint64_t> words,
                                                std::span<const TensorMapRequest> maps) {
  std::vector<uint64_t> all(words.begin(), words.end());
  all.resize(roundUp(std::ssize(all), kWordsPerAlignment));
  for (const TensorMapRequest& map : maps) {
    const MapWords encoded = LW_TRY(wordsOf(map));
    all.insert(all.end(), encoded.begin(), encoded.end());
  }
  return all;
}

Result<Bundle> withMapsAsArguments(Bundle bundle, Sizes sizes) {
  LW_TRY(checkSizes(bundle, sizes));
  Variant& variant = bundle.variants[LW_TRY(selectVariant(bundle, sizes)) - bundle.variants.data()];
  for (Launch& launch : variant.launches) LW_TRY(spellOut(launch, sizes));
  return bundle;
}

}  // namespace lanewise

#include "emulator/tensor_map.h"

#include <algorithm>

namespace lanewise {
namespace {

struct ElementKind {
  std::string_view name;
  int bytes;
};

/// In the order of `CUtensorMapDataType`.
constexpr auto kElements = std::to_array<ElementKind>({{"u8", 1},
                                                       {"u16", 2},
                                                       {"u32", 4},
                                                       {"s32", 4},
                                                       {"u64", 8},
                                                       {"s64", 8},
                                                       {"f16", 2},
                                                       {"f32", 4},
                                                       {"f64", 8},
                                                       {"bf16", 2},
                                                       {"f32.ftz", 4},
                                                       {"tf32", 4},
                                                       {"tf32.ftz", 4}});
constexpr uint64_t kFirstFloat = 6;
constexpr uint64_t kInterleaveOf32Bytes = 2;

Status checkRange(std::string_view what, uint64_t value, uint64_t least, uint64_t most) {
  if (value >= least && value <= most) return {};
  return badInput("a tensor map's {} must be from {} to {}, not {}", what, least, most, value);
}

Status checkMultiple(std::string_view what, uint64_t bytes, uint64_t unit) {
  if (bytes % unit == 0) return {};
  return badInput("a tensor map's {} must be a multiple of {} bytes, but is {} past one", what,
                  unit, bytes % unit);
}

Status check(const TensorMapArguments& map) {
  LW_TRY(checkRange("type", map.type, 0, kElements.size() - 1));
  LW_TRY(checkRange("interleave", map.interleave, 0, kInterleaveOf32Bytes));
  LW_TRY(checkRange("rank", map.rank, map.interleave == 0 ? 1 : 3, kMostTensorDimensions));
  const bool isWide = map.interleave == kInterleaveOf32Bytes;
  LW_TRY(checkRange("swizzle", map.swizzle, isWide ? 1 : 0, isWide ? 1 : 3));
  LW_TRY(checkRange("L2 promotion", map.l2Promotion, 0, 3));
  LW_TRY(checkRange("fill", map.fill, 0, 1));
  if (map.fill != 0 && map.type < kFirstFloat) {
    return badInput("a tensor map of {} cannot fill with NaNs", map.typeName());
  }
  const uint64_t alignment = isWide ? 32 : 16;
  LW_TRY(checkMultiple("address", map.address, alignment));
  for (size_t i = 0; i < map.rank; ++i) {
    LW_TRY(checkRange("sizes", map.sizes[i], 1, uint64_t{1} << 32));
    LW_TRY(checkRange("box sides", map.box[i], 1, 256));
    LW_TRY(checkRange("steps", map.steps[i], 1, 8));
    if (i == 0) continue;
    LW_TRY(checkRange("strides", map.strides[i - 1], 0, (uint64_t{1} << 40) - 1));
    LW_TRY(checkMultiple("stride", map.strides[i - 1], alignment));
  }
  if (map.interleave != 0) return {};
  const uint64_t rowBytes = map.box[0] * map.elementBytes();
  if (map.swizzle != 0 && rowBytes > map.swizzleBytes()) {
    return badInput("a tensor map's box has rows of {} bytes, but its swizzle spans only {}",
                    rowBytes, map.swizzleBytes());
  }
  return checkMultiple("box row", rowBytes, 16);
}

}  // namespace

std::string_view TensorMapArguments::typeName() const { return kElements[type].name; }

int TensorMapArguments::elementBytes() const { return kElements[type].bytes; }

Result<TensorMap> encodeTensorMap(const TensorMapArguments& arguments) {
  LW_TRY(check(arguments));
  TensorMap map = {.address = arguments.address};
  std::copy_n(arguments.strides.begin(), arguments.rank - 1, map.strides.begin());
  std::copy_n(arguments.sizes.begin(), arguments.rank, map.sizes.begin());
  std::copy_n(arguments.box.begin(), arguments.rank, map.box.begin());
  std::copy_n(arguments.steps.begin(), arguments.rank, map.steps.begin());
  map.lastDimension = arguments.rank - 1;
  map.type = arguments.type;
  map.interleave = arguments.interleave;
  map.swizzle = arguments.swizzle;
  map.fill = arguments.fill;
  return map;
}

Result<TensorMapArguments> decodeTensorMap(const TensorMap& map) {
  TensorMapArguments arguments{.type = map.type,
                               .rank = map.lastDimension + 1U,
                               .address = map.address,
                               .sizes = map.sizes,
                               .strides = map.strides,
                               .interleave = map.interleave,
                               .swizzle = map.swizzle,
                               .fill = map.fill};
  std::ranges::copy(map.box, arguments.box.begin());
  std::ranges::copy(map.steps, arguments.steps.begin());
  LW_TRY(check(arguments));
  return arguments;
}

}  // namespace lanewise

#include "support/element_type.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "support/spelling.h"

namespace lanewise {
namespace {

using enum ElementType;

constexpr std::array<ElementInfo, 15> kTypes = {{
    {.type = I1, .name = "i1", .bits = 8, .largest = 1},
    {.type = I8, .name = "i8", .bits = 8, .largest = 127},
    {.type = U8, .name = "ui8", .bits = 8, .largest = 255},
    {.type = I16, .name = "i16", .bits = 16, .largest = 32767},
    {.type = I32, .name = "i32", .bits = 32, .largest = 2147483647},
    {.type = I64, .name = "i64", .bits = 64, .largest = 0x1p63},
    {F8E4M3FN, "f8E4M3FN", 8, 4, 3, 7, 448, false},
    {F8E5M2, "f8E5M2", 8, 5, 2, 15, 57344, true},
    {F8E4M3FNUZ, "f8E4M3FNUZ", 8, 4, 3, 8, 240, false},
    {F8E5M2FNUZ, "f8E5M2FNUZ", 8, 5, 2, 16, 57344, false},
    {F16, "f16", 16, 5, 10, 15, 65504, true},
    {BF16, "bf16", 16, 8, 7, 127, 0x1.FEp127, true},
    {F32, "f32", 32, 8, 23, 127, std::numeric_limits<float>::max(), true},
    {F64, "f64", 64, 11, 52, 1023, std::numeric_limits<double>::max(), true},
    {F8E8M0FNU, "f8E8M0FNU", 8, 8, 0, 127, 0x1p127, false},
}};

constexpr std::array<ElementInfo, 2> kNibbleTypes = {{
    {.type = U4, .name = "ui4", .bits = 4, .largest = 15},
    {E2M1, "fp4", 4, 2, 1, 1, 6, false},
}};

/// What NumPy, PyTorch, PTX and papers call the types, folded. A word that means different types to
/// different people is left out: "float" is f32 in C and f64 in NumPy, and "e4m3" is FN on some
/// chips and FNUZ on others.
constexpr auto kOtherNames =
    std::to_array<std::pair<ElementType, std::array<std::string_view, 3>>>({
        {I1, {"bool"}},
        {I8, {"int8", "s8"}},
        {U8, {"uint8", "u8"}},
        {I16, {"int16", "s16"}},
        {I32, {"int32", "s32"}},
        {I64, {"int64", "s64"}},
        {F8E4M3FN, {"float8e4m3fn", "fp8e4m3fn", "e4m3fn"}},
        {F8E5M2, {"float8e5m2", "fp8e5m2", "e5m2"}},
        {F8E4M3FNUZ, {"float8e4m3fnuz", "fp8e4m3fnuz", "e4m3fnuz"}},
        {F8E5M2FNUZ, {"float8e5m2fnuz", "fp8e5m2fnuz", "e5m2fnuz"}},
        {F16, {"float16", "fp16", "half"}},
        {BF16, {"bfloat16"}},
        {F32, {"float32", "fp32", "single"}},
        {F64, {"float64", "fp64", "double"}},
        {F8E8M0FNU, {"float8e8m0fnu", "e8m0fnu", "e8m0"}},
    });

/// "torch.float16" is "float16".
std::string_view withoutLibrary(std::string_view name) {
  for (const std::string_view library : {"torch.", "numpy.", "np.", "jnp.", "ml_dtypes."}) {
    if (name.starts_with(library)) return name.substr(library.size());
  }
  return name;
}

}  // namespace

std::span<const ElementInfo> elementTypes() { return kTypes; }

const ElementInfo& infoOf(ElementType type) {
  const auto number = static_cast<size_t>(type);
  return number < kTypes.size() ? kTypes[number] : kNibbleTypes[number - kTypes.size()];
}

Result<ElementType> parseElementType(std::string_view name) {
  std::vector<std::string_view> names;
  for (const ElementInfo& info : kTypes) {
    if (info.name == name) return info.type;
    names.push_back(info.name);
  }
  const std::string word = folded(withoutLibrary(name));
  if (const auto index = findWord(word, names)) return kTypes[*index].type;
  for (const auto& [type, others] : kOtherNames) {
    if (!word.empty() && std::ranges::count(others, word) > 0) return type;
  }
  return badInput("unknown element type '{}'", name)
      .note("the types are {}", fmt::join(names, ", "));
}

bool holdsExactly(ElementType wide, ElementType narrow) {
  if (wide == narrow) return true;
  if (isFloat(wide) != isFloat(narrow)) return false;
  const ElementInfo& to = infoOf(wide);
  const ElementInfo& from = infoOf(narrow);
  if (!isFloat(wide)) return to.bits > from.bits;
  const bool holdsSmallest =
      to.exponentBias + to.fractionBits >= from.exponentBias + from.fractionBits;
  return to.bits > from.bits && to.fractionBits >= from.fractionBits &&
         to.largest >= from.largest && holdsSmallest;
}

}  // namespace lanewise

#include "layout/tile_layout.h"

#include <algorithm>
#include <charconv>

#include "support/arithmetic.h"

namespace lanewise {

Result<TileLayout> TileLayout::parse(std::string_view text) {
  constexpr std::string_view kTimes = " x ";
  TileLayout layout;
  for (size_t at = 0; (at = text.rfind(kTimes)) != std::string_view::npos;) {
    const std::string_view factor = text.substr(at + kTimes.size());
    uint8_t count = 0;
    const std::string_view name(std::from_chars(factor.begin(), factor.end(), count).ptr,
                                factor.end());
    const auto* axis = std::ranges::find(kTileAxes, name, [](Axis axis) { return nameOf(axis); });
    if (axis == kTileAxes.end() || count % 2 == 0) {
      return badInput("expected an odd repeat such as '3m', not '{}'", factor);
    }
    layout.repeats[*axis] = count;
    text = text.substr(0, at);
  }
  layout.linear = LW_TRY(LinearLayout::parse(text));
  return layout;
}

PerAxis<int> TileLayout::elementAt(int reg) const {
  const int perRepeat = linear.size(Dim::Register);
  const Point inner = linear({Dim::Register, reg % perRepeat});
  PerAxis<int> element;
  int repeat = reg / perRepeat;
  for (const Axis axis : kTileAxes) {
    element[axis] = inner[axis];
    if (repeats[axis] > 1) element[axis] += repeat % repeats[axis] * linear.extent(dimOf(axis));
    repeat /= repeats[axis];
  }
  return element;
}

std::pair<int, Point> TileLayout::split(const PerAxis<int>& element) const {
  int repeat = 0;
  int stride = 1;
  Point inner;
  for (const Axis axis : kTileAxes) {
    const int size = linear.extent(dimOf(axis));
    inner ^= Point(dimOf(axis), element[axis] % size);
    repeat += element[axis] / size * stride;
    stride *= repeats[axis];
  }
  return {repeat, inner};
}

int TileLayout::registerOf(const PerAxis<int>& element) const {
  const auto [repeat, inner] = split(element);
  return repeat * linear.size(Dim::Register) + linear.image().solve(inner).value()[Dim::Register];
}

TileLayout TileLayout::part(Axis axis, int size) const {
  TileLayout part = *this;
  if (extent(axis) > size) part.repeats[axis] = 1;
  std::vector<Point>& registers = part.linear[Dim::Register];
  while (part.extent(axis) > std::max(size, 1)) {
    const int whole = part.extent(axis);
    const auto top = std::ranges::find(registers, Point(dimOf(axis), whole / 2));
    if (top == registers.end()) break;
    TileLayout half = part;
    half.linear[Dim::Register].erase(half.linear[Dim::Register].begin() +
                                     (top - registers.begin()));
    if (half.extent(axis) != whole / 2) break;
    registers.erase(top);
  }
  return part;
}

TileLayout TileLayout::reduced(Dim upTo) const {
  TileLayout result = *this;
  result.repeats.k = 1;
  std::erase_if(result.linear[Dim::Register], [](Point basis) { return basis[Dim::K] != 0; });
  int left = 0;
  for (const Dim in : {Dim::Lane, Dim::Wave}) {
    for (Point& basis : result.linear[in]) {
      if (basis[Dim::K] != 0) basis = in <= upTo ? Point() : bases::k(left++);
    }
  }
  return result;
}

void TileLayout::deal(Dim in, Axis axis, int64_t count) {
  const int first = log2Of(extent(axis));
  append(linear[in], bitRange(dimOf(axis), first, first + log2Of(powerOfTwoFactor(count))));
  repeats[axis] = static_cast<int>(oddPart(count));
}

std::string TileLayout::text() const {
  std::string text = linear.text();
  for (const Axis axis : kTileAxes) {
    if (repeats[axis] > 1) text += fmt::format(" x {}{}", repeats[axis], nameOf(axis));
  }
  return text;
}

}  // namespace lanewise

// The descriptor is that of the PTX manual's "Matrix Descriptor Format".
#include "target/warpgroup.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace lanewise {
namespace {

/// A swizzle moves groups of 16 bytes, and repeats after 8 lines.
constexpr int kGroupBytes = 16, kPatternLines = 8, kLongestLine = 128;

PerAxis<int> along(Axis axis, int coordinate) {
  PerAxis<int> element;
  element[axis] = coordinate;
  return element;
}

/// In bytes, from one line's length along the inner axis to the next. 0 if there is no next.
int lineLengthStride(const SwizzledTile& tile) {
  const int length = tile.lineBytes / tile.elementBytes;
  return tile.storage.extent(tile.inner) > length ? tile.bytesTo(along(tile.inner, length)) : 0;
}

/// Whether the strides of the descriptor lead from row `first` to the `count` that follow.
bool reaches(const SwizzledTile& tile, int first, int count) {
  const Axis rows = tile.inner == Axis::K ? tile.outer : tile.inner;
  const int start = tile.bytesTo(along(rows, first));
  for (int row = 0; row < count; row += kPatternLines) {
    const int byte = start % tile.lineBytes + row * tile.elementBytes;
    const int reached = tile.inner == Axis::K
                            ? start + row * tile.lineBytes
                            : start - start % tile.lineBytes + byte % tile.lineBytes +
                                  byte / tile.lineBytes * lineLengthStride(tile);
    const bool wrapsFromWithin = byte >= tile.lineBytes && start % tile.lineBytes != 0;
    if (reached != tile.bytesTo(along(rows, first + row)) || wrapsFromWithin) return false;
  }
  return true;
}

}  // namespace

bool hasWarpgroups(const Architecture& architecture) {
  return std::ranges::any_of(instructionsOf(architecture), &Instruction::readsLds);
}

LoaderShare loaderBeside(int waves) {
  // Three warpgroups start with 168 registers each, and 40 + 232 + 232 is as many.
  return waves > kWarpgroupWaves ? LoaderShare{kWarpgroupWaves, 40, 232} : LoaderShare();
}

SwizzledTile SwizzledTile::of(const TileLayout& like, Axis inner, Axis outer, int elementBytes) {
  const Dim line = dimOf(inner), across = dimOf(outer);
  const int length = like.linear.extent(line);
  SwizzledTile tile{{{}, like.repeats},
                    inner,
                    outer,
                    elementBytes,
                    std::min(length * elementBytes, kLongestLine)};
  const int lineBits = log2Of(tile.lineBytes / elementBytes);
  std::vector<Point>& offsets = tile.storage.linear[Dim::Offset];
  offsets = bitRange(line, 0, lineBits);
  append(offsets, bitRange(across, 0, log2Of(like.linear.extent(across))));
  append(offsets, bitRange(line, lineBits, log2Of(length)));
  // Bits 7 and up of the address are XORed into bits 4 and up, as far as a line reaches.
  const size_t group = log2Of(kGroupBytes / elementBytes), shift = log2Of(kPatternLines);
  for (size_t bit = group; std::cmp_less(bit, lineBits) && bit + shift < offsets.size(); ++bit)
    offsets[bit + shift] ^= offsets[bit];
  return tile;
}

std::optional<SwizzledTile> SwizzledTile::recognise(const TileLayout& storage, Axis rows,
                                                    int elementBytes) {
  const std::vector<Point>& offsets = storage.linear[Dim::Offset];
  if (elementBytes < 1 || elementBytes > 2 || storage.linear.extent(dimOf(rows)) < kPatternLines ||
      storage.linear.extent(Dim::K) * elementBytes < 2 * kGroupBytes)
    return std::nullopt;
  const bool isTurned = elementBytes == 2 && offsets[0] != bases::k(0);
  const SwizzledTile tile =
      of(storage, isTurned ? rows : Axis::K, isTurned ? Axis::K : rows, elementBytes);
  return tile.storage == storage ? std::optional(tile) : std::nullopt;
}

int SwizzledTile::bytesTo(const PerAxis<int>& element) const {
  const auto [repeat, within] = storage.split(element);
  const int offset = storage.linear.image().solve(within).value()[Dim::Offset];
  return (repeat * storage.linear.size(Dim::Offset) + offset) * elementBytes;
}

int SwizzledTile::contiguousLines(int limit) const {
  const int all = storage.extent(outer), linear = storage.linear.extent(dimOf(outer));
  const bool isWhole = all == linear || bytesTo(along(outer, linear)) == linear * lineBytes;
  int lines = isWhole ? all : linear;
  while (lines > limit) lines = lines % (2 * kPatternLines) == 0 ? lines / 2 : linear;
  return lines;
}

uint64_t SwizzledTile::descriptor() const {
  uint64_t leading = inner == Axis::K ? kGroupBytes : lineLengthStride(*this);
  uint64_t stride = uint64_t{kPatternLines} * lineBytes;
  if (lineBytes == kGroupBytes) std::swap(leading, stride);
  // 1 for lines of 128 bytes, 2 for 64 and 3 for 32. Those of 16 are not swizzled.
  const uint64_t swizzle = (log2Of(kLongestLine / lineBytes) + 1) % 4;
  return leading / kGroupBytes << 16 | stride / kGroupBytes << 32 | swizzle << 62;
}

int SwizzledTile::widestFor(const Instruction& instruction, int limit) const {
  const int all = storage.extent(inner == Axis::K ? outer : inner), unit = instruction.n();
  for (int width = std::min(all, limit); width > unit; width -= unit) {
    // Past 24, the integer forms come only in steps of 16.
    bool fits =
        all % width == 0 && (isFloat(instruction.result().type) || width <= 24 || width % 16 == 0);
    for (int first = 0; fits && first < all; first += width) fits = reaches(*this, first, width);
    if (fits) return width;
  }
  return unit;
}

Staging stagingInPlace(const TileLayout& loaded, int elementBits,
                       const Architecture& architecture) {
  const Axis rows = loaded.extent(Axis::M) > 1 ? Axis::M : Axis::N;
  const Point nextRow(dimOf(rows), 1);
  // Lines run the way that a lane's vector does, or else the way that the lanes do.
  const std::vector<Point>& held = loaded.linear[Dim::Register];
  const bool hasVector = !held.empty() && (held[0] == nextRow || held[0] == bases::k(0));
  const bool isTurned =
      elementBits == 16 && (hasVector ? held : loaded.linear[Dim::Lane])[0] == nextRow;
  const SwizzledTile tile = SwizzledTile::of(loaded, isTurned ? rows : Axis::K,
                                             isTurned ? Axis::K : rows, elementBits / 8);
  return {tile.storage, loaded,
          planAccess({loaded.linear, architecture.ldsWrites}, tile.storage.linear, elementBits)};
}

}  // namespace lanewise

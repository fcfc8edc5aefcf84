#pragma once

#include "target/instruction.h"
#include "target/staging.h"

// Hopper's `wgmma` reads its operands from LDS itself, and tensor copies write them there. Both
// know only a few layouts: lines of 16 to 128 bytes, one after another, in which each group of 16
// bytes is moved by its line's number. For f16 rows with 64 of k in a line, that is
//
//   offset = [k0, k1, k2, k3, k4, k5, m0^k3, m1^k4, m2^k5, m3, m4, ...]
//
// Where a tile is longer than a line, all the lines of its first 128 bytes come first.
namespace lanewise {

/// Every such tile starts at a multiple of this, as the swizzle is a function of the address.
constexpr int kSwizzleAlignment = 1024;
/// The most rows that one `wgmma` takes of its rhs, and the most lines that one tensor copy moves.
constexpr int kWidestWarpgroupProduct = 256, kMostLinesPerCopy = 256;
/// The most points along k whose fp8 products the instruction adds up itself. It keeps only about
/// 14 bits, so each such sum is added to the f32 ones apart. Its rhs then has so many rows at most.
constexpr int kDeepestShortSum = 128, kWidestShortSum = 128;

/// Whether it has `wgmma`, tensor copies and mbarriers.
bool hasWarpgroups(const Architecture& architecture);

/// The waves that a loader adds to a workgroup, and the registers per lane that the others then
/// have. Beside two warpgroups it is a whole one, since only that can give its registers away.
struct LoaderShare {
  int waves = 1;
  int ownRegisters = 0;  ///< 0 if no registers change hands.
  int otherRegisters = 255;
};
LoaderShare loaderBeside(int waves);

/// A tile in LDS, in one of those layouts.
struct SwizzledTile {
  TileLayout storage;
  Axis inner = Axis::K, outer = Axis::M;  ///< Along its lines, and from line to line.
  int elementBytes = 2;
  int lineBytes = 128;

  /// For a tile with the shape of `like`.
  static SwizzledTile of(const TileLayout& like, Axis inner, Axis outer, int elementBytes);
  /// Nothing if `storage`, whose axes are `rows` and k, is not such a layout.
  static std::optional<SwizzledTile> recognise(const TileLayout& storage, Axis rows,
                                               int elementBytes);

  /// From the tile's start to an element.
  [[nodiscard]] int bytesTo(const PerAxis<int>& element) const;
  /// The most lines, `limit` at most, into which the tile divides so that each part is contiguous.
  [[nodiscard]] int contiguousLines(int limit) const;
  /// What a `wgmma` is told of its operand, but for the address: the swizzle, and two strides.
  [[nodiscard]] uint64_t descriptor() const;
  /// The most rows, `limit` at most, into which the tile divides so that a descriptor reaches each
  /// part. `instruction` must have a form of that width.
  [[nodiscard]] int widestFor(const Instruction& instruction, int limit) const;
};

/// How a tile that lanes have `loaded` goes to where a `wgmma` reads it. It has no `read`.
Staging stagingInPlace(const TileLayout& loaded, int elementBits, const Architecture& architecture);

}  // namespace lanewise

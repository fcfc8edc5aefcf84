#pragma once

#include "layout/swizzle.h"
#include "layout/tile_layout.h"
#include "target/lds_instructions.h"

// How a tile gets from the layout in which it is loaded to the one in which it is used.
namespace lanewise {

enum class Path {
  Lds,        ///< Through registers, where any prologue runs, and then LDS.
  Async,      ///< Copied straight into LDS.
  Registers,  ///< Each wave loads what it needs itself, so there is nothing to move.
  Tensor,     ///< Copied into LDS by the chip's copy unit, at the request of a wave of its own.
};
constexpr std::array<std::string_view, 4> kPathNames = {"lds", "async", "registers", "tensor"};

struct OperandLayouts {
  TileLayout loaded;     ///< The tile as it comes from global memory.
  TileLayout fragments;  ///< The same tile, as the instructions take it.
  /// The part of that which is read at once. Its lowest register bits are those of one instruction.
  TileLayout slice;
};

/// How a tile passes through LDS.
struct Staging {
  TileLayout storage;
  TileLayout written;  ///< Which lane brings which element: as loaded, unless a copy dictates it.
  LdsAccess write;
  LdsAccess read;  ///< Of one slice.
  const MatrixRead* matrixRead = nullptr;
};
/// `copied` is for the async path.
Staging stagingOf(const OperandLayouts& layouts, int elementBits, const Architecture& architecture,
                  bool copied = false);

/// How to read `slice` from `storage`, with a matrix read where one applies.
std::pair<LdsAccess, const MatrixRead*> planRead(const LinearLayout& slice,
                                                 const LinearLayout& storage, int elementBits,
                                                 const Architecture& architecture);

}  // namespace lanewise

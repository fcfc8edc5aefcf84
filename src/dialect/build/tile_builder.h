#pragma once

#include "dialect/build/index.h"
#include "target/instruction.h"

namespace lanewise {

/// The point (b, m, n, k) of a tile's first element.
using Origin = PerAxis<Index>;
using Tiles = llvm::SmallVector<mlir::Value>;

/// Where a tile lies in global memory.
struct BufferTile {
  mlir::Value buffer;
  lw::AccessAttr access;
  Origin origin;
  /// Where one is not 0, the tile may hang over it, and nothing past it is touched.
  PerAxis<Polynomial> limits;
};

/// Makes tile ops, so that a family's builder reads as its algorithm:
///
///   auto loop = tiles.loop(0, steps, 1, {tiles.zeros(f32, layout)}, [&](Index step, auto sums) {
///     const Value part = tiles.load({input, access, {.k = step * 64}}, layout);
///     return Tiles{tiles.add({sums[0], part})};
///   });
///   tiles.store(loop.getResult(0), {output, access});
class TileBuilder : public mlir::ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using ScalarBody = llvm::function_ref<Tiles(mlir::ImplicitLocOpBuilder&, mlir::ValueRange)>;
  using LoopBody = llvm::function_ref<Tiles(const Index& step, mlir::ValueRange carried)>;

  Index size(const Polynomial& value) { return {*this, value}; }
  Index workgroupId();

  mlir::Value zeros(mlir::Type element, const TileLayout& layout);
  mlir::Value splat(mlir::TypedAttr element, const TileLayout& layout);
  mlir::Value iota(lw::IndexAttr form, const Origin& origin, mlir::Type element,
                   const TileLayout& layout);
  lw::LoadOp load(const BufferTile& from, const TileLayout& layout);
  void store(mlir::Value tile, const BufferTile& to);

  /// Runs the scalar program that `body` builds on each element of `inputs`.
  Tiles map(mlir::ValueRange inputs, const TileLayout& layout, ScalarBody body);
  /// The elementwise sum, from left to right.
  mlir::Value add(mlir::ValueRange tiles);

  /// The part of a tile that starts at `start` along `axis`.
  lw::SliceOp slice(mlir::Value tile, const TileLayout& layout, Axis axis, int start);
  lw::ConvertLayoutOp convert(mlir::Value tile, const TileLayout& layout);
  /// Each gives the tile itself if it has that layout already.
  mlir::Value expand(mlir::Value sums, const TileLayout& layout);
  mlir::Value collapse(mlir::Value partialSums, const TileLayout& layout);

  /// Combines along k what a lane, a wave or the workgroup holds, as `upTo` is Register, Lane or
  /// Wave. Waves meet in LDS.
  mlir::Value reduce(Combiner combiner, mlir::Value tile, Dim upTo);
  /// Gives a tile's registers the coordinates of `layout`.
  mlir::Value relabel(mlir::Value tile, const TileLayout& layout);
  /// The element of a tile of one i32.
  Index uniform(mlir::Value tile);
  /// Whether any of a wave's conditions holds.
  mlir::Value any(mlir::Value conditions);
  /// Repeats a tile along whichever of n and k it lacks.
  mlir::Value broadcast(mlir::Value tile, const TileLayout& layout);
  /// Gives `fill` to the elements whose k in the tile is `depth` or more.
  mlir::Value mask(mlir::Value tile, const Index& depth, mlir::TypedAttr fill);

  /// `instruction` must be a row of the architecture's table. Either of `scales` may be null.
  mlir::Value multiply(const Architecture& architecture, const Instruction& instruction,
                       bool swapped, mlir::Value lhs, mlir::Value rhs, mlir::Value sums,
                       const PerAxis<mlir::Value>& scales = {});

  /// `body` gives the tiles to carry into the next step.
  mlir::scf::ForOp loop(const Index& begin, const Index& end, int stride, mlir::ValueRange carried,
                        LoopBody body);
  /// The tiles that `body` gives where `condition` holds, and else `otherwise`.
  Tiles when(mlir::Value condition, llvm::function_ref<Tiles()> body,
             mlir::ValueRange otherwise = {});
  /// Only the workgroups for which `condition` holds go on.
  void continueIf(mlir::Value condition);
  /// Only the last of `count` workgroups to get here goes on, and sees what the others stored.
  /// With `only`, just that many of them come.
  void continueIfLast(mlir::Value counters, const Index& counter, int count,
                      const std::optional<Index>& only = {});

 private:
  Tiles valuesOf(const Origin& origin);
  lw::ExtentsAttr limitsOf(const BufferTile& tile);
};

}  // namespace lanewise

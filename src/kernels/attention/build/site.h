#pragma once

#include "dialect/attention.h"
#include "dialect/build/number.h"
#include "dialect/build/tile_builder.h"
#include "hardware/chip.h"
#include "kernels/attention/layouts.h"

namespace lanewise::attention {

/// The bf16 that is the upper half of an f32's bits.
inline Number upperHalf(const Number& bits) {
  const Number half = (bits >> 16).cast<mlir::arith::TruncIOp>(bits.builder().getI16Type());
  return half.cast<mlir::arith::BitcastOp>(bits.builder().getBF16Type());
}

/// What all parts of the builder share.
struct Site {
  lw::AttentionOp op;
  TileBuilder& tiles;
  const Problem& problem;
  const Schedule& schedule;
  const Target& target;
  Layouts layouts;
  /// The workgroups that share a query's keys. If they are balanced, those that are dealt out.
  Polynomial slices;
  /// The extents that a tile may hang over, and 0 for the others.
  PerAxis<Polynomial> limits;

  [[nodiscard]] mlir::Type operandType() const {
    return mlirTypeOf(schedule.instruction->lhs().type, op->getContext());
  }

  /// Applies `formula`, which takes a `Number` for each input, to the elements of some tiles.
  template <class Formula, class... Inputs>
  mlir::Value each(Formula formula, mlir::Value first, Inputs... others) const {
    return tiles.map({first, others...}, lw::layoutOf(first),
                     [&](mlir::ImplicitLocOpBuilder& inner, mlir::ValueRange elements) {
                       return [&]<size_t... I>(std::index_sequence<I...>) {
                         return Tiles{formula(Number(inner, elements[I])...).value()};
                       }(std::make_index_sequence<1 + sizeof...(Inputs)>());
                     })[0];
  }

  /// `tile`, repeated to lie as `like` does.
  [[nodiscard]] mlir::Value spread(mlir::Value tile, mlir::Value like) const {
    return tiles.broadcast(tile, lw::layoutOf(like));
  }
};

}  // namespace lanewise::attention

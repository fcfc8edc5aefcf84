#pragma once

#include "backend/emit/emitter.h"

namespace lanewise {

/// Works out indices at the points of one tile, for one lane.
class TilePoints {
 public:
  TilePoints(Emitter& emitter, const TileLayout& layout, mlir::ValueRange origin);

  /// An index in three parts, which add up to it.
  struct Parts {
    llvm::Value* base;  ///< From the origin's b, m and n. Always 64 bits.
    llvm::Value* step;  ///< From its k.
    llvm::Value* lane;
  };

  /// From now on, a point past `last` along `axis` stands for `last`.
  void clamp(Axis axis, llvm::Value* last);
  void moveOrigin(Axis axis, llvm::Value* origin) { origin_[axis] = origin; }

  /// `element` is what lane 0 holds in the register in question.
  Parts evaluate(const IndexForm& form, const PerAxis<int>& element, llvm::Type* type);
  llvm::Value* sum(const Parts& parts);
  /// Not clamped.
  llvm::Value* coordinate(Axis axis, const PerAxis<int>& element);
  [[nodiscard]] llvm::Value* origin(Axis axis) const { return origin_[axis]; }

 private:
  /// The place in the tile, as a value plus a constant.
  std::pair<llvm::Value*, int> local(Axis axis, int element);
  llvm::Value* termsAt(const IndexForm& form, Axis axis, llvm::Value* point, llvm::Type* type,
                       bool inTile);
  llvm::Value* termsAtOrigin(const IndexForm& form, Axis axis, llvm::Type* type);

  Emitter& emitter_;
  IrBuilder& builder_;
  const TileLayout& layout_;
  PerAxis<llvm::Value*> origin_, last_;
};

/// The accesses by which a lane reads or writes its part of a tile of a buffer.
class TileWindow {
 public:
  template <class Op>
  TileWindow(Emitter& emitter, Op op, lw::TileType type)
      : TileWindow(emitter, op.getBuffer(), op.getAccess().getValue(), op.getOrigin(),
                   op.getLimitsAttr(), type) {}

  /// The axis that accesses run along, and their elements.
  [[nodiscard]] Axis axis() const { return axis_; }
  [[nodiscard]] const Run& run() const { return runs_[axis_]; }
  [[nodiscard]] bool straddles() const { return run().straddles(limits_[axis_]); }
  [[nodiscard]] const Polynomial& limit(Axis axis) const { return limits_[axis]; }

  /// The first element of the access that covers a register, and the register's place in it.
  [[nodiscard]] std::pair<PerAxis<int>, int> accessFor(int reg) const;

  /// Keeps every access within `axis`'s limit, if it has one, by repeating the last that is.
  void clamp(Axis axis);
  /// An access of one 4-bit element takes its whole byte. `nibble` is then set to which half it is.
  GlobalAddress address(const PerAxis<int>& element, llvm::Value** nibble = nullptr);
  /// What one access moves.
  [[nodiscard]] int bytes() const { return std::max(run().length * elementBits_ / 8, 1); }
  /// Whether the `count` points from `element` on along `axis` are within its limit.
  llvm::Value* isWithin(Axis axis, const PerAxis<int>& element, int count = 1);
  /// Moves an access back so that it ends within the buffer, and returns by how many bytes.
  llvm::Value* pullBack(GlobalAddress& address);

  TilePoints points;

 private:
  TileWindow(Emitter& emitter, mlir::Value buffer, const Access& access, mlir::ValueRange origin,
             lw::ExtentsAttr limits, lw::TileType type);
  void addShift(const PerAxis<int>& element, GlobalAddress& address);
  TilePoints::Parts bytesTo(const PerAxis<int>& element, llvm::Value** nibble);

  Emitter& emitter_;
  IrBuilder& builder_;
  llvm::Value* buffer_;
  lw::ShiftOp shift_;  ///< Null unless the buffer comes from one.
  Access access_;
  std::optional<NibbleOrder> nibbleOrder_;  ///< If set, `access_` has them in order instead.
  const TileLayout& layout_;
  int elementBits_;
  llvm::Type* offsetType_;
  PerAxis<Polynomial> limits_;
  PerAxis<Run> runs_;
  Axis axis_ = Axis::K;
};

}  // namespace lanewise

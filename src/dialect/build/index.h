#pragma once

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include <optional>

#include "dialect/tiles.h"

namespace lanewise {

/// A 32-bit value that is the same in every lane, so that index arithmetic reads as arithmetic.
/// Ops go where the builder points at the time, and fold as they are made. Division is unsigned.
///
///   const Index row = id / columns * 128;  // An arith.divui and an arith.muli, or a constant.
class Index {
 public:
  Index() = default;
  /// A constant, which needs no builder until it meets a value.
  Index(int64_t constant) : constant_(constant) {}
  Index(mlir::ImplicitLocOpBuilder& builder, mlir::Value value);
  Index(mlir::ImplicitLocOpBuilder& builder, const Polynomial& size);

  [[nodiscard]] std::optional<int64_t> constant() const {
    return value_ ? std::nullopt : std::optional(constant_);
  }
  [[nodiscard]] mlir::Value value(mlir::ImplicitLocOpBuilder& builder) const;

  friend Index operator+(const Index& left, const Index& right);
  friend Index operator-(const Index& left, const Index& right);
  friend Index operator*(const Index& left, const Index& right);
  friend Index operator/(const Index& left, const Index& right);
  friend Index operator%(const Index& left, const Index& right);
  friend Index min(const Index& left, const Index& right);
  friend Index max(const Index& left, const Index& right);

 private:
  template <class Op, class Fold>
  static Index combine(const Index& left, const Index& right, Fold fold);

  mlir::ImplicitLocOpBuilder* builder_ = nullptr;
  mlir::Value value_;
  int64_t constant_ = 0;
};

inline Index ceilDiv(const Index& value, const Index& divisor) {
  return (value + (divisor - 1)) / divisor;
}

mlir::Value boolean(mlir::ImplicitLocOpBuilder& builder, bool value);
/// Signed.
mlir::Value isLess(mlir::ImplicitLocOpBuilder& builder, const Index& left, const Index& right);
Index choose(mlir::ImplicitLocOpBuilder& builder, mlir::Value condition, const Index& yes,
             const Index& no);

}  // namespace lanewise

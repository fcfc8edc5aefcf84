#pragma once

#include <mlir/IR/Value.h>

#include <cmath>

namespace lanewise {

/// Bounds of a whole number. Doubles cannot overflow, and are exact for any that is small.
struct WholeRange {
  double least, most;

  static WholeRange ofSigned(int bits) { return {-std::exp2(bits - 1), std::exp2(bits - 1) - 1}; }
  static WholeRange ofUnsigned(int bits) { return {0, std::exp2(bits) - 1}; }
  [[nodiscard]] bool within(const WholeRange& other) const {
    return least >= other.least && most <= other.most;
  }
};

/// Of a value in a scalar program.
/// An integer is taken as signed. A float has a range only if it is a whole number that every
/// 16-bit float holds.
WholeRange rangeOf(mlir::Value value);

}  // namespace lanewise

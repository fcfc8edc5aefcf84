#pragma once

#include "emulator/ptx/decoder.h"

/// What `mma.sync` and `wgmma` share. matrix_ops.cpp describes the fragments.
namespace lanewise::emulator::ptx {

inline constexpr int kColumns = 8;

/// A register's worth of elements.
inline Type packed(Type type) {
  type.elements = std::max(32 / type.bits, 1);
  type.bits = std::max(type.bits, 32);
  return type;
}

struct Mma {
  int m = 0, k = 0;
  Type a, b, c, d;  ///< Packed.
  bool saturates = false;

  [[nodiscard]] int aRegisters() const { return m * k / kWarpSize / a.elements; }
  [[nodiscard]] int bRegisters() const { return k * kColumns / kWarpSize / b.elements; }
  [[nodiscard]] int sums() const { return m * kColumns / kWarpSize; }
};

/// `values.in` has the registers of A, then those of B, then those of C.
LW_VECTORISED void multiply(const Mma& mma, const Values& values);

void takeWholeWarp(Decoder& d);

/// One register of a fragment, from an 8x8 matrix of 16-bit elements whose row r was loaded, as
/// four words, by lane `8 * matrix + r`.
Register fragmentOf(const Register* rows, int matrix, bool transposes);

}  // namespace lanewise::emulator::ptx

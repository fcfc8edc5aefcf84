#pragma once

#include "emulator/ptx/decoder.h"
#include "emulator/ptx/ops/reals.h"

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

/// Element 0 is in the lowest bits. Unlike `widen`, it takes integers too.
LW_VECTORISED Reals elementsOf(const Register& from, const Type& type, int element);
/// Rounds, wraps or saturates one element of D, keeping those below it.
LW_VECTORISED void putSums(Register& to, const Reals& sums, const Mma& mma, int element);

void takeWholeWarp(Decoder& d);

}  // namespace lanewise::emulator::ptx

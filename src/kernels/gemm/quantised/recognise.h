#pragma once

#include "kernels/gemm/quantised/bit_field.h"
#include "target/decoding.h"

namespace lanewise::gemm {

/// What an operand's scalar program is seen to compute, however it is spelt:
///
///     exact = the number that a code stands for - a whole zero point
///     operand = exact * factor / divisor ...
///
/// GPTQ has unsigned codes of four bits, a zero point and one factor. MXFP4 has E2M1 codes and a
/// factor that is a power of two. Q4_K goes on to subtract a float, and so `isOnlyScaled` is false.
struct QuantisedOperand {
  lw::ReadOp read;
  /// Nothing for an fp8 that is read as such.
  std::optional<BitField> field;
  Decoding decoding;

  /// The zero point is `constantZero`, plus or minus `zero` if there is one.
  int constantZero = 0;
  mlir::Value zero;
  bool subtractsZero = true;
  /// A float.
  mlir::Value exact;

  /// Whether nothing follows but `scalings`, and conversions among floats of 16 bits or more.
  bool isOnlyScaled = false;
  /// Each multiplies or divides the value, which is its first operand.
  llvm::SmallVector<mlir::Operation*> scalings;
  int roundings = 0;  ///< To 16 bits, on that way.
};

/// Nothing if the region's largest buffer holds no codes. It also erases the reports of bad indices
/// that no code can raise.
std::optional<QuantisedOperand> recognise(mlir::Region& region, Axis rows);

/// The byte that `factor` is the E8M0 of, or null. Of 255, it may make infinity in place of NaN.
mlir::Value exponentOf(mlir::Value factor);

/// The aligned points along k that share all that a value depends on, or 0 if all do.
int64_t groupOf(mlir::Value value);

}  // namespace lanewise::gemm

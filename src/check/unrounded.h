#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "check/check.h"

/// A launch may say that it has moved the roundings of a product's operands. If the source has
///
///     %w = truncf((%q - %zero) * %scale) : bf16
///     %y = matmul(%x, %w)
///
/// the kernel may add up %x * %q for each group, and apply %zero and %scale to that sum. It then
/// never rounds %w. The worst that so many roundings could be worth would hide a dropped step, so
/// the reference finds what they are worth: it computes %w again with none, and adds up both.
namespace lanewise::check {

/// Further values in the body of a sum, for a launch that has moved its operands' roundings.
struct UnroundedTerms {
  using Factors = llvm::SmallVector<mlir::Value, 2>;

  const MovedRoundings* licence = nullptr;
  /// A term's factors with the roundings of one of them left out, or of both.
  llvm::SmallVector<Factors> variants;
  /// How large the factors are before anything in them cancels: (|q| + |zero|) * |scale| above.
  /// Empty unless the licence has groups and something can cancel.
  Factors sizes;
};

/// Adds those values to each sum that a licence names, and gives them by the sum's result. The
/// function's own results stay as they were.
llvm::DenseMap<mlir::Value, UnroundedTerms> addUnroundedTerms(
    mlir::func::FuncOp function, std::span<const MovedRoundings> licences);

}  // namespace lanewise::check

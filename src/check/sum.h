#pragma once

#include <mlir/Dialect/Linalg/IR/Linalg.h>

#include "check/bounds.h"
#include "check/check.h"
#include "check/generic.h"
#include "check/host_calls.h"

namespace lanewise::check {

/// Builds, in the generic's body, the one or two factors of a term.
using BuildFactors = std::function<Result<llvm::SmallVector<Bounds>>(Generic&)>;

struct SumOptions {
  double flushBelow = 0;    ///< A product may count as zero if a factor is smaller.
  double productError = 0;  ///< Relative.
  /// Relative, of the running sum: the unit that the instruction truncates each product to. It is 0
  /// unless that is coarser than f32's own.
  double truncation = 0;
  int64_t treeWidth = 0;       ///< If it is added as trees: the terms that one takes.
  Sampler* sampler = nullptr;  ///< Null to compute every element.
  Tally* tally = nullptr;

  /// If the launch has moved the operands' roundings: how, and what `UnroundedTerms` describes.
  const MovedRoundings* moved = nullptr;
  std::vector<BuildFactors> unrounded;
  BuildFactors sizes;
};

/// One accumulator of a reduction, in the reference's own values.
struct Accumulator {
  llvm::SmallVector<mlir::utils::IteratorType> iterators;
  llvm::SmallVector<mlir::Value> extents;  ///< Of the loops.
  mlir::AffineMap map;                     ///< From the loops to its tensor.
  Bounds init;

  /// The number of terms, as an index.
  [[nodiscard]] mlir::Value count(Builder& b) const;
};

/// The bounds of its initial value plus its terms, added in any order in f32, f64 or integers, and
/// rounded once.
Result<Bounds> boundSum(Builder& b, const Accumulator& accumulator,
                        const BuildFactors& buildFactors, const SumOptions& options);

}  // namespace lanewise::check

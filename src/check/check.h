#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bundle/moved_roundings.h"
#include "runtime/host_run.h"
#include "runtime/tensor.h"
#include "support/error.h"

/// Judges a kernel's results by running its source on the CPU, through upstream MLIR alone.
///
/// A kernel may add in any order, so a float has no one right value. The reference gives each
/// element the range of values that a right kernel could produce. docs/checking.md has the rules.
namespace lanewise {

struct ReferenceOptions {
  std::string function;  ///< May be left out if the source has one public function.
  /// Whether the matrix instructions may take a denormal operand as zero.
  bool flushesDenormalOperands = false;
  /// Whether f32 operands may be cut to 10 fraction bits, as TF32 and XF32 instructions do.
  bool reducedPrecisionOperands = false;
  /// A final contraction with more multiply-adds is computed on about this many, and its edges.
  int64_t sampleAbove = int64_t{1} << 31;
  /// The fraction bits that sums of fp8 products keep, where that is fewer than f32's.
  std::optional<int> fp8SumBits;
  /// The sums, by name, that are added as trees, each with the terms that a tree takes at a time.
  /// That only narrows their bounds.
  std::map<std::string, int64_t> treeSums;
  /// Of the launches that do not round their products' operands where the source does.
  std::vector<MovedRoundings> movedRoundings;

  /// If attention is fused: the type in which its weights enter the second product.
  std::optional<ElementType> attentionWeights;

  bool operator==(const ReferenceOptions&) const = default;
};

/// Each element must lie from `low` to `high`, integers taken as signed. If both are NaN it must be
/// NaN. If one is, or they are the two infinities, nothing is known of it.
struct Enclosure {
  Tensor low, high;

  bool operator==(const Enclosure&) const = default;
};

/// A temporary that the reference went on from, and that must therefore lie within its own bounds.
struct HeldTemporary {
  std::string value;
  Tensor actual;
  Enclosure bounds;

  bool operator==(const HeldTemporary&) const = default;
};

struct Reference {
  std::vector<Enclosure> results;
  double sampledShare = 1;  ///< Of the final contractions' elements, those that were computed.
  std::vector<HeldTemporary> temporaries;
  /// A clause for each contraction whose bounds would let a dropped step through.
  std::vector<std::string> doubts;
};

/// `source` is MLIR text or bytecode. The arguments' dynamic extents must agree with one another,
/// as `bindArguments` requires. With the `temporaries` of a run, each launch is held to the inputs
/// that it really had, and the reference serves only for that run's results.
Result<Reference> computeReference(std::string_view source, std::span<const TensorView> arguments,
                                   const ReferenceOptions& options = {},
                                   std::span<const Temporary> temporaries = {});

struct Comparison {
  int64_t elements = 0;  ///< Of the results.
  int64_t compared = 0;  ///< The rest were outside the sample, or undefined in the source.
  int64_t wrong = 0;     ///< In the results and the temporaries.
  int64_t temporaries = 0;
  int64_t comparedInTemporaries = 0;
  double sampledShare = 1;
  double widestTolerance = 0;         ///< Half the widest finite range.
  std::vector<std::string> examples;  ///< The first few wrong elements, described.
  std::vector<std::string> doubts;    ///< Why a wrong kernel might have had no wrong element.

  [[nodiscard]] bool passed() const { return wrong == 0 && doubts.empty(); }
  /// "passed", "failed" or "inconclusive".
  [[nodiscard]] std::string_view outcome() const;
  /// One line, such as "all 4096 elements are exact".
  [[nodiscard]] std::string summary() const;
  /// A fault if any element is wrong.
  [[nodiscard]] Status verdict() const;
};

/// An error only if the results differ from the reference in number, shape or type.
Result<Comparison> compare(const Reference& reference, std::span<const TensorView> results);

}  // namespace lanewise

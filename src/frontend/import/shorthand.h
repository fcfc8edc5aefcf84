#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

namespace lanewise {

/// A problem in the command line's words. An empty field takes its default.
struct Shorthand {
  /// A size, "512x14336x4096" for MxNxK, or an einsum, "bmk,bnk->bmn". An extent may be `?`.
  /// Or a kind with fields of its own (field_reader.h), such as attention.
  std::string problem;
  std::string types;  ///< "LHS,RHS,RESULT"; "f16,f16,f32" by default.

  /// Only for a size.
  std::string lhs;    ///< "mk" (the default) or "km".
  std::string rhs;    ///< "kn" (the default) or "nk".
  std::string batch;  ///< The extent of a leading dimension of every tensor.

  /// Only for an einsum: "b=8,m=577,n=64,k=?".
  std::string sizes;

  /// Adds a third argument: a vector along the result's last dimension.
  bool bias = false;
  std::string biasType;  ///< The result's by default. It is never narrowed before it is added.
  /// After the bias, and before rounding to the result's type: "relu", "gelu", "gelu_tanh", "silu",
  /// "sigmoid" or "tanh".
  std::string activation;

  /// Only for a size: the format of quantised weights, such as "gptq,group=64". `types` is then
  /// "LHS,RESULT", or one type for both.
  std::string weights;
  std::string lhsFormat;    ///< The format of activations that are given as codes and scales.
  std::string quantizeLhs;  ///< Or the format that the function quantises them to.

  bool operator==(const Shorthand&) const = default;
};

/// Whether `typed` is meant as a size or an einsum, well formed or not, rather than as a path.
/// Ask only once it is known that no such file exists.
bool looksLikeShorthand(std::string_view typed);

/// The problem as one MLIR function on tensors.
Result<std::string> shorthandToMlir(const Shorthand& shorthand);

}  // namespace lanewise

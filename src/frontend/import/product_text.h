#pragma once

#include "frontend/import/linalg_text.h"
#include "frontend/import/shorthand.h"

// The parts that plain and quantised products share: the sum, and the bias and activation after it.
namespace lanewise {

/// An activation of `Shorthand`, by the name that the user typed.
Result<TextScalar> activate(const TextScalar& x, const std::string& typed);

/// An argument that holds numbers, so that its integers have a sign.
TextTensor declareNumbers(TextFunction& function, std::string name, std::string labels,
                          ElementType type);

/// The einsum of two tensors into `labels`, with each widened to the `accumulator`'s type.
TextTensor contract(TextFunction& function, const TextTensor& lhs, const TextTensor& rhs,
                    const std::string& labels, ElementType accumulator);

/// The function's result: `sum` with the shorthand's bias, which is declared here, and activation,
/// in the `result`'s type. `labels` are the loops of the body that `sum` is in.
Result<TextTensor> finishSum(TextFunction& function, const TextScalar& sum,
                             const std::string& labels, const Shorthand& shorthand,
                             ElementType result);

}  // namespace lanewise

#pragma once

#include "frontend/import/attention/fields.h"
#include "frontend/import/linalg_text.h"

namespace lanewise {

/// Writes what both kinds of attention share. Scores lie over the loops b, h, q and k, for the
/// batch, the head, the query and the key. The first product sums along d, and results lie along n.
class SoftmaxText {
 public:
  using Element = TextFunction::Element;

  SoftmaxText(TextFunction& function, const AttentionFields& fields)
      : function_(function), fields_(fields) {}

  /// The sums of `lhs` times `rhs` along a loop, in f32.
  TextTensor product(std::string name, const std::string& labels, char along, const Element& lhs,
                     const Element& rhs);
  /// The head of the keys and values that head h uses, as an affine expression.
  [[nodiscard]] std::string kvHead() const;

  /// With the scale and the soft cap.
  [[nodiscard]] TextScalar scaled(const TextScalar& sum) const;
  static TextScalar hiddenUnless(const TextScalar& isSeen, const TextScalar& score);
  /// Hides the keys after `own`, the query's place among them, and those before its window.
  [[nodiscard]] TextScalar banded(TextScalar score, const TextScalar& own) const;

  /// The result, and then the log-sum-exp if it is wanted. A query that sees no key gives zeros.
  std::vector<TextTensor> attend(const TextTensor& scores, const Element& value);

 private:
  TextTensor alongKeys(std::string name, const TextTensor& terms, std::string_view op,
                       double start);

  TextFunction& function_;
  const AttentionFields& fields_;
};

}  // namespace lanewise

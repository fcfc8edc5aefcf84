#pragma once

#include <optional>

#include "frontend/import/quantised/gguf_blocks.h"
#include "frontend/import/quantised/quantisation.h"

namespace lanewise {

/// A quantised matrix [row, k] as a checkpoint stores it, and the ops that read its values.
///
/// A value is (code - zero point) x scale. A scale that does not change along k is left out of
/// `value`, and `scaleSum` applies it once to the finished sum.
class StoredMatrix {
 public:
  /// `row` is the label of its rows: 'n' for weights, and 'm' for activations. It has no tensors
  /// until they are declared or set.
  StoredMatrix(TextFunction& function, const Quantisation& how, char row);

  /// Makes its tensors arguments of the function, with the names that they have on disk.
  void declare();
  /// Only the scale for the whole tensor, for activations whose others are computed.
  void declareGlobalScale();

  /// Whether `value` is a whole number that fits a signed byte.
  [[nodiscard]] bool hasByteValues() const;
  /// The value at the body's loops `row` and k, in `type`. It is rounded once.
  [[nodiscard]] TextScalar value(TextBody& body, ElementType type) const;
  /// An f32 `sum` of such values at the body's loop `row`, times the scales that they left out.
  [[nodiscard]] TextScalar scaleSum(const TextScalar& sum) const;

  /// The scale of the group at the body's loop `row` and at `k`, an affine expression, in f32.
  [[nodiscard]] TextScalar scaleAt(TextBody& body, std::string_view k) const;

  TextTensor codes, scales;
  std::optional<TextTensor> zeroPoints, globalScale;
  std::optional<TextTensor> order;  ///< Unless the groups are plain: see GroupOrder.

 private:
  [[nodiscard]] bool isScaledAfterwards() const;
  /// GPTQ and AWQ have k first, where the others have the row first.
  [[nodiscard]] bool isTransposed() const;
  [[nodiscard]] std::string tensorName(std::string_view suffix) const;
  /// The label of a dimension with one element for every `count` of `label`.
  [[nodiscard]] char oneForEvery(int64_t count, char label) const;
  [[nodiscard]] std::string labelsOf(char rows, char columns) const;
  void declareCodes();
  void declareGroupValues();

  [[nodiscard]] TextScalar field(const TextScalar& word, char along) const;
  [[nodiscard]] TextScalar code(TextBody& body) const;
  [[nodiscard]] TextScalar zeroPoint(TextBody& body) const;
  [[nodiscard]] TextScalar readGroup(TextBody& body, const TextTensor& tensor,
                                     const std::string& row, std::string_view k) const;

  TextFunction& function_;
  Quantisation how_;
  char row_;
  std::optional<TextTensor> fp4Values_;
  GgufFields ggufFields_;  ///< In place of all the other tensors.
};

/// 2 to the power of an E8M0 byte less 127, in f32. The byte 255 is NaN.
TextScalar powerOfTwo(const TextScalar& exponent);

}  // namespace lanewise

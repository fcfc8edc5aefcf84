#pragma once

#include "frontend/import/linalg_text.h"
#include "frontend/import/quantised/quantisation.h"

// Rows are cut into blocks that each belong to one expert, and a block is then a batch of an
// ordinary product, whose weights a table picks. Only the device knows how many blocks are used.
//
// The labels are b for the blocks, m for a block's rows, e for the experts, and n and k as usual.
namespace lanewise {

struct Blocks {
  TextTensor expert;  ///< Of each block. It is in range, even if the block is not used.
  TextTensor isUsed;
};

/// How the experts' weights are stored.
struct ExpertWeights {
  std::string name;
  ElementType type =
      ElementType::F16;  ///< Of plain weights, and that quantised ones are rounded to.
  std::optional<Quantisation> quantisation;
  bool isKByN = false;  ///< Only plain weights may be.
};

/// Nothing if `format` is empty.
Result<std::optional<Quantisation>> parseExpertFormat(const std::string& format);

/// Rows to a block, where an expert has about `rows` of them.
int64_t usualBlock(double rows);

/// Declares the weights, and multiplies each block of `lhs` [b, m, k] by its expert's. The result
/// [b, m, n] has the type `result`, and zeros in the blocks that are not used.
Result<TextTensor> multiplyBlocks(TextFunction& function, const TextTensor& lhs,
                                  const ExpertWeights& weights, const Blocks& blocks,
                                  ElementType result);

/// The element at the body's loop n of such a product, in the row that is `slot` among those of all
/// blocks. A negative `slot` stands for the first.
TextScalar takeSlot(TextFunction& function, const TextTensor& product, const TextScalar& slot);

}  // namespace lanewise

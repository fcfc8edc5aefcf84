#pragma once

#include "dialect/attention.h"

// A softmax between two products seems to need three passes over a row's keys: for the maximum M,
// for the sum of exp(s - M), and for the weighted sum. But with any `shift`,
//
//   exp(s - M) = exp(s - shift) * exp(shift - M)
//
// and the second factor is the same for all keys. So is any other value of the row that a weight is
// multiplied by, divided by or chosen by. Such factors leave a sum, and wait for the epilogue. What
// remains in the loop is the same for every variant: the sums of exp(s - shift), with and without
// the values.
//
// The rule needs no pattern for a mask, a bias or a cap, which are all part of s. Nor does it need
// one for a sink, a clamped maximum or a log-sum-exp, which are all arithmetic on a row's values.
namespace lanewise::frontend {

/// All that lies between the two products and after the second, as one scalar program over b, m, k
/// for the key and n for the value's column. It may hold `lw.fold`s along k.
struct Stitched {
  struct Output {
    mlir::Value value, buffer;
    lw::AccessAttr access;
  };

  std::unique_ptr<mlir::Block> program = std::make_unique<mlir::Block>();
  mlir::Value firstSum, secondSum;  ///< Its two arguments.
  mlir::Value weight;               ///< The second product's lhs.
  std::vector<Output> outputs;
  std::vector<mlir::Value> badIndices;
};

/// Fills the band, the score and the epilogue of `op`, and sets its scale. False if the rule does
/// not apply, and `op` is then of no use.
[[nodiscard]] bool deriveOnlineForm(const Stitched& stitched, lw::AttentionOp op);

}  // namespace lanewise::frontend

#pragma once

#include <optional>
#include <vector>

#include "index/access_pattern.h"
#include "kernels/rows/blocks/nest.h"

namespace lanewise::rows {

/// What one way of folding the rows takes, in rough vector instructions.
struct Effort {
  int launches = 1;
  int passes = 1;  ///< Over the points, in all launches together.
  int folds = 0;
  double perPoint = 0, perRow = 0;
  double perSegment = 0;  ///< Done by each lane, for each of its vectors.
  /// Whether the last launch ends with work on rows, for which its slices must meet.
  bool meetsAtEnd = false;
};

/// What an `lw.rows` asks for, as plain values, so that the scheduler needs no MLIR.
struct Problem {
  PerAxis<Polynomial> extents;
  /// The extents to schedule for: the same, where they are static.
  PerAxis<int64_t> expected = {1, 1, 1, 1};
  /// Whether k is known to be no longer than expected.
  bool isBounded = true;
  std::vector<Transfer> reads, writes;
  /// Of a point's widest value that a later pass needs again.
  int keptBytes = 4;
  /// The longest segment that is folded or written as one. A tile must hold whole segments.
  int segment = 1;
  Effort whole;
  /// Nothing if the points must be taken in order.
  std::optional<Effort> sliced;
  /// Nothing unless a lane can take a block of rows, and would gain by it.
  std::optional<Nest> nest;

  /// What one of the reads or writes moves at the expected extents, counting each element once.
  [[nodiscard]] double bytesOf(const Transfer& transfer) const;
};

}  // namespace lanewise::rows

#pragma once

#include <llvm/ADT/SmallVector.h>

#include "kernels/rows/blocks/nest.h"
#include "kernels/rows/schedule.h"

namespace lanewise::rows {

/// The rows that one lane computes: a few consecutive values of each of a nest's loops. In the
/// kernel, m then numbers the blocks.
class Block {
 public:
  /// A row's place in the block, along each loop.
  using Row = llvm::SmallVector<int64_t, 6>;

  Block(const Nest& nest, const Schedule& schedule);

  [[nodiscard]] const Nest& nest() const { return nest_; }
  [[nodiscard]] const Row& sizes() const { return sizes_; }
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
  /// The blocks along a loop. The last may hang over its end.
  [[nodiscard]] int64_t countAlong(size_t loop) const;
  /// The blocks in all, and the same with a dynamic size as expected.
  [[nodiscard]] Polynomial count() const;
  [[nodiscard]] int64_t expectedCount() const;

  /// What an index gains from one block to the next, along each loop.
  [[nodiscard]] Row stepsOf(const Nest::Index& index) const;
  /// The sum of such steps up to block m.
  [[nodiscard]] IndexForm formOf(const Row& steps) const;
  /// What the index adds to that sum at one row and one k.
  static int64_t shiftOf(const Nest::Index& index, const Row& row, int tap);

 private:
  const Nest& nest_;
  Row sizes_;
  std::vector<Row> rows_;
};

/// The elements of one buffer that a block reads or writes: each once, and in as few accesses as
/// adjacency allows.
///
/// Let a block have 8 of a line's 56 pixels, with 3 taps and a border of 1. Block x then needs the
/// ten elements from 8x - 1 to 8x + 8. The first exists for x from 1 to 6, the last for x from 0 to
/// 5, and the eight between for every x. Those eight are one vector, with no test.
class Patch {
 public:
  struct Element {
    /// For each limit, the first and the last value of its `Guard::steps` at which it holds.
    llvm::SmallVector<std::pair<int64_t, int64_t>, 3> ranges;
    int64_t offset = 0;  ///< From the block's own.

    bool operator==(const Element&) const = default;
    bool operator<(const Element& other) const {
      return ranges == other.ranges ? offset < other.offset : ranges < other.ranges;
    }
  };
  struct Vector {
    Element first;
    int length = 1;
  };

  Patch(const Block& block, const Nest::Reference& reference, int vectorBytes);

  /// Nothing if it lies outside a limit in every block.
  [[nodiscard]] std::optional<Element> elementAt(const Block::Row& row, int tap) const;
  /// In the order of their elements.
  [[nodiscard]] const std::vector<Vector>& vectors() const { return vectors_; }
  [[nodiscard]] const Vector& vectorWith(const Element& element) const;
  /// With m as the block, and k as the place in the vector.
  [[nodiscard]] Access accessOf(const Vector& vector) const;
  /// Whether some blocks must leave it out.
  [[nodiscard]] bool isGuarded(const Vector& vector) const;

 private:
  /// A limit, whose index is `unit` times the sum of `steps`, plus an element's shift.
  struct Guard {
    Nest::Limit limit;
    Block::Row steps;
    int64_t unit = 1;
    std::pair<int64_t, int64_t> reach;  ///< Of the sum, over all blocks.
  };

  void addGuard(Nest::Limit limit);
  [[nodiscard]] bool changesAlong(size_t loop) const;
  void findVectors(int vectorBytes);

  const Block& block_;
  const Nest::Reference& reference_;
  std::vector<Guard> guards_;
  std::vector<Vector> vectors_;
};

}  // namespace lanewise::rows

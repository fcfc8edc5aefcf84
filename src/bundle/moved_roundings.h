#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/element_type.h"

namespace lanewise {

/// A hint for the check: a launch does not round its products' operands where the source does,
/// because it applies a factor of theirs, such as a scale, after the sum. docs/checking.md says
/// what that allows.
struct MovedRoundings {
  /// The names of the products in the source. An empty name stands for every sum.
  std::vector<std::string> sums;
  /// If scales or zero points are applied to partial sums: the terms in each of those.
  int64_t group = 0;
  /// If integer codes enter the partial sums without their zero point: the greatest size that a
  /// code or a zero point then has. It is 143 for 4-bit codes that go in as 128 + q.
  int64_t codeOffset = 0;
  /// If what is left of an operand is rounded, once, on its way to the instruction: to this type.
  std::optional<ElementType> roundedTo;

  bool operator==(const MovedRoundings&) const = default;
};

}  // namespace lanewise

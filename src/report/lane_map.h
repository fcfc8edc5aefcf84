#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hardware/architecture.h"
#include "layout/linear_layout.h"
#include "support/error.h"

namespace lanewise {

/// Which bits of which lane hold one element.
struct Slot {
  int lane = 0;
  int word = 0;  ///< A 32-bit register, counted from the operand's first.
  int bitOffset = 0;
  int row = 0, column = 0;
};

/// An operand of D = A x B + C as the vendors' manuals name it. C is laid out as D is, and I holds
/// a sparse A's positions. An element of a sparse A or of I stands for a group of four columns. S
/// and T are the scales of A and of B, each for a group of 32 along k.
struct OperandMap {
  char name = 'A';
  LinearLayout layout;
  Dim rows = Dim::M, columns = Dim::K;
  int bits = 0;
  int strideBits = bits;  ///< From one of a lane's elements to the next.
  int columnStep = 1;

  /// By lane, and then by position in the lane.
  [[nodiscard]] std::vector<Slot> slots() const;
};

/// The operands of one machine instruction.
struct LaneMap {
  std::string mnemonic;
  int m = 0, n = 0, k = 0;
  bool generated = true;  ///< Whether the compiler ever emits it.
  std::vector<OperandMap> operands;
};

/// Every matrix instruction that computes one product, by mnemonic.
std::vector<LaneMap> laneMapsOf(const Architecture& architecture);

/// In any letter case. The error names the targets that have it, or else the nearest mnemonics.
Result<LaneMap> findLaneMap(std::string_view mnemonic, const Architecture& architecture);

std::string laneMapTable(const LaneMap& map);
std::string laneMapTsv(const LaneMap& map);
std::string laneMapSvg(const LaneMap& map);

}  // namespace lanewise

#pragma once

#include <vector>

#include "target/instruction.h"

namespace lanewise {

std::vector<Instruction> cdnaInstructions(Family family);
std::vector<Instruction> rdnaInstructions(Family family);
std::vector<Instruction> nvidiaInstructions(const Architecture& architecture);

/// The rhs of an instruction that treats its two operands alike.
inline LinearLayout mirrored(const LinearLayout& lhs) { return transpose(lhs, Dim::M, Dim::N); }

/// Appends a row for each pairing of two types. `{0}` and `{1}` in the row's mnemonic and intrinsic
/// become the names of the lhs's and the rhs's.
void addPairings(std::vector<Instruction>& table, const Instruction& row,
                 std::array<ElementType, 2> types, std::array<std::string_view, 2> names);

}  // namespace lanewise

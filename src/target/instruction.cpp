#include "target/instruction.h"

#include <map>

#include "target/tables.h"

namespace lanewise {
namespace {

using namespace bases;

/// A wave of scalar multiply-adds is an outer product of 8 columns by 4 or 8 rows, so the types
/// that no matrix instruction takes go through the same pipeline.
void addFmaRows(std::vector<Instruction>& table, const Architecture& architecture) {
  const int rowBits = architecture.waveSize == 64 ? 3 : 2;
  const auto lanes = [](Dim out, int bits) { return LinearLayout::identity(Dim::Lane, out, bits); };
  const auto copies = [](int bits) { return LinearLayout({.lanes = std::vector<Point>(bits)}); };
  using enum ElementType;
  for (const auto& [type, passes] : {std::pair(F32, 1), {F64, 4}, {I32, 4}, {I64, 16}}) {
    table.push_back({.mnemonic = fmt::format("fma_{}", nameOf(type)),
                     .signature = Signature::Fma,
                     .cycles = passes * (architecture.waveSize == 64 ? 4 : 1),
                     .operands = {{type, copies(3) * lanes(Dim::M, rowBits)},
                                  {type, lanes(Dim::N, 3) * copies(rowBits)},
                                  {type, lanes(Dim::N, 3) * lanes(Dim::M, rowBits)}}});
  }
}

std::vector<Instruction> buildTable(const Architecture& architecture) {
  const Family family = architecture.family;
  std::vector<Instruction> table;
  if (architecture.vendor == Vendor::Nvidia) {
    table = nvidiaInstructions(architecture);
  } else if (family == Family::Rdna3 || family == Family::Rdna4) {
    table = rdnaInstructions(family);
  } else {
    table = cdnaInstructions(family);
  }
  addFmaRows(table, architecture);
  return table;
}

bool takes(const Instruction& instruction, ElementType slot, ElementType type) {
  if (slot == type) return true;
  const ElementInfo& narrow = infoOf(type);
  const bool becomesDenormal =
      narrow.exponentBias + narrow.fractionBits > infoOf(slot).exponentBias;
  return holdsExactly(slot, type) && !(instruction.flushesDenormals && becomesDenormal);
}

}  // namespace

void addPairings(std::vector<Instruction>& table, const Instruction& row,
                 std::array<ElementType, 2> types, std::array<std::string_view, 2> names) {
  for (const int lhs : {0, 1}) {
    for (const int rhs : {0, 1}) {
      Instruction& added = table.emplace_back(row);
      added.mnemonic = fmt::format(fmt::runtime(row.mnemonic), names[lhs], names[rhs]);
      added.intrinsic = fmt::format(fmt::runtime(row.intrinsic), names[lhs], names[rhs]);
      added.operands[0].type = types[lhs];
      added.operands[1].type = types[rhs];
    }
  }
}

std::span<const Instruction> instructionsOf(const Architecture& architecture) {
  static std::mutex mutex;
  static std::map<std::string_view, std::vector<Instruction>> tables;
  const std::scoped_lock lock(mutex);
  std::vector<Instruction>& table = tables[architecture.name];
  if (table.empty()) table = buildTable(architecture);
  return table;
}

bool accepts(const Instruction& instruction, ElementType lhs, ElementType rhs,
             ElementType accumulator) {
  return instruction.result().type == accumulator &&
         takes(instruction, instruction.lhs().type, lhs) &&
         takes(instruction, instruction.rhs().type, rhs);
}

}  // namespace lanewise

#include "report/lane_map.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "support/arithmetic.h"
#include "support/spelling.h"
#include "target/instruction.h"

namespace lanewise {
namespace {

using namespace bases;

/// `lhs` has a register for each element of the dense matrix, or for each one that is kept.
LaneMap assemble(std::string mnemonic, LinearLayout lhs, const LinearLayout& rhs,
                 const LinearLayout& result, int bits, int resultBits, bool sparse) {
  LaneMap map = {std::move(mnemonic), lhs.extent(Dim::M), rhs.extent(Dim::N), rhs.extent(Dim::K)};
  if (sparse) {
    std::erase_if(lhs[Dim::Register], [](Point basis) { return basis[Dim::K] < 4; });
    map.operands.push_back({'A', lhs, Dim::M, Dim::K, 2 * bits, 2 * bits, 4});
  } else {
    map.operands.push_back({'A', lhs, Dim::M, Dim::K, bits});
  }
  map.operands.push_back({'B', rhs, Dim::K, Dim::N, bits});
  map.operands.push_back({'D', result, Dim::M, Dim::N, resultBits});
  if (sparse) map.operands.push_back({'I', lhs, Dim::M, Dim::K, 4, 4, 4});
  return map;
}

/// Undoes the sparse trick, in which `half` tells apart two hardware rows that stand for one.
LinearLayout withHardwareRows(LinearLayout layout, Point half) {
  for (const Dim in : {Dim::Register, Dim::Lane}) {
    for (Point& basis : layout[in]) {
      const int row = basis[Dim::M];
      basis = basis == half ? m(0) : basis ^ Point(Dim::M, row) ^ Point(Dim::M, 2 * row);
    }
  }
  return layout;
}

LaneMap mapOf(const Instruction& row) {
  const bool sparse = row.signature == Signature::Sparse;
  return assemble(
      row.mnemonic, sparse ? withHardwareRows(row.lhs().layout, k(1)) : row.lhs().layout,
      row.rhs().layout, sparse ? withHardwareRows(row.result().layout, k(0)) : row.result().layout,
      bitsOf(row.lhs().type), bitsOf(row.result().type), sparse);
}

/// The form of `row` that takes scales, with operands of so many bits. Six lie as four do.
LaneMap scaledMapOf(const Instruction& row, int bits) {
  std::string mnemonic = row.mnemonic;
  mnemonic.insert(std::string_view("v_mfma").size(), "_scale");
  if (bits < 8) mnemonic += fmt::format(".fp{}", bits);
  LaneMap map = assemble(mnemonic, row.lhs().layout, row.rhs().layout, row.result().layout, bits,
                         bitsOf(row.result().type), false);
  map.generated = bits != 6;
  map.operands.push_back(
      {'S', row.scaleFor(Axis::M, false).layout, Dim::M, Dim::K, 8, 32, kScaleBlock});
  map.operands.push_back(
      {'T', row.scaleFor(Axis::N, false).layout, Dim::N, Dim::K, 8, 32, kScaleBlock});
  return map;
}

/// An instruction that the compiler has no use for. A lane holds runs of `run` along k.
struct Unused {
  Family family;
  std::string_view stem;
  std::vector<std::string_view> types;
  int side, depth, bits, run;
  int resultBits = 32;
};

std::vector<Unused> unusedInstructions() {
  using enum Family;
  const std::vector<std::string_view> fp8 = {"fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"};
  return {{Cdna3, "v_mfma_f32", {"xf32"}, 16, 8, 32, 2},
          {Cdna3, "v_mfma_f32", {"xf32"}, 32, 4, 32, 2},
          {Cdna3, "v_smfmac_f32", {"f16", "bf16"}, 32, 16, 16, 8},
          {Cdna3, "v_smfmac_f32", fp8, 32, 32, 8, 16},
          {Cdna3, "v_smfmac_i32", {"i8"}, 32, 32, 8, 16},
          {Rdna3, "v_wmma_f16", {"f16"}, 16, 16, 16, 16, 16},
          {Rdna3, "v_wmma_bf16", {"bf16"}, 16, 16, 16, 16, 16},
          {Rdna3, "v_wmma_i32", {"iu4"}, 16, 16, 4, 16},
          {Rdna4, "v_wmma_f16", {"f16"}, 16, 16, 16, 4, 16},
          {Rdna4, "v_wmma_bf16", {"bf16"}, 16, 16, 16, 4, 16},
          {Rdna4, "v_wmma_i32", {"iu4"}, 16, 16, 4, 8},
          {Rdna4, "v_wmma_i32", {"iu4"}, 16, 32, 4, 16},
          {Rdna4, "v_swmmac_f32", {"f16", "bf16"}, 16, 32, 16, 8},
          {Rdna4, "v_swmmac_f16", {"f16"}, 16, 32, 16, 8, 16},
          {Rdna4, "v_swmmac_bf16", {"bf16"}, 16, 32, 16, 8, 16},
          {Rdna4, "v_swmmac_f32", fp8, 16, 32, 8, 16},
          {Rdna4, "v_swmmac_i32", {"iu8"}, 16, 32, 8, 16},
          {Rdna4, "v_swmmac_i32", {"iu4"}, 16, 32, 4, 16},
          {Rdna4, "v_swmmac_i32", {"iu4"}, 16, 64, 4, 32}};
}

LaneMap mapOf(const Unused& row, std::string_view types, const Architecture& architecture) {
  const auto operand = [&](Dim rows) {
    LinearLayout layout = {{.registers = bitRange(Dim::K, 0, log2Of(row.run)),
                            .lanes = bitRange(rows, 0, log2Of(row.side))}};
    int next = log2Of(row.run);
    while (layout.size(Dim::Lane) < architecture.waveSize) {
      layout[Dim::Lane].push_back(next < log2Of(row.depth) ? k(next++) : Point());
    }
    while (next < log2Of(row.depth)) layout[Dim::Register].push_back(k(next++));
    return layout;
  };
  // An architecture lays out all its results of one size alike.
  const auto like = std::ranges::find(instructionsOf(architecture), row.side, &Instruction::m);
  const bool sparse = row.stem.starts_with("v_s");
  LaneMap map = assemble(fmt::format("{0}_{1}x{1}x{2}_{3}", row.stem, row.side, row.depth, types),
                         operand(Dim::M), operand(Dim::N), like->result().layout, row.bits,
                         row.resultBits, sparse);
  map.generated = false;
  // RDNA3 leaves half of each register empty.
  if (row.family == Family::Rdna3) map.operands[2].strideBits = 32;
  return map;
}

}  // namespace

std::vector<Slot> OperandMap::slots() const {
  std::vector<Slot> slots;
  for (int lane = 0; lane < layout.size(Dim::Lane); ++lane) {
    for (int i = 0; i < layout.size(Dim::Register); ++i) {
      const Point element = layout(Point(Dim::Lane, lane) ^ Point(Dim::Register, i));
      slots.push_back(
          {lane, i * strideBits / 32, i * strideBits % 32, element[rows], element[columns]});
    }
  }
  return slots;
}

std::vector<LaneMap> laneMapsOf(const Architecture& architecture) {
  std::map<std::string, LaneMap> maps;
  for (const Instruction& row : instructionsOf(architecture)) {
    if (row.signature != Signature::Fma && !row.readsLds()) maps.emplace(row.mnemonic, mapOf(row));
    if (!row.takesScales() || row.lhs().type != row.rhs().type) continue;
    for (const int bits : bitsOf(row.lhs().type) == 8 ? std::vector{8} : std::vector{4, 6}) {
      const LaneMap map = scaledMapOf(row, bits);
      maps.emplace(map.mnemonic, map);
    }
  }
  for (const Unused& row : unusedInstructions()) {
    // CDNA4 keeps CDNA3's instructions, but for xf32.
    const bool kept =
        row.family == Family::Cdna3 && architecture.family == Family::Cdna4 && row.bits < 32;
    if (row.family != architecture.family && !kept) continue;
    for (const std::string_view types : row.types) {
      const LaneMap map = mapOf(row, types, architecture);
      maps.emplace(map.mnemonic, map);
    }
  }
  std::vector<LaneMap> sorted;
  sorted.reserve(maps.size());
  for (auto& [mnemonic, map] : maps) sorted.push_back(std::move(map));
  return sorted;
}

Result<LaneMap> findLaneMap(std::string_view mnemonic, const Architecture& architecture) {
  std::string name(mnemonic);
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const std::vector<LaneMap> maps = laneMapsOf(architecture);
  if (const auto found = std::ranges::find(maps, name, &LaneMap::mnemonic); found != maps.end()) {
    return *found;
  }
  std::vector<std::string_view> owners;
  for (const Architecture& other : architectures()) {
    if (std::ranges::count(laneMapsOf(other), name, &LaneMap::mnemonic) > 0)
      owners.push_back(other.name);
  }
  Failure failure = owners.empty() ? badInput("unknown instruction '{}'", mnemonic)
                                   : badInput("{} has no {}", architecture.name, name)
                                         .note("it is on {}", fmt::join(owners, ", "));
  std::vector<std::string_view> names;
  names.reserve(maps.size());
  for (const LaneMap& map : maps) names.push_back(map.mnemonic);
  const std::vector<std::string_view> nearest = nearestNames(name, names);
  if (nearest.empty()) {
    return std::move(failure).note("`lanewise layout -t {}` lists its instructions",
                                   architecture.name);
  }
  return std::move(failure).note("the nearest on {}: {}", architecture.name,
                                 fmt::join(nearest, ", "));
}

}  // namespace lanewise

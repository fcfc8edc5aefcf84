#include "kernels/gemm/scheduling/schedule.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedule/fields.h"
#include "support/spelling.h"
#include "target/instruction.h"

namespace lanewise::gemm {
namespace {

constexpr std::array<std::string_view, 5> kPerUnit = {"off", "1", "2", "3", "4"};
constexpr std::array<std::string_view, 4> kOperandSets = {"off", "lhs", "rhs", "both"};

constexpr std::array<FieldInfo, kFieldCount> kFields = {{
    {"swap_operands", 0, kOffOn},
    {"tile_m", 4096},
    {"tile_n", 4096},
    {"tile_k", 4096},
    {"waves_m", 16},
    {"waves_n", 16},
    {"waves_k", 16},
    {"split_k", 1024},
    {"stages", 9},
    {"lds_buffers", 8},
    {"prefetch_fragments", 0, kOffOn},
    {"lhs_path", 0, kPathNames},
    {"rhs_path", 0, kPathNames},
    {"promote_result", 0, kOffOn},
    {"group_m", 1024},
    {"dies", 64},
    {"pad_m", 0, kOffOn},
    {"pad_n", 0, kOffOn},
    {"pad_k", 0, kOffOn},
    {"vector_bytes", 16},
    {"address_bits", 64},
    {"split_groups", 1024},
    {"split_tail", 0, kPerUnit},
    {"drain", 0, kOffOn},
    {"persistent", 0, kPerUnit},
    {"non_temporal", 0, kOperandSets},
    {"scale_sums", 0, kOffOn},
}};

template <class Subject, class Visitor>
auto visitField(Subject& schedule, Field field, Visitor visit) {
  switch (field) {
    case Field::SwapOperands: return visit(schedule.swapOperands);
    case Field::TileM: return visit(schedule.tile.m);
    case Field::TileN: return visit(schedule.tile.n);
    case Field::TileK: return visit(schedule.tile.k);
    case Field::WavesM: return visit(schedule.waves.m);
    case Field::WavesN: return visit(schedule.waves.n);
    case Field::WavesK: return visit(schedule.waves.k);
    case Field::SplitK: return visit(schedule.splitK);
    case Field::Stages: return visit(schedule.stages);
    case Field::LdsBuffers: return visit(schedule.ldsBuffers);
    case Field::PrefetchFragments: return visit(schedule.prefetchFragments);
    case Field::LhsPath: return visit(schedule.lhsPath);
    case Field::RhsPath: return visit(schedule.rhsPath);
    case Field::PromoteResult: return visit(schedule.promoteResult);
    case Field::GroupM: return visit(schedule.groupM);
    case Field::Dies: return visit(schedule.dies);
    case Field::PadM: return visit(schedule.padded.m);
    case Field::PadN: return visit(schedule.padded.n);
    case Field::PadK: return visit(schedule.padded.k);
    case Field::VectorBytes: return visit(schedule.vectorBytes);
    case Field::SplitGroups: return visit(schedule.splitGroups);
    case Field::SplitTail: return visit(schedule.splitTail);
    case Field::Drain: return visit(schedule.drain);
    case Field::Persistent: return visit(schedule.persistent);
    case Field::NonTemporal: return visit(schedule.nonTemporal);
    case Field::ScaleSums: return visit(schedule.scaleSums);
    case Field::AddressBits: break;
  }
  return visit(schedule.addressBits);
}

/// The tables' own copy of a mnemonic, which outlives every schedule.
Result<std::string_view> findMnemonic(std::string_view name) {
  if (folded(name) == "none") return std::string_view();
  std::vector<std::string_view> known;
  for (const Architecture& architecture : architectures()) {
    for (const Instruction& instruction : instructionsOf(architecture)) {
      if (instruction.mnemonic == name) return std::string_view(instruction.mnemonic);
      if (std::ranges::count(known, instruction.mnemonic) == 0)
        known.emplace_back(instruction.mnemonic);
    }
  }
  if (const auto index = findWord(name, known)) return known[*index];
  return badInput("unknown instruction '{}'", name).note("`lanewise targets --json` lists them");
}

Status assign(Constraints& constraints, const Assignment& assignment) {
  const auto& [name, value] = assignment;
  const std::string word = folded(name);
  if (word == "instruction") {
    constraints.instruction = LW_TRY(findMnemonic(value));
    return {};
  }
  const auto* field =
      std::ranges::find(kFields, word, [](const FieldInfo& known) { return folded(known.name); });
  if (field == kFields.end()) {
    std::vector<std::string_view> names = {"instruction"};
    for (const FieldInfo& known : kFields) names.push_back(known.name);
    return badInput("a schedule has no field '{}'", name)
        .note("the fields are {}", fmt::join(names, ", "));
  }
  constraints.values[field - kFields.begin()] = LW_TRY(field->parse(value));
  return {};
}

}  // namespace

int get(const Schedule& schedule, Field field) {
  return visitField(schedule, field, [](auto value) { return static_cast<int>(value); });
}

void set(Schedule& schedule, Field field, int value) {
  visitField(schedule, field, [&]<class T>(T& member) { member = static_cast<T>(value); });
}

std::vector<std::pair<std::string, std::string>> Schedule::fields() const {
  std::vector<std::pair<std::string, std::string>> all;
  all.emplace_back("instruction", instruction.empty() ? "none" : instruction);
  for (int index = 0; index < kFieldCount; ++index) {
    all.emplace_back(kFields[index].name,
                     kFields[index].print(get(*this, static_cast<Field>(index))));
  }
  return all;
}

std::string Schedule::text() const {
  std::string text;
  for (const auto& [name, value] : fields()) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  }
  return text;
}

Status Constraints::set(std::string_view assignments) {
  const std::vector<Assignment> all = LW_TRY(parseAssignments(assignments));
  for (const Assignment& assignment : all) LW_TRY(assign(*this, assignment));
  return {};
}

std::string Constraints::text() const {
  std::vector<std::string> settings;
  if (!instruction.empty()) settings.push_back(fmt::format("instruction={}", instruction));
  for (int index = 0; index < kFieldCount; ++index) {
    if (const std::optional<int> value = values[index])
      settings.push_back(fmt::format("{}={}", kFields[index].name, kFields[index].print(*value)));
  }
  return fmt::to_string(fmt::join(settings, " "));
}

Schedule Constraints::over(Schedule schedule) const {
  if (!instruction.empty()) schedule.instruction = instruction;
  for (int index = 0; index < kFieldCount; ++index) {
    if (values[index]) gemm::set(schedule, static_cast<Field>(index), *values[index]);
  }
  return schedule;
}

}  // namespace lanewise::gemm

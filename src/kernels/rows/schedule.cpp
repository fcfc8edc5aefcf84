#include "kernels/rows/schedule.h"

#include <fmt/ranges.h>

#include "support/arithmetic.h"

namespace lanewise::rows {
namespace {

/// The schedules that a field has a meaning in.
enum class Serves { Lanes, Blocks, Both };

struct Field : FieldInfo {
  int Schedule::* member;
  bool isPowerOfTwo = false;
  Serves serves = Serves::Lanes;
};

constexpr std::array<std::string_view, 2> kAlong = {"k", "m"};
constexpr auto kFields = std::to_array<Field>({
    {{"rows_along", 0, kAlong}, &Schedule::alongM},
    {{"rows_vector", 16}, &Schedule::vector, true},
    {{"rows_lanes_k", 64}, &Schedule::lanesK, true},
    {{"rows_waves_k", 32}, &Schedule::wavesK, true},
    {{"rows_waves_m", 32}, &Schedule::wavesM, true, Serves::Both},
    {{"rows_depth", 128}, &Schedule::depth},
    {{"rows_split", 1024}, &Schedule::split},
    {{"rows_loop", 0, kOffOn}, &Schedule::loops},
    {{"rows_blocks", 0, kOffOn}, &Schedule::blocks, false, Serves::Both},
    {{"rows_block_0", 16}, &Schedule::block0, false, Serves::Blocks},
    {{"rows_block_1", 16}, &Schedule::block1, false, Serves::Blocks},
    {{"rows_block_2", 16}, &Schedule::block2, false, Serves::Blocks},
    {{"rows_block_3", 16}, &Schedule::block3, false, Serves::Blocks},
    {{"rows_block_4", 16}, &Schedule::block4, false, Serves::Blocks},
});

}  // namespace

TileLayout Schedule::layout(int waveSize) const {
  TileLayout layout;
  layout.deal(Dim::Register, alongM ? Axis::M : Axis::K, vector);
  if (!alongM) layout.deal(Dim::Lane, Axis::K, lanesK);
  layout.deal(Dim::Lane, Axis::M, waveSize / lanesK);
  if (alongM) layout.deal(Dim::Lane, Axis::K, lanesK);
  layout.deal(Dim::Wave, Axis::K, wavesK);
  layout.deal(Dim::Wave, Axis::M, wavesM);
  layout.deal(Dim::Register, Axis::K, depth);
  return layout;
}

TileLayout Schedule::layoutOfSlices(int waveSize) const {
  // Waves that need not share the slices each take them all, and so need no LDS.
  constexpr int kMostAlone = 4;
  const bool shares = split > kMostAlone * lanesK;
  Schedule slices = *this;
  slices.vector = alongM ? vector : 1;
  slices.wavesK = shares ? wavesK : 1;
  slices.depth = static_cast<int>(ceilDiv(split, int64_t{lanesK} * slices.wavesK));
  TileLayout layout = slices.layout(waveSize);
  std::vector<Point>& waves = layout.linear[Dim::Wave];
  if (!shares) waves.insert(waves.begin(), log2Of(wavesK), Point());
  return layout;
}

std::vector<std::pair<std::string, std::string>> Schedule::fields() const {
  std::vector<std::pair<std::string, std::string>> all = {{"instruction", "none"}};
  for (const Field& field : kFields) {
    if (field.serves != (blocks ? Serves::Lanes : Serves::Blocks))
      all.emplace_back(field.name, field.print(this->*field.member));
  }
  return all;
}

Status Constraints::set(const Assignment& assignment) {
  const auto* field = std::ranges::find(kFields, assignment.field, &Field::name);
  if (field == kFields.end()) {
    return badInput("a schedule has no field '{}'", assignment.field)
        .note("those of rows are {}",
              fmt::join(kFields | std::views::transform(&Field::name), ", "));
  }
  const int value = LW_TRY(field->parse(assignment.value));
  if (field->isPowerOfTwo && !isPowerOfTwo(value))
    return badInput("{} takes a power of two, not {}", field->name, value);
  values_[field - kFields.begin()] = value;
  return {};
}

std::optional<int> Constraints::operator[](int Schedule::* field) const {
  const auto found =
      values_.find(std::ranges::find(kFields, field, &Field::member) - kFields.begin());
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

bool Constraints::needsBlocks() const {
  return (*this)[&Schedule::blocks] == 1 || std::ranges::any_of(values_, [](const auto& entry) {
           return kFields[entry.first].serves == Serves::Blocks;
         });
}

bool Constraints::forbidsBlocks() const {
  return (*this)[&Schedule::blocks] == 0 || std::ranges::any_of(values_, [](const auto& entry) {
           return kFields[entry.first].serves == Serves::Lanes;
         });
}

std::string Constraints::text() const {
  std::vector<std::string> settings;
  settings.reserve(values_.size());
  for (const auto& [number, value] : values_)
    settings.push_back(fmt::format("{}={}", kFields[number].name, kFields[number].print(value)));
  return fmt::to_string(fmt::join(settings, " "));
}

}  // namespace lanewise::rows

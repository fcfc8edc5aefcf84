#include "kernels/rows/schedule.h"

#include "support/arithmetic.h"

namespace lanewise::rows {
namespace {

using Field = MemberField<Schedule>;

constexpr std::array<std::string_view, 2> kAlong = {"k", "m"};
constexpr auto kFields = std::to_array<Field>({
    {{"rows_along", 0, kAlong}, &Schedule::alongM},
    {{"rows_vector", 16}, &Schedule::vector, true},
    {{"rows_lanes_k", 64}, &Schedule::lanesK, true},
    {{"rows_waves_k", 32}, &Schedule::wavesK, true},
    {{"rows_waves_m", 32}, &Schedule::wavesM, true},
    {{"rows_depth", 128}, &Schedule::depth},
    {{"rows_split", 1024}, &Schedule::split},
    {{"rows_loop", 0, kOffOn}, &Schedule::loops},
    {{"rows_blocks", 0, kOffOn}, &Schedule::blocks},
    {{"rows_block_0", 16}, &Schedule::block0},
    {{"rows_block_1", 16}, &Schedule::block1},
    {{"rows_block_2", 16}, &Schedule::block2},
    {{"rows_block_3", 16}, &Schedule::block3},
    {{"rows_block_4", 16}, &Schedule::block4},
});

/// The schedules that a field has a meaning in.
enum class Serves { Lanes, Blocks, Both };

Serves useOf(const Field& field) {
  if (field.member == &Schedule::wavesM || field.member == &Schedule::blocks) return Serves::Both;
  return field.name.starts_with("rows_block_") ? Serves::Blocks : Serves::Lanes;
}

bool fixesAny(const Constraints& constraints, Serves use) {
  return std::ranges::any_of(kFields, [&](const Field& field) {
    return useOf(field) == use && constraints[field.member];
  });
}

}  // namespace

std::span<const MemberField<Schedule>> Schedule::table() { return kFields; }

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
    if (useOf(field) != (blocks ? Serves::Lanes : Serves::Blocks))
      all.emplace_back(field.name, field.print(this->*field.member));
  }
  return all;
}

bool Constraints::needsBlocks() const {
  return (*this)[&Schedule::blocks] == 1 || fixesAny(*this, Serves::Blocks);
}

bool Constraints::forbidsBlocks() const {
  return (*this)[&Schedule::blocks] == 0 || fixesAny(*this, Serves::Lanes);
}

}  // namespace lanewise::rows

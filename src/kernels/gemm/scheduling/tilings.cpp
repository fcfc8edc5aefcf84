#include "kernels/gemm/scheduling/tilings.h"

#include <algorithm>
#include <cmath>

#include "kernels/gemm/scheduling/scales.h"
#include "kernels/gemm/scheduling/warpgroups.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

using Values = std::vector<int>;

constexpr int kSkinnyRows = 8;
/// So many are quicker added up at once than in groups.
constexpr int kFewSlices = 7;
constexpr int kMostScalarSums = 64;

class Tilings {
 public:
  Tilings(const Facts& facts, const Constraints& constraints)
      : facts_(facts), constraints_(constraints), extents_(facts.problem.expected) {}

  [[nodiscard]] std::vector<Tiling> all() const {
    std::vector<Tiling> found;
    for (const auto& [instruction, swapped] : instructions()) {
      if (instruction->readsLds()) {
        addWarpgroups({instruction, swapped}, found);
        continue;
      }
      const int rows = swapped ? instruction->n() : instruction->m();
      const int columns = swapped ? instruction->m() : instruction->n();
      const auto widths = faces(Field::WavesN, Field::TileN, columns, extents_.n);
      for (const auto& [wavesM, tileM] : faces(Field::WavesM, Field::TileM, rows, extents_.m)) {
        for (const auto& [wavesN, tileN] : widths) {
          const Tiling tiling{instruction, swapped, {1, tileM, tileN, 1}, {1, wavesM, wavesN, 1}};
          if (isPlausible(tiling)) addSplits(tiling, found);
        }
      }
    }
    return found;
  }

  [[nodiscard]] std::vector<std::pair<const Instruction*, bool>> instructions() const {
    const Problem& problem = facts_.problem;
    std::vector<std::pair<const Instruction*, bool>> found;
    int narrowest = std::numeric_limits<int>::max();
    for (const Instruction& row : instructionsOf(facts_.architecture)) {
      for (const bool swapped : {false, true}) {
        const ElementType first =
            swapped ? problem.operand(Axis::N).type : problem.operand(Axis::M).type;
        const ElementType second =
            swapped ? problem.operand(Axis::M).type : problem.operand(Axis::N).type;
        if (!isWanted(row, swapped) || !accepts(row, first, second, problem.accumulator)) continue;
        if (problem.mustScaleSums() && !canScaleSums(row, problem) &&
            constraints_.instruction.empty())
          continue;
        const int width = bitsOf(row.lhs().type) + bitsOf(row.rhs().type) +
                          (row.signature == Signature::Fma ? 128 : 0);
        if (width < narrowest) found.clear();
        narrowest = std::min(narrowest, width);
        if (width == narrowest) found.emplace_back(&row, swapped);
      }
    }
    return found;
  }

 private:
  /// One or two warpgroups are stacked along the first operand's rows, and share the second.
  void addWarpgroups(Tiling tiling, std::vector<Tiling>& found) const {
    const Axis stacked = stackedAxis(tiling.swapped), shared = otherRows(stacked);
    const PerAxis<Field> waves = {.m = Field::WavesM, .n = Field::WavesN};
    const PerAxis<Field> tiles = {.m = Field::TileM, .n = Field::TileN};
    const auto upTo = [&](Axis axis, Values sizes) {
      const auto last = std::ranges::lower_bound(sizes, extents_[axis]);
      if (last != sizes.end()) sizes.erase(last + 1, sizes.end());
      return options(constraints_, tiles[axis], sizes);
    };
    tiling.waves[shared] = constraints_[waves[shared]].value_or(1);
    for (const int count :
         options(constraints_, waves[stacked], {kWarpgroupWaves, 2 * kWarpgroupWaves})) {
      tiling.waves[stacked] = count;
      const int rows = count * tiling.instruction->m();
      for (const int height : upTo(stacked, {rows, 2 * rows, 3 * rows})) {
        tiling.tile[stacked] = height;
        for (const int width :
             upTo(shared, {8, 16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256})) {
          tiling.tile[shared] = width;
          if (isPlausible(tiling)) addSplits(tiling, found);
        }
      }
    }
  }

  void addSplits(Tiling tiling, std::vector<Tiling>& found) const {
    for (const int split : options(constraints_, Field::SplitK, splits(tiling))) {
      tiling.splitK = split;
      for (const int groups : options(constraints_, Field::SplitGroups, groupings(split))) {
        tiling.splitGroups = groups;
        found.push_back(tiling);
      }
    }
  }

  [[nodiscard]] bool isWanted(const Instruction& row, bool swapped) const {
    if (constraints_[Field::SwapOperands].value_or(swapped) != static_cast<int>(swapped))
      return false;
    if (!constraints_.instruction.empty()) return row.mnemonic == constraints_.instruction;
    const bool sparse = row.signature == Signature::Sparse;
    if (constraints_.virtualDense != Preference::Auto) {
      if (sparse != (constraints_.virtualDense == Preference::On)) return false;
    } else if (sparse && (swapped ? extents_.n : extents_.m) > kSkinnyRows) {
      return false;
    }
    return row.caveat.empty();
  }

  /// The waves and the tile along one side.
  [[nodiscard]] std::vector<std::pair<int, int>> faces(Field wavesField, Field tileField, int rows,
                                                       int64_t extent) const {
    std::vector<std::pair<int, int>> found;
    for (const int waves : options(constraints_, wavesField, {1, 2, 4, 8})) {
      Values tiles;
      for (const int repeats : {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16}) {
        if (waves > 1 && waves / 2 * rows >= extent && !constraints_[wavesField]) break;
        tiles.push_back(repeats * waves * rows);
        if (tiles.back() >= extent) break;
      }
      for (const int tile : options(constraints_, tileField, tiles))
        found.emplace_back(waves, tile);
    }
    return found;
  }

  [[nodiscard]] bool isPlausible(const Tiling& tiling) const {
    const int waves = tiling.waves.m * tiling.waves.n;
    const int accumulators = tiling.tile.m * tiling.tile.n * bitsOf(facts_.problem.accumulator) /
                             32 / (waves * facts_.architecture.waveSize);
    // Multiply-adds are written out one by one, so more of them only take longer to compile.
    const bool scalar = tiling.instruction->signature == Signature::Fma;
    const Architecture& architecture = facts_.architecture;
    const int most =
        scalar ? kMostScalarSums
               : std::min(architecture.registersPerWave * 5 / 8, architecture.generalRegisters);
    // RDNA's waves have half the lanes, and a large tile needs twice as many.
    const int mostWaves = kMostWaves * (scalar ? 1 : architecture.computeUnitsPerUnit);
    const bool forced = constraints_[Field::TileM] || constraints_[Field::TileN];
    // To widen fp8 ptxas takes every register, and mostly spills unless a tile is small or plain.
    const bool isPlain = waves >= kMostWaves && tiling.waves.m > 1 && tiling.waves.n > 1 &&
                         isPowerOfTwo(tiling.tile.m * tiling.tile.n);
    if (tiling.instruction->isWidenedByAssembler && accumulators >= 32 && !isPlain &&
        constraints_ == Constraints())
      return false;
    return (waves <= mostWaves || constraints_[Field::WavesM] || constraints_[Field::WavesN]) &&
           (forced || accumulators <= most);
  }

  /// Those that bring the workgroups to just under a quarter, a half, one, two or three for each
  /// unit, and near them those that make groups of about as many slices as there are groups.
  [[nodiscard]] Values splits(const Tiling& tiling) const {
    const PerAxis<int>& tile = tiling.tile;
    const int64_t tiles =
        extents_.batch * ceilDiv(extents_.m, tile.m) * ceilDiv(extents_.n, tile.n);
    const int64_t most =
        std::min<int64_t>(extents_.k * bitsOf(tiling.instruction->lhs().type) / 8 / 512, 256);
    const int asked = constraints_[Field::SplitGroups].value_or(1);
    Values found = {asked > 1 ? 2 * asked : 1};
    for (const int quarters : {1, 2, 4, 8, 12}) {
      const auto split =
          static_cast<int>(std::min(quarters * facts_.chip.units / (4 * tiles), most));
      const int groups = asked > 1 ? asked : std::max(1, static_cast<int>(std::sqrt(split)));
      for (const int each : {split - split % groups, split}) {
        if (each > found.back() && (each == split || asked > 1 || split > kFewSlices))
          found.push_back(each);
      }
    }
    return found;
  }

  /// One group, and the number that is nearest to the square root.
  static Values groupings(int split) {
    int groups = static_cast<int>(std::sqrt(split));
    while (split % groups != 0) --groups;
    return split > kFewSlices && groups > 1 ? Values{1, groups} : Values{1};
  }

  const Facts& facts_;
  const Constraints& constraints_;
  const PerAxis<int64_t>& extents_;
};

}  // namespace

Schedule Tiling::over(Schedule schedule) const {
  schedule.instruction = instruction->mnemonic;
  schedule.swapOperands = swapped;
  schedule.tile = tile;
  schedule.waves = waves;
  schedule.splitK = splitK;
  schedule.splitGroups = splitGroups;
  return schedule;
}

std::vector<std::pair<const Instruction*, bool>> instructionsFor(const Facts& facts,
                                                                 const Constraints& constraints) {
  return Tilings(facts, constraints).instructions();
}

std::vector<Tiling> tilingsOf(const Facts& facts, const Constraints& constraints) {
  return Tilings(facts, constraints).all();
}

}  // namespace lanewise::gemm

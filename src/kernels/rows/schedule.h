#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "layout/tile_layout.h"
#include "schedule/fields.h"

namespace lanewise::rows {

/// How a workgroup's lanes share a tile of rows. docs/schedules.md describes the fields.
///
/// For rows of 768 bf16, a lane may hold a `vector` of 8 adjacent points, `depth` = 3 times over,
/// with `lanesK` = 32 lanes to a row. A wave of 64 then has two rows.
struct Schedule {
  int alongM = 0;  ///< Whether a vector, and neighbouring lanes, lie along m rather than k.
  int vector = 1;
  int lanesK = 1, wavesK = 1, wavesM = 1;
  int depth = 1;
  int split = 1;  ///< Workgroups to a row.
  int loops = 0;  ///< Whether each pass reads its points again, a tile at a time.
  /// Whether each lane computes a block of rows on its own (blocks/block.h). Of the fields above,
  /// only `wavesM` then counts.
  int blocks = 0;
  /// The block's size along each of the rows' loops, innermost first.
  int block0 = 1, block1 = 1, block2 = 1, block3 = 1, block4 = 1;
  /// These two follow from the sizes.
  int vectorBytes = 16, addressBits = 32;

  static constexpr std::string_view kFamily = "rows";
  static std::span<const MemberField<Schedule>> table();

  [[nodiscard]] int waveCount() const { return wavesK * wavesM; }
  [[nodiscard]] int rowsInBlock() const { return block0 * block1 * block2 * block3 * block4; }
  [[nodiscard]] int tileK() const { return (alongM ? 1 : vector) * lanesK * wavesK * depth; }
  [[nodiscard]] int tileM(int waveSize) const {
    return (alongM ? vector : 1) * (waveSize / lanesK) * wavesM;
  }
  /// Of a tile of points.
  [[nodiscard]] TileLayout layout(int waveSize) const;
  /// Of a tile that has one k for each slice of a row.
  [[nodiscard]] TileLayout layoutOfSlices(int waveSize) const;

  /// Each field's name and value, after the `instruction` that every kernel's schedule names.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> fields() const;
  auto operator<=>(const Schedule&) const = default;
};

inline constexpr std::array kBlockFields = {&Schedule::block0, &Schedule::block1, &Schedule::block2,
                                            &Schedule::block3, &Schedule::block4};
inline constexpr int kMostThreads = 1024;

/// The part of a schedule that the user has fixed.
struct Constraints : FixedFields<Schedule> {
  /// Whether some fixed field has a meaning only with blocks, or only without.
  [[nodiscard]] bool needsBlocks() const;
  [[nodiscard]] bool forbidsBlocks() const;
};

}  // namespace lanewise::rows

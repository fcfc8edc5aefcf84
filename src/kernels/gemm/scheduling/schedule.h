#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/axis.h"
#include "support/error.h"
#include "target/staging.h"

namespace lanewise::gemm {

/// The operands whose loads ask the caches not to keep what they fetch.
enum class NonTemporal { Off, Lhs, Rhs, Both };

/// Every decision about one kernel that a user or the tuner can make. Its `Plan` follows from it.
/// docs/schedules.md describes the fields.
struct Schedule {
  std::string_view instruction;  ///< A mnemonic from the tables; empty for an elementwise kernel.
  bool swapOperands = false;
  PerAxis<int> tile = {1, 1, 1, 1};
  PerAxis<int> waves = {1, 1, 1, 1};
  int splitK = 1;
  int splitGroups = 1;
  /// If not 0, `splitK` is only the most slices, and work_map.h says which tiles get how many.
  int splitTail = 0;
  /// If not 0, only so many workgroups are launched for each unit, and each takes tile after tile.
  int persistent = 0;
  int stages = 2;
  int ldsBuffers = 1;
  bool prefetchFragments = false;
  bool drain = false;
  Path lhsPath = Path::Lds, rhsPath = Path::Lds;
  bool promoteResult = false;
  int groupM = 1;
  int dies = 1;
  PerAxis<bool> padded;
  int vectorBytes = 16;
  int addressBits = 32;
  NonTemporal nonTemporal = NonTemporal::Off;
  /// Whether the operands' group scales go to the sums, or else to each of their elements.
  bool scaleSums = false;

  /// Of the operand whose rows lie along `rows`.
  [[nodiscard]] Path path(Axis rows) const { return rows == Axis::M ? lhsPath : rhsPath; }
  [[nodiscard]] bool uses(Path path) const { return lhsPath == path || rhsPath == path; }
  [[nodiscard]] bool isNonTemporal(Axis rows) const {
    return nonTemporal == NonTemporal::Both ||
           nonTemporal == (rows == Axis::M ? NonTemporal::Lhs : NonTemporal::Rhs);
  }
  [[nodiscard]] int waveCount() const { return waves.m * waves.n * waves.k; }
  [[nodiscard]] bool splitsTail() const { return splitTail > 0 && splitK > 1; }
  /// The scratch that a split takes for each tile: tiles of partial sums, and counters.
  [[nodiscard]] int partialTiles() const { return splitK + counters() - 1; }
  [[nodiscard]] int counters() const { return splitGroups > 1 ? splitGroups + 1 : 1; }

  /// Each field's name and value.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> fields() const;
  /// `instruction=... swap_operands=on tile_m=128 ...`, which `Constraints::set` takes back.
  [[nodiscard]] std::string text() const;
  bool operator==(const Schedule&) const = default;
};

/// The numeric fields of a Schedule.
enum class Field {
  SwapOperands,
  TileM,
  TileN,
  TileK,
  WavesM,
  WavesN,
  WavesK,
  SplitK,
  Stages,
  LdsBuffers,
  PrefetchFragments,
  LhsPath,
  RhsPath,
  PromoteResult,
  GroupM,
  Dies,
  PadM,
  PadN,
  PadK,
  VectorBytes,
  AddressBits,
  SplitGroups,
  SplitTail,
  Drain,
  Persistent,
  NonTemporal,
  ScaleSums,
};
constexpr int kFieldCount = static_cast<int>(Field::ScaleSums) + 1;

int get(const Schedule& schedule, Field field);
void set(Schedule& schedule, Field field, int value);

enum class Preference { Auto, On, Off };

/// The part of a schedule that the user has fixed.
struct Constraints {
  std::string_view instruction;
  std::array<std::optional<int>, kFieldCount> values;
  Preference virtualDense = Preference::Auto;

  /// Takes FIELD=VALUE, or several with spaces or commas between them.
  Status set(std::string_view assignments);
  [[nodiscard]] const std::optional<int>& operator[](Field field) const {
    return values[static_cast<size_t>(field)];
  }
  [[nodiscard]] std::optional<int>& operator[](Field field) {
    return values[static_cast<size_t>(field)];
  }
  /// The fixed fields, as `set` takes them.
  [[nodiscard]] std::string text() const;
  /// `schedule` with the fixed fields put in.
  [[nodiscard]] Schedule over(Schedule schedule) const;
  bool operator==(const Constraints&) const = default;
};

}  // namespace lanewise::gemm

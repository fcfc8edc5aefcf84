#pragma once

#include "schedule/fields.h"
#include "target/instruction.h"

namespace lanewise::attention {

/// How workgroups share the queries, and waves a workgroup's tile. docs/attention.md describes the
/// fields.
///
/// A long prompt might have tiles of 128 queries, 32 for each of 4 waves along m, which all take
/// the same 64 keys per step from LDS. One new token has too few queries for that, so 4 waves along
/// k each load keys of their own straight into registers, and `split` workgroups share the rest.
struct Schedule {
  const Instruction* instruction = nullptr;  ///< Of both products. It follows from `side`.
  int side = 16;                             ///< The queries that one instruction takes.
  int tileM = 16, tileN = 16, tileK = 16;    ///< Queries, the values' columns, and keys per step.
  int wavesM = 1, wavesK = 1;
  /// Waves that divide the values' columns, and the depth of the first product. They add up their
  /// scores in LDS. That is for a head too long for one wave's registers.
  int wavesN = 1;
  int split = 1;         ///< Workgroups that share a query's keys.
  int path = 0;          ///< A `Path`, of the keys and the values.
  int buffers = 1;       ///< How many steps' tiles LDS holds.
  int stages = 2;        ///< One more than the steps whose loads are in flight.
  int queriesInLds = 0;  ///< Whether they are read again in each step, to spare registers.
  int sumsApart = 0;     ///< Whether they are in AGPRs, which leaves a wave twice the registers.

  static constexpr std::string_view kFamily = "attention";
  static std::span<const MemberField<Schedule>> table();

  [[nodiscard]] int waveCount() const { return wavesM * wavesN * wavesK; }
  /// Each field's name and value, after the `instruction` that every kernel's schedule names.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> fields() const;
  /// As `--set` takes it.
  [[nodiscard]] std::string text() const;
  bool operator==(const Schedule&) const = default;
};

using Constraints = FixedFields<Schedule>;

}  // namespace lanewise::attention

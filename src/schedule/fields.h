#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/arithmetic.h"
#include "support/error.h"

// A schedule is a list of named fields, which users read in `explain` and fix with `--set`. Each
// family of kernels has a table of its own. This is the text form that they share:
//
//   tile_m=128 lhs_path=lds drain=on
namespace lanewise {

/// A field holds a number or one of some words. Either way its value is an int.
struct FieldInfo {
  std::string_view name;
  int largest = 0;                          ///< Of a number, which starts at 1.
  std::span<const std::string_view> words;  ///< Empty for a number.

  [[nodiscard]] Result<int> parse(std::string_view text) const;
  [[nodiscard]] std::string print(int value) const;
};

constexpr std::array<std::string_view, 2> kOffOn = {"off", "on"};

struct Assignment {
  std::string field, value;
};

/// Commas, semicolons or blanks stand between assignments: "tile_m = 64; drain = on" has two.
Result<std::vector<Assignment>> parseAssignments(std::string_view text);

/// A field that is an int of a family's `Schedule`.
template <class Schedule>
struct MemberField : FieldInfo {
  int Schedule::* member;
  bool isPowerOfTwo = false;
};

/// The part of a schedule that the user has fixed. `Schedule::table()` gives its `MemberField`s,
/// whose names all start with `Schedule::kFamily`.
template <class Schedule>
class FixedFields {
 public:
  static bool owns(std::string_view field) {
    return field.starts_with(std::string(Schedule::kFamily) + "_");
  }

  Status set(const Assignment& assignment) {
    const std::span fields = Schedule::table();
    const auto field = std::ranges::find(fields, assignment.field, &FieldInfo::name);
    if (field == fields.end()) {
      return badInput("a schedule has no field '{}'", assignment.field)
          .note("those of {} are {}", Schedule::kFamily,
                fmt::join(fields | std::views::transform(&FieldInfo::name), ", "));
    }
    const int value = LW_TRY(field->parse(assignment.value));
    if (field->isPowerOfTwo && !isPowerOfTwo(value))
      return badInput("{} takes a power of two, not {}", field->name, value);
    values_[&*field] = value;
    return {};
  }

  /// Nothing if the field is free.
  [[nodiscard]] std::optional<int> operator[](int Schedule::* member) const {
    for (const auto& [field, value] : values_) {
      if (field->member == member) return value;
    }
    return std::nullopt;
  }

  /// The fixed fields, as `--set` takes them.
  [[nodiscard]] std::string text() const {
    const auto setting = [](const auto& entry) {
      return fmt::format("{}={}", entry.first->name, entry.first->print(entry.second));
    };
    return fmt::to_string(fmt::join(values_ | std::views::transform(setting), " "));
  }

 private:
  std::map<const MemberField<Schedule>*, int> values_;  ///< In the table's order.
};

}  // namespace lanewise

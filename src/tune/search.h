#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "compiler/compiler.h"
#include "schedule/tuning_store.h"
#include "tune/rig.h"

/// docs/tuning.md describes the search.
namespace lanewise {

struct Trial {
  enum class Outcome { Timed, Skipped, Failed };

  std::string schedule;        ///< As `Schedule::text`.
  std::optional<size_t> rank;  ///< 1 for the default. None if only the store proposed it.
  Outcome outcome = Outcome::Timed;
  std::string reason;  ///< Why it was not timed.
  double seconds = 0;
  Coverage coverage;
};

struct TunedKernel {
  std::string symbol, key;
  std::string guard;  ///< The sizes that it serves, in words.
  /// Those that it was timed at. A trial's time is the geometric mean over them.
  std::vector<std::vector<int64_t>> sizes;
  std::vector<Trial> trials;               ///< In the order in which they were made.
  size_t untried = 0;                      ///< For want of time.
  std::optional<TuningResult> remembered;  ///< What the store held at the end.

  /// Each is null if no such trial was timed.
  [[nodiscard]] const Trial* standard() const;
  [[nodiscard]] const Trial* best() const;
};

struct SearchOptions {
  /// Its `candidates` says how many schedules to try for each kernel.
  CompileOptions compile;
  /// No trial starts after this, but for a kernel's default and remembered schedules.
  double budgetSeconds = std::numeric_limits<double>::infinity();
  std::function<void(std::string activity, double fraction)> progress;
};

/// Tunes each contraction that runs at the rig's sizes, and remembers each improvement as it is
/// found. `untuned` is what `compileUntuned` gave.
Result<std::vector<TunedKernel>> tune(const Compilation& untuned, Rig& rig,
                                      const SearchOptions& options);

/// The same for each contraction that runs at any of the `sizes`, which come from the least work to
/// the most. Each is timed at up to three of its own, and checked at the least of those.
Result<std::vector<TunedKernel>> tune(const Compilation& untuned, const Rig& model,
                                      std::span<const std::vector<int64_t>> sizes,
                                      const SearchOptions& options);

/// As `compile` would with an empty store.
Result<Compilation> compileUntuned(std::string_view source, std::string_view fileName,
                                   CompileOptions options);

}  // namespace lanewise

#pragma once

#include "kernels/gemm/contraction.h"
#include "kernels/gemm/scheduling/scheduler.h"
#include "kernels/kernel_call.h"

namespace lanewise::gemm {

/// A contraction on its way to being a launch.
struct PendingKernel : KernelCall {
  Constraints constraints;
  /// The useful ones, where packing has rounded the extents up.
  std::optional<Expr> multiplyAdds;
  /// Goes before the best-ranked schedule.
  std::optional<Candidate> preferred;

  [[nodiscard]] lw::ContractionOp contraction() const { return lw::contractionOf(function); }
  [[nodiscard]] Problem problem() const { return problemOf(contraction()); }
  /// A copy in the same module, with `suffix` after its name. It prefers no schedule, since it is
  /// there to be made into another problem.
  [[nodiscard]] PendingKernel copy(std::string_view suffix) const;
  /// Whether the other's launches can serve for this one, given this one's buffers.
  [[nodiscard]] bool canShareWith(const PendingKernel& other) const;
};

/// The name under which a tuning result is stored. Users keep results, so a key that was ever
/// released must still be looked up: to put more into it, look up the new key and then this one.
std::string tuningKey(const Problem& problem, const Constraints& constraints, const Chip& chip);

/// The same, for the kernel that serves the cell of the `SizeGrid` which ends at the problem's
/// expected extents.
std::string cellKey(const Problem& problem, const Constraints& constraints, const Chip& chip);

/// One of those keys under which a result is stored for the problem, if there is any.
std::optional<std::string> tunedKey(Problem problem, const Constraints& constraints,
                                    const Chip& chip);

/// Nothing if the schedule, as `--set` takes it, is not legal for the problem.
std::optional<Candidate> candidateFor(const Problem& problem, const Target& target,
                                      std::string_view schedule);

}  // namespace lanewise::gemm

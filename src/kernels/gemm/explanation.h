#pragma once

#include <nlohmann/json_fwd.hpp>

#include "bundle/bundle.h"
#include "kernels/gemm/scheduling/scheduler.h"
#include "kernels/gemm/scheduling/work_map.h"

namespace lanewise::gemm {

/// Why one launch is as it is. With `Facts(problem, target, schedule.vectorBytes)`, `layoutsOf`
/// gives its layouts.
struct KernelReport {
  std::string symbol;
  std::string guard;  ///< In words; empty if it always runs.
  std::string key;    ///< The same for kernels that do the same work on the same chip.
  Problem problem;
  /// The chosen one, and then the runners-up. An elementwise kernel has no `plan.instruction`.
  std::vector<Candidate> candidates;
  /// Such as that operands were widened, or that a better schedule spilled.
  std::vector<std::string> notes;
  WorkMap<Expr> workMap;
};

/// That launch's part of what `lanewise explain` prints.
std::string explanationText(const KernelReport& kernel, const Launch& launch);
nlohmann::ordered_json explanationJson(const KernelReport& kernel, const Launch& launch);

}  // namespace lanewise::gemm

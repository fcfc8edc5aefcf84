#pragma once

#include <nlohmann/json.hpp>

#include "bundle/bundle.h"
#include "kernels/attention/cost.h"

namespace lanewise::attention {

/// Why one launch is as it is.
struct KernelReport {
  std::string symbol;
  std::string guard;  ///< In words; empty if it always runs.
  Problem problem;
  std::string key;                    ///< Of its tuning result.
  std::vector<Candidate> candidates;  ///< The chosen one, and then the runners-up.
  std::vector<std::string> notes;
};

/// That launch's part of what `lanewise explain` prints.
std::string explanationText(const KernelReport& kernel, const Launch& launch);
nlohmann::ordered_json explanationJson(const KernelReport& kernel, const Launch& launch);

}  // namespace lanewise::attention

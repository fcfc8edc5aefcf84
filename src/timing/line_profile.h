#pragma once

#include <vector>

#include "timing/profile.h"

namespace lanewise {

/// The figures of the instructions that one line of source became, summed.
struct LineProfile {
  SourcePlace source;
  int firstInstruction = 0;
  double executions = 0, conflictCycles = 0;
  std::array<double, kStalls> stalls = {};
};

/// The lines that ran, in the order of the kernel's own source, with what was inlined at its call.
/// Instructions of no known line are one entry, the first. Empty with no debug information.
std::vector<LineProfile> profileByLine(const LaunchProfile& launch);

}  // namespace lanewise

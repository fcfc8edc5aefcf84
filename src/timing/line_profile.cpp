#include "timing/line_profile.h"

#include <algorithm>
#include <map>

namespace lanewise {

std::vector<LineProfile> profileByLine(const LaunchProfile& launch) {
  std::map<std::pair<SourceLine, SourcePlace>, LineProfile> byPlace;
  for (const InstructionInfo& instruction : launch.kernel->instructions) {
    const int i = instruction.index;
    if (launch.executions[i] == 0) continue;
    const SourcePlace& source = instruction.source;
    const SourceLine& inKernel = source.caller.line != 0 ? source.caller : source.own;
    LineProfile& line = byPlace.try_emplace({inKernel, source}, source, i).first->second;
    line.executions += launch.executions[i];
    line.conflictCycles += launch.conflictCycles[i];
    if (!launch.modelled) continue;
    std::ranges::transform(line.stalls, launch.modelled->stalls[i], line.stalls.begin(),
                           std::plus());
  }
  std::vector<LineProfile> lines;
  lines.reserve(byPlace.size());
  for (auto& [place, line] : byPlace) lines.push_back(std::move(line));
  if (lines.size() == 1 && !lines.front().source.isKnown()) return {};
  return lines;
}

}  // namespace lanewise

#include "compiler/size_ranges.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringRef.h>

#include "bundle/binding.h"
#include "frontend/limits.h"
#include "schedule/fields.h"

namespace lanewise {
namespace {

Result<gemm::Interval> parseInterval(const Assignment& assignment) {
  const llvm::StringRef text = assignment.value;
  const auto [least, most] = text.split("..");
  gemm::Interval interval;
  if (!text.contains("..") || (!least.empty() && least.getAsInteger(10, interval.least)) ||
      (!most.empty() && most.getAsInteger(10, interval.most)) || interval.least < 0) {
    return badInput("expected a range such as {}=1..512, not '{}'", assignment.field,
                    assignment.value);
  }
  if (interval.most < std::max<int64_t>(interval.least, 1))
    return badInput("the range {}={} has no size above 0", assignment.field, assignment.value);
  const int64_t largest = most.empty() ? interval.least : interval.most;
  if (largest > kMaxAxisExtent) {
    return badInput("the range {}={} passes {}, the limit of a kernel's axis", assignment.field,
                    assignment.value, kMaxAxisExtent);
  }
  return interval;
}

}  // namespace

Status CompileOptions::setRanges(std::string_view text) {
  const Result<std::vector<Assignment>> all = parseAssignments(text);
  if (!all) return badInput("expected a range such as m=1..512, not '{}'", text);
  for (const Assignment& each : *all) ranges[each.field] = LW_TRY(parseInterval(each));
  return {};
}

std::string rangesText(const CompileOptions& options) {
  std::vector<std::string> words;
  words.reserve(options.ranges.size());
  for (const auto& [name, range] : options.ranges) {
    words.push_back(
        fmt::format("{}={}..{}", name, range.least,
                    range.most == gemm::Interval::kNoEnd ? "" : std::to_string(range.most)));
  }
  return fmt::to_string(fmt::join(words, ","));
}

Result<std::vector<gemm::Interval>> rangesFor(const Bundle& bundle, const CompileOptions& options) {
  std::vector<gemm::Interval> ranges(bundle.sizes.size());
  for (const auto& [name, range] : options.ranges) ranges[LW_TRY(findSize(bundle, name))] = range;
  return ranges;
}

}  // namespace lanewise

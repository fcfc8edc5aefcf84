#include "kernels/gemm/scheduling/streaming.h"

#include "kernels/gemm/scheduling/grid.h"
#include "kernels/gemm/scheduling/terms.h"

namespace lanewise::gemm {
namespace {

/// Of an operand's largest buffer, if each of its points is read once.
double streamedBytes(const Facts& facts, Axis rows) {
  const PerAxis<int64_t>& extents = facts.problem.expected;
  return double(extents.batch) * extents[rows] * extents.k * facts.operands[rows].mainBytesPerPoint;
}

/// Windows that overlap, and a batch that shares the operand, come back to the same elements.
bool repeatsElements(const Facts& facts, Axis rows) {
  const Transfer& read = *facts.operands[rows].main;
  if (facts.operands[rows].gathered ||
      (facts.problem.extents.batch != 1 && !read.access.offset.uses(Axis::Batch)))
    return true;
  const std::optional<int64_t> elements = read.access.elements.constant();
  return elements && 8 * streamedBytes(facts, rows) / partsAlong(facts.problem, rows) >
                         double(*elements) * bitsOf(read.type);
}

}  // namespace

NonTemporal nonTemporalOperands(const Facts& facts, const Schedule& schedule, const Plan& plan,
                                const Terms& terms) {
  if (!facts.architecture.favoursNonTemporalLoads) return NonTemporal::Off;
  const auto isStreamed = [&](Axis rows) {
    const Axis others = otherRows(rows);
    if (facts.problem.expected[others] > schedule.tile[others] ||
        streamedBytes(facts, rows) < double(facts.chip.l2BytesPerDie) ||
        repeatsElements(facts, rows))
      return false;
    const StepCost step =
        stepCostOf(facts, schedule, plan, Grid(facts, schedule, plan).resident, terms);
    return step.repeatedBytes[rows] < (terms.chipletReadCost - 1) * step.bytes[rows];
  };
  if (isStreamed(Axis::M)) return isStreamed(Axis::N) ? NonTemporal::Both : NonTemporal::Lhs;
  return isStreamed(Axis::N) ? NonTemporal::Rhs : NonTemporal::Off;
}

double costOfMemoryReads(const Facts& facts, const Schedule& schedule, const StepCost& step,
                         double allSteps, double bytes, const Terms& terms) {
  if (!facts.architecture.favoursNonTemporalLoads) return bytes;
  double once = 0, again = 0;
  for (const Axis rows : kRowAxes) {
    if (!schedule.isNonTemporal(rows)) continue;
    once += streamedBytes(facts, rows);
    again += step.repeatedBytes[rows] * allSteps;
  }
  const double kept = std::max(0.0, bytes - once);
  return bytes + kept * (terms.chipletReadCost - 1) + again;
}

}  // namespace lanewise::gemm

#include "kernels/gemm/scheduling/step_cost.h"

#include <algorithm>
#include <cmath>

#include "kernels/gemm/scheduling/terms.h"
#include "kernels/gemm/scheduling/warpgroups.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

/// A line is always lost once so many times the cache's reach has been fetched since its last use.
constexpr double kLostFrom = 4;

/// Vector instructions for each element. E5M2 is the upper half of an f16, but the other fp8 types
/// are decoded field by field.
int wideningCost(ElementType type) {
  return bitsOf(type) == 8 && infoOf(type).fractionBits > 0 && type != ElementType::F8E5M2 ? 7 : 1;
}

bool alternatesRows(const LinearLayout& fragment) {
  return std::ranges::any_of(fragment[Dim::Register],
                             [](Point basis) { return basis[Dim::K] == 0; });
}

/// The bytes of a row that the adjacent lanes of one load cover, that a wave's loads then go on to
/// cover at once, and that the whole step does.
struct Runs {
  double load, burst, step;
};

Runs runsOf(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows) {
  const OperandPlan& operand = plan.operands[rows];
  const TensorOrder& traffic = facts.operands[rows];
  const int lanes = facts.architecture.waveSize;
  const double bytes = traffic.mainBytesPerPoint;
  const int tile = schedule.tile[traffic.axis];
  const double step = std::min<double>(tile, facts.problem.expected[traffic.axis]) * bytes;
  if (traffic.packed) {
    const double whole =
        std::max<double>(lanes * operand.span * bytes, facts.architecture.cacheLineBytes);
    return {whole, whole, whole};
  }
  if (schedule.path(rows) != Path::Registers)
    return {std::min<double>(lanes * operand.span, powerOfTwoFactor(tile)) * bytes, step, step};
  if (traffic.axis != Axis::K) return {operand.instructionRows * bytes, step, step};
  const int slice = plan.instruction->k() * plan.instructionsPerSlice;
  const int loads =
      std::max(1, operand.fragmentElements * plan.instructionsPerSlice / operand.span);
  // Each wave along k has its own part of a line.
  const int together =
      schedule.waves.k > 1 ? 1 : slicesPerBurst(facts.architecture, schedule, plan.slices);
  const double line = facts.architecture.cacheLineBytes;
  // The loads of one instruction's fragment are never far apart.
  const double load = std::max(slice / loads, plan.instruction->k()) * bytes;
  return {load, std::clamp(line, slice * bytes, together * slice * bytes), step};
}

void addLoads(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows,
              const Terms& terms, StepCost& step) {
  const Architecture& architecture = facts.architecture;
  const OperandPlan& operand = plan.operands[rows];
  const TensorOrder& traffic = facts.operands[rows];
  const bool direct = schedule.path(rows) == Path::Registers;
  const double loads = double(operand.tileElements) / operand.span;
  const double laneBytes = operand.span * traffic.mainBytesPerPoint;
  const double piece = std::max(runsOf(facts, schedule, plan, rows).load, 1.0);
  const double pieces = direct && traffic.axis == Axis::K && !traffic.packed
                            ? operand.instructionRows
                            : architecture.waveSize * laneBytes / piece;
  // A dword that is not aligned passes twice. Each of the cache's sets looks up one line a cycle.
  const int passes = traffic.alignment < std::min<double>(laneBytes, kRegisterBytes) ? 2 : 1;
  const double laneCycles = passingCycles(architecture, architecture.waveSize);
  const double lookups = pieces * traffic.blocksOf(piece, architecture.cacheLineBytes) /
                         std::clamp(piece / architecture.cacheLineBytes, double(traffic.cacheSets),
                                    double(kCacheSets));
  const double all = loads * schedule.waveCount();
  const double sides = all * laneCycles * kRegisterBytes * operand.sideReads;
  const double passing = all * laneCycles * std::max<double>(laneBytes, kRegisterBytes);
  step.passingCycles += passing + sides;
  // Where a load takes only part of each line, one load waits for the lines and the next ones hit.
  const double hitting =
      std::max(passes * passing, all * lookups / architecture.computeUnitsPerUnit);
  const double lines = step.bytes[rows] / architecture.cacheLineBytes;
  const double touched = all * pieces * traffic.blocksOf(piece, architecture.cacheLineBytes);
  const double filling =
      step.bytes[rows] / terms.missBytesPerCycle / architecture.computeUnitsPerUnit;
  step.cacheCycles +=
      sides + std::max(hitting, filling + hitting * std::max(0.0, 1 - lines / touched));
  step.loads += loads * (1 + operand.sideReads);
  if (direct) {
    const Runs runs = runsOf(facts, schedule, plan, rows);
    const bool bursts = traffic.axis == Axis::K && !traffic.packed;
    step.burstShare = std::max({step.burstShare, 1.0 / plan.slices,
                                bursts ? runs.burst * schedule.waves.k / runs.step : 0});
  } else {
    // Rows that are transposed together are all free at once.
    step.burstShare =
        std::max(step.burstShare, (operand.depth - 1) / std::max(loads, 1.0) / plan.slices);
  }
}

/// Whole lines are fetched, and fetched again if the L1 has lost them.
void addFetches(const Facts& facts, const Schedule& schedule, const Plan& plan, double resident,
                const Terms& terms, StepCost& work) {
  const Architecture& architecture = facts.architecture;
  PerAxis<Runs> runs;
  PerAxis<double> used;
  const auto lines = [&](Axis rows, double run) {
    const int line = architecture.cacheLineBytes;
    return used[rows] * facts.operands[rows].blocksOf(run, line) * line / std::max(run, 1.0);
  };
  const double share = resident / (architecture.cacheBytes * architecture.computeUnitsPerUnit);
  double filled = 0;
  double filledInBursts = 0;
  for (const Axis rows : kRowAxes) {
    runs[rows] = runsOf(facts, schedule, plan, rows);
    used[rows] = std::min<double>(schedule.tile[rows], facts.problem.expected[rows]) *
                 schedule.tile.k * facts.operands[rows].bytesPerPoint;
    filled += share * lines(rows, runs[rows].step);
    filledInBursts += share * lines(rows, runs[rows].burst);
  }
  // The share of that which is fetched between two bursts that want one line.
  double between = 1.0 / plan.slices;
  for (const auto& [load, burst, step] : {runs.m, runs.n}) {
    if (burst < step) between = std::max(between, burst / step);
  }
  const auto lostAfter = [&](double caches) {
    return std::clamp((caches / terms.cacheReach - 1) / (kLostFrom - 1), 0.0, 1.0);
  };
  PerAxis<double>& bytes = work.bytes;
  for (const Axis rows : kRowAxes) {
    const auto [load, burst, step] = runs[rows];
    // Along k, the next step wants the rest of a line. Across it, only another workgroup does.
    const bool alongK = facts.operands[rows].axis == Axis::K;
    const double lost = alongK ? lostAfter(filled) : 1;
    bytes[rows] = std::lerp(used[rows], lines(rows, step), lost);
    // Waves on different compute units have different L1s, and so fetch a line that they share.
    const int others = architecture.computeUnitsPerUnit - 1;
    const double again = std::max(0.0, lines(rows, burst) - lines(rows, step));
    const double split = schedule.waves.k > 1 ? std::min(again, others * lines(rows, step)) : 0;
    bytes[rows] += std::max(split, lostAfter(between * filledInBursts) * again);
    if (schedule.path(rows) == Path::Registers) {
      const int readers = schedule.waves[otherRows(rows)] - 1;
      bytes[rows] +=
          used[rows] * std::max<double>(terms.sharedLineLoss * readers, std::min(readers, others));
    }
    work.repeatedBytes[rows] = bytes[rows] - (alongK ? used[rows] : lines(rows, step));
  }
}

void addArithmetic(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows,
                   StepCost& step) {
  const OperandPlan& operand = plan.operands[rows];
  const Operand& source = facts.problem.operand(rows);
  double perElement = source.arithmetic;
  if (!source.codes && bitsOf(source.type) != operand.elementBits)
    perElement += wideningCost(source.type);
  // After LDS, each wave decodes all that it multiplies.
  const bool isLate = schedule.path(rows) == Path::Async;
  const int laneRun = operand.fragmentElements * plan.instructionsPerSlice;
  step.arithmetic +=
      (operand.decoding + operand.decodingPerRun / (isLate ? laneRun : operand.span)) *
      (isLate ? operand.repeats * laneRun * plan.slices : operand.tileElements);
  if (facts.operands[rows].gathered) perElement += 4.0 / operand.span;
  if (operand.span * operand.elementBits / 8 >= kRegisterBytes && operand.depth > 1) {
    perElement += std::max(1, operand.elementBits / 16);
  }
  // Loads that are narrower than a register must be joined, with a permute for each but the first.
  if (const int bits = operand.span * operand.elementBits;
      schedule.path(rows) == Path::Registers && bits < 32)
    perElement += (1 - bits / 32.0) / operand.span;
  step.arithmetic += operand.tileElements * perElement;

  // A fragment that alternates between rows cannot be the registers of a wide read as they are.
  const bool isFirst = (rows == Axis::M) != schedule.swapOperands;
  if (plan.runAlongK > 0 && isFirst && alternatesRows(plan.instruction->lhs().layout)) {
    step.arithmetic += 2.0 * operand.repeats * plan.slices * plan.instructionsPerSlice *
                       operand.fragmentElements * operand.elementBits / 32;
  }
}

void addLds(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows,
            StepCost& step) {
  const Architecture& architecture = facts.architecture;
  const OperandPlan& operand = plan.operands[rows];
  const bool turned = facts.operands[rows].axis != Axis::K && !operand.transposingRead;
  const double writeBytes =
      std::min(16, (turned ? operand.depth : operand.span) * operand.stagedBits / 8);
  const double writes = operand.tileElements * operand.stagedBits / 8.0 / writeBytes;
  const double sliceBytes =
      operand.fragmentElements * plan.instructionsPerSlice * operand.stagedBits / 8.0;
  const double readBytes =
      std::min(operand.transposingRead && plan.runAlongK > 0 ? 8.0 : 16.0, sliceBytes);
  const double reads = plan.readsLds() ? 0 : operand.repeats * plan.slices * sliceBytes / readBytes;

  const auto passes = [&](double bytes, const LdsPhasesByWidth& phases) {
    return architecture.waveSize * std::max(bytes, 4.0) / (4.0 * phases.bytes16.banks);
  };
  const double least = architecture.waveSize / 32.0;
  // A write sends its address down the same bus as its data.
  // A copy in lane order does neither.
  const double write = schedule.path(rows) == Path::Async && architecture.copiesInLaneOrder
                           ? passes(writeBytes, architecture.ldsReads)
                           : std::max({2 * least, passes(writeBytes, architecture.ldsWrites),
                                       passes(writeBytes + 4, architecture.ldsReads)});
  const double waves = double(schedule.waveCount()) / architecture.computeUnitsPerUnit;
  step.ldsWriteCycles += waves * writes * write;
  step.ldsReadCycles += waves * reads * std::max(least, passes(readBytes, architecture.ldsReads));
  step.ldsBytes +=
      (writes * writeBytes + reads * readBytes) * schedule.waveCount() * architecture.waveSize;
  // A copy in lane order must be told its place in LDS, which takes as many slots as a write.
  const bool isFree = schedule.path(rows) == Path::Async && !architecture.copiesInLaneOrder;
  step.ldsAccesses += reads + (isFree ? 0 : writes);
}

void addScales(const Facts& facts, const Schedule& schedule, const Plan& plan, const Terms& terms,
               StepCost& step) {
  const Architecture& architecture = facts.architecture;
  const double waves = schedule.waveCount();
  for (const Axis rows : kRowAxes) {
    const ScalePlan& scale = plan.operands[rows].scale;
    const ScaleOrder& order = facts.scales[rows];
    const double passing =
        scale.loads * waves * passingCycles(architecture, architecture.waveSize * kRegisterBytes);
    // Where each row has its scales in a line of its own, a load looks many lines up.
    const int lines = !order.rowsApart || order.sharedBy > 1 ? 1
                      : scale.ldsBytes > 0                   ? architecture.waveSize
                                                             : plan.operands[rows].instructionRows;
    step.loads += scale.loads;
    step.passingCycles += passing;
    step.cacheCycles += std::max(passing, scale.loads * waves * lines / kCacheSets);
    // The operands have pushed those lines out by the next step.
    if (lines > 1 && scale.loads > 0) {
      step.cacheCycles +=
          double(std::min<int64_t>(schedule.tile[rows], facts.problem.expected[rows])) *
          architecture.cacheLineBytes / terms.missBytesPerCycle / architecture.computeUnitsPerUnit;
    }
    if (scale.ldsBytes == 0) continue;
    const double accesses = scale.loads + scale.perSlice * plan.slices / 2.0;
    step.ldsAccesses += accesses;
    step.ldsReadCycles +=
        accesses * waves / architecture.computeUnitsPerUnit * architecture.waveSize / 32;
  }
  if (!plan.addsScaledSums()) return;
  // A multiply-add for each sum, and a product for each pair of scales.
  const int pairs = plan.operands.m.scale.perSlice * plan.operands.n.scale.perSlice;
  step.arithmetic += plan.slices * (plan.accumulatorRegisters + pairs);
}

}  // namespace

StepCost stepCostOf(const Facts& facts, const Schedule& schedule, const Plan& plan, double resident,
                    const Terms& terms) {
  StepCost step{.products = double(plan.operands.m.repeats) * plan.operands.n.repeats *
                            plan.instructionsPerSlice * plan.slices};
  addFetches(facts, schedule, plan, resident, terms, step);
  for (const Axis rows : kRowAxes) {
    if (schedule.path(rows) == Path::Tensor) continue;
    addLoads(facts, schedule, plan, rows, terms, step);
    addArithmetic(facts, schedule, plan, rows, step);
    if (schedule.path(rows) != Path::Registers) addLds(facts, schedule, plan, rows, step);
  }
  if (plan.scaleUnit > 0) addScales(facts, schedule, plan, terms, step);
  if (plan.readsLds() && addsApart(plan) && !plan.addsScaledSums())
    step.arithmetic += plan.slices * plan.accumulatorRegisters;
  return step;
}

}  // namespace lanewise::gemm

#include "kernels/gemm/scheduling/register_estimate.h"

#include <algorithm>
#include <cmath>

#include "kernels/gemm/scheduling/warpgroups.h"
#include "target/warpgroup.h"

namespace lanewise::gemm {
namespace {

bool converts(const TensorOrder& traffic, const OperandPlan& operand) {
  return 8 * traffic.mainBytesPerPoint != operand.elementBits || operand.sideReads > 0 ||
         operand.decoding > 0;
}

/// An operand's loads in flight, their addresses, and what its prologue needs.
double loadRegisters(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows) {
  const OperandPlan& operand = plan.operands[rows];
  const TensorOrder& traffic = facts.operands[rows];
  if (schedule.path(rows) == Path::Tensor) return 0;
  const double loads = static_cast<double>(operand.tileElements) / operand.span;
  const double perLoad = std::ceil(operand.span * traffic.mainBytesPerPoint / kRegisterBytes);
  const int steps = std::max(schedule.stages - 1, 1);
  const double inFlight = schedule.path(rows) == Path::Async ? 0 : loads * steps;
  const double addresses = traffic.gathered                         ? 3 * loads
                           : schedule.path(rows) == Path::Registers ? operand.repeats
                                                                    : loads;
  const double total = inFlight * (perLoad + operand.sideReads) +
                       (converts(traffic, operand) ? 12 : 0) + (operand.depth > 1 ? 6 : 0);
  if (!facts.architecture.isReassembled) return total + addresses * schedule.addressBits / 32;

  // PTX has no 32-bit offset from a shared base, and a masked load selects a second address. ptxas
  // converts all the tiles in flight at once.
  const double converted =
      3.0 * operand.tileElements * steps * operand.elementBits / 8 / kRegisterBytes;
  return total + 2 * (addresses + inFlight) + (converts(traffic, operand) ? 12 + converted : 0);
}

/// Of one slice's fragments, unless they stay where they were loaded.
double sliceRegisters(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows) {
  const OperandPlan& operand = plan.operands[rows];
  if (schedule.path(rows) == Path::Registers && !converts(facts.operands[rows], operand)) return 0;
  return operand.repeats * std::ceil(operand.fragmentElements * plan.instructionsPerSlice *
                                     operand.elementBits / 8.0 / double{kRegisterBytes});
}

/// One operand's fragments stay for a whole slice, while the other's stream past them.
double fragmentRegisters(const Schedule& schedule, const Plan& plan, const PerAxis<double>& slice) {
  // Copies that replace a step start only once all of it is in registers.
  const bool copies = schedule.lhsPath == Path::Async || schedule.rhsPath == Path::Async;
  if (copies && plan.copyStage == schedule.ldsBuffers)
    return (slice.m + slice.n) * (plan.slices > 1 || schedule.prefetchFragments ? 2 : 1);
  const Axis held = slice.m < slice.n ? Axis::M : Axis::N;
  const double streamed = slice[otherRows(held)];
  const double few = std::min(streamed, 3 * streamed / plan.operands[otherRows(held)].repeats);
  if (!schedule.prefetchFragments) {
    return slice[held] * (plan.slices > 1 ? 1.5 : 1) +
           (schedule.ldsBuffers == 1 ? std::max(few, streamed * 0.75) : few);
  }
  // Fragments of several reads leave gaps when they are carried round the loop.
  const OperandPlan& rhs = plan.operands.n;
  const int gaps = rhs.fragmentElements * rhs.elementBits / 8 > kWidestLdsAccess ? 12 : 0;
  return gaps + 2 * slice[held] + streamed + (schedule.ldsBuffers == 1 ? few / 2 : 0);
}

/// Scales in flight and in use, and the partial sums that wait for them.
double scaleRegisters(const Schedule& schedule, const Plan& plan) {
  const bool copies = schedule.lhsPath == Path::Async || schedule.rhsPath == Path::Async;
  const int steps = std::max({schedule.stages - 1, copies ? plan.copyStage : 0, 1});
  double total = 0;
  for (const Axis rows : kRowAxes) {
    const OperandPlan& operand = plan.operands[rows];
    const ScalePlan& scale = operand.scale;
    total +=
        scale.loads * steps + (scale.ldsBytes > 0 ? scale.loads + scale.perSlice : scale.perSlice);
    if (schedule.path(rows) == Path::Async)
      total += operand.sideReads * operand.repeats * (1 + plan.slices * steps);
  }
  if (!plan.addsScaledSums()) return total;
  const int held = std::min(plan.operands.m.repeats, plan.operands.n.repeats);
  const int waiting = plan.instructionsPerSlice > 1 ? held + 3 : 3;
  return total + waiting * plan.instruction->result().layout.size(Dim::Register);
}

/// ptxas orders a loop as it likes: it hoists reads from far ahead among multiply-adds, and widens
/// the operands of an instruction that the chip lacks.
double reassemblyRegisters(const Schedule& schedule, const Plan& plan, double slice) {
  const int depth = schedule.tile.k / schedule.waves.k;
  if (plan.instruction->signature == Signature::Fma)
    return 32 + 3 * depth + slice * plan.slices / 2;
  if (!plan.instruction->isWidenedByAssembler) return 0;
  return std::max(32, depth / 4) + 3 * slice;
}

/// A `wgmma` needs none for its operands. ptxas takes the epilogue a few sums at a time.
int warpgroupRegisters(const Facts& facts, const Schedule& schedule, const Plan& plan) {
  double loop = 28 + scaleRegisters(schedule, plan);
  for (const Axis rows : kRowAxes) loop += loadRegisters(facts, schedule, plan, rows);
  const int width = schedule.tile[otherRows(stackedAxis(schedule.swapOperands))];
  if (addsApart(plan)) loop += std::min(width, kWidestShortSum) / 2.0;
  const auto reads = static_cast<int>(facts.problem.epilogue.reads.size());
  return std::max(static_cast<int>(loop), 40 + std::min(plan.accumulatorRegisters / 4, 32) * reads);
}

}  // namespace

int estimateRegisters(const Facts& facts, const Schedule& schedule, const Plan& plan) {
  if (plan.readsLds()) return warpgroupRegisters(facts, schedule, plan);
  double total = 20;
  PerAxis<double> slice;
  for (const Axis rows : kRowAxes) {
    total += loadRegisters(facts, schedule, plan, rows);
    slice[rows] = sliceRegisters(facts, schedule, plan, rows);
  }
  total += fragmentRegisters(schedule, plan, slice) + scaleRegisters(schedule, plan);
  if (facts.architecture.isReassembled) {
    total += reassemblyRegisters(schedule, plan, slice.m + slice.n);
  } else if (plan.operandLdsBytes(schedule) > 65536) {
    total += 12;  // An LDS instruction's offset has 16 bits, so what lies beyond needs addresses.
  }
  const double band = static_cast<double>(plan.bandRows) * schedule.tile[facts.result.axis] /
                      (schedule.waves.m * schedule.waves.n * facts.architecture.waveSize);
  const double tiles = static_cast<double>(facts.problem.epilogue.reads.size() + 1);
  return static_cast<int>(std::max(total, 24 + band * tiles / 2));
}

int registerMargin(const Facts& facts, const Schedule& schedule, const Plan& plan) {
  if (facts.architecture.isReassembled) {
    // ptxas works out the sizes and addresses of a long run of copies before it starts any.
    int copies = 0;
    for (const Axis rows : kRowAxes) {
      const OperandPlan& operand = plan.operands[rows];
      if (schedule.path(rows) == Path::Async) copies += operand.tileElements / operand.span;
    }
    // It widens the fp8 of a whole step at once.
    if (plan.instruction->isWidenedByAssembler && plan.slices > 4 &&
        plan.accumulatorRegisters >= 32)
      return facts.architecture.registersPerWave;
    // It also unrolls the loops that add up a split, and with two of them it runs out.
    return 4 * std::max(0, copies - (schedule.waveCount() == 1 ? 12 : 24)) +
           (schedule.splitGroups > 1 ? 2 * plan.partialsAtOnce * plan.accumulatorRegisters : 0);
  }
  int total = (plan.instruction->signature == Signature::Fma ? 24 : 0) + (schedule.drain ? 6 : 0);
  const OperandPlan& rhs = plan.operands.n;
  if (plan.operandLdsBytes(schedule) > 65536) total += 10;
  if (!schedule.prefetchFragments && rhs.fragmentElements * rhs.elementBits / 8 > kWidestLdsAccess)
    total += 16;
  // The first two steps are loaded together, with their addresses, before any reaches LDS.
  const int step = (plan.operands.m.ldsBytes + plan.operands.n.ldsBytes) / kRegisterBytes /
                   (schedule.waveCount() * facts.architecture.waveSize);
  if (facts.architecture.registersPerWave <= facts.architecture.generalRegisters)
    total += 2 * std::max(0, step - 32);
  // Loads in flight cannot be moved to close gaps between them, so very many waste a few.
  const double loading =
      loadRegisters(facts, schedule, plan, Axis::M) + loadRegisters(facts, schedule, plan, Axis::N);
  if (!plan.sumsApart) total += static_cast<int>(std::max(0.0, loading - 176));
  const int steps = std::max(schedule.stages - 1, 1);
  for (const Axis rows : kRowAxes) {
    const OperandPlan& operand = plan.operands[rows];
    const TensorOrder& traffic = facts.operands[rows];
    if (traffic.gathered)
      total += (steps - 1) * operand.tileElements / operand.span * schedule.addressBits / 32;
    if (converts(traffic, operand))
      total += steps * operand.tileElements * operand.elementBits / 8 / kRegisterBytes / 2;
  }
  return total;
}

}  // namespace lanewise::gemm

#include "kernels/gemm/scheduling/warpgroups.h"

#include "support/arithmetic.h"
#include "target/warpgroup.h"

namespace lanewise::gemm {
namespace {

/// What an exchange between waves is left where it cannot have the operands' room.
constexpr int kExchangeBytes = 16384, kFoldingBytes = 4096;

}  // namespace

bool formsWarpgroups(const Schedule& schedule) {
  const int waves = schedule.waves[stackedAxis(schedule.swapOperands)];
  return waves == schedule.waveCount() && waves % kWarpgroupWaves == 0 &&
         waves <= 2 * kWarpgroupWaves && !schedule.uses(Path::Registers);
}

int deepestSlice(const Instruction& instruction, int steps) {
  const auto whole = static_cast<int>(powerOfTwoFactor(steps));
  return instruction.sumBits ? std::min(whole, kDeepestShortSum / instruction.k()) : whole;
}

bool isReadyAsCopied(const Facts& facts, const Plan& plan, Axis rows) {
  const TensorOrder& traffic = facts.operands[rows];
  const OperandPlan& operand = plan.operands[rows];
  return operand.decoding == 0 && 8 * traffic.mainBytesPerPoint == operand.elementBits &&
         (traffic.axis == Axis::K || operand.elementBits == 16);
}

bool allowsTensorCopies(const Facts& facts, Axis rows) {
  // A map is of one buffer, and only the first of several parts is known to have one.
  const Problem& problem = facts.problem;
  const bool isOneTensor =
      rows == Axis::M ||
      (problem.columnGrain == 0 && (problem.parts == 1 || problem.extents.k.constant()));
  return facts.operands[rows].isTensor && isOneTensor && facts.rules.maxBytes == kWidestLdsAccess;
}

bool allowsOverlap(const Schedule& schedule, const Plan& plan) {
  const bool hasBarriers = schedule.uses(Path::Lds) || schedule.uses(Path::Async);
  return !addsApart(plan) && schedule.ldsBuffers >= (hasBarriers ? 3 : 2);
}

int warpgroupLdsBytes(const Facts& facts, const Schedule& schedule, const Plan& plan,
                      int epilogueBytes) {
  int64_t slot = 0;
  for (const Axis rows : kRowAxes) {
    const OperandPlan& operand = plan.operands[rows];
    const int parts = partsAlong(facts.problem, rows);
    slot += parts * roundUp(operand.ldsBytes / parts, kSwizzleAlignment) +
            roundUp(operand.scale.ldsBytes, kSwizzleAlignment);
  }
  const int ring = static_cast<int>(slot) * schedule.ldsBuffers;
  if (!schedule.uses(Path::Tensor)) return std::max(ring, epilogueBytes);
  // The loader fills the ring from the start, and in a persistent kernel never stops.
  const int beside = std::max(schedule.persistent > 0 ? std::min(epilogueBytes, kExchangeBytes) : 0,
                              facts.problem.folding.folds > 0 ? kFoldingBytes : 0);
  return kSwizzleAlignment + std::max(ring + beside, epilogueBytes);
}

}  // namespace lanewise::gemm

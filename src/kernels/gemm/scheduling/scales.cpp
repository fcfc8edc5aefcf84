#include "kernels/gemm/scheduling/scales.h"

#include <algorithm>
#include <numeric>

#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

int smallestGroup(const Problem& problem) {
  int group = 0;
  for (const Operand& operand : problem.operands) {
    if (operand.scale) group = std::gcd(group, operand.scale->group);
  }
  return group;
}

double decodingCost(const Codes& codes, ElementType to, bool isBare,
                    const Architecture& architecture) {
  const auto cost = [&](const Decoding& decoding, ElementType type) {
    // An fp8 that has no method is widened field by field.
    constexpr double kOneByOne = 7;
    const bool stays = decoding.encoding == Encoding::Float &&
                       (decoding.codes == type || type == ElementType::E2M1);
    return stays ? 0 : costOf(decoding, type, architecture).value_or(kOneByOne);
  };
  if (codes.decoding.encoding == Encoding::Halved)
    return cost(codes.decoding, *codes.decodedTo) + cost({*codes.decodedTo, Encoding::Float}, to);
  if (isBare) return cost(codes.decoding, to);
  Architecture withTables;
  withTables.fp8Conversions = architecture.fp8Conversions;
  return codes.arithmetic +
         *costOf(codes.decoding, *codes.decodedTo, codes.hasFloatScale ? withTables : architecture);
}

}  // namespace

bool takesScalesOf(const Instruction& instruction, const Problem& problem) {
  return instruction.takesScales() &&
         std::ranges::all_of(problem.operands, [](const Operand& each) {
           return !each.scale || (each.scale->isExponent && each.scale->group % kScaleBlock == 0);
         });
}

bool canScaleSums(const Instruction& instruction, const Problem& problem) {
  return takesScalesOf(instruction, problem) || smallestGroup(problem) % instruction.k() == 0;
}

void planDecoding(const Facts& facts, const Schedule& schedule, Axis rows, Plan& plan) {
  const Operand& source = facts.problem.operand(rows);
  OperandPlan& operand = plan.operands[rows];
  const bool leavesScale = source.scale && schedule.scaleSums;
  operand.sideReads = facts.operands[rows].sideReads;
  if (leavesScale) {
    const auto changes = [](const Transfer& read) { return read.access.offset.uses(Axis::K); };
    operand.sideReads -= static_cast<int>(std::ranges::count_if(source.scale->reads, changes));
  }
  operand.stagedBits = decodesAfterLds(source, schedule) ? bitsOf(source.codes->decoding.codes)
                                                         : operand.elementBits;
  if (!source.codes) return;
  operand.decoding =
      decodingCost(*source.codes, plan.instruction->operandFor(rows, schedule.swapOperands).type,
                   source.codes->isBare || leavesScale, facts.architecture);
  // The table of an E2M1's scaled magnitudes.
  constexpr double kTable = 15;
  const Codes& codes = *source.codes;
  const bool buildsTable = codes.decoding.codes == ElementType::U4 &&
                           codes.decoding.encoding == Encoding::Float && !codes.isBare &&
                           (codes.hasFloatScale || !facts.architecture.hasScaledConversions);
  operand.decodingPerRun =
      codes.ofZero + (leavesScale ? 0 : codes.ofScale) + (buildsTable ? kTable : 0);
}

Obstacle planSlices(const Facts& facts, const Schedule& schedule, int instructions, Plan& plan) {
  const Instruction& instruction = *plan.instruction;
  if (!schedule.scaleSums || !facts.problem.hasScales())
    return facts.problem.mustScaleSums() ? Obstacle::Scales : Obstacle::None;
  if (!canScaleSums(instruction, facts.problem)) return Obstacle::Scales;
  plan.scalesInInstruction = takesScalesOf(instruction, facts.problem);
  if (plan.scalesInInstruction) {
    plan.scaleUnit = kScaleBlock;
    plan.runAlongK = 0;
    return Obstacle::None;
  }
  plan.instructionsPerSlice =
      std::min<int>(smallestGroup(facts.problem) / instruction.k(), powerOfTwoFactor(instructions));
  plan.scaleUnit = plan.instructionsPerSlice * instruction.k();
  return Obstacle::None;
}

ScalePlan planScale(const Facts& facts, const Schedule& schedule, const Plan& plan, Axis rows) {
  if (plan.scaleUnit == 0 || !facts.problem.operand(rows).scale) return {};
  const OperandPlan& operand = plan.operands[rows];
  const ScaleOrder& order = facts.scales[rows];
  const int tile = schedule.tile[rows], depth = schedule.tile.k / plan.scaleUnit;
  const Dim own = (rows == Axis::M) != schedule.swapOperands ? Dim::M : Dim::N;
  const int rowsPerLane =
      plan.scalesInInstruction
          ? plan.instructionsPerSlice
          : 1 << basesAlong(plan.instruction->result().layout[Dim::Register], own).size();
  const int shared = static_cast<int>(std::min(order.sharedBy, powerOfTwoFactor(tile)));
  ScalePlan scale{.perSlice = std::min(operand.repeats * rowsPerLane, tile / shared * depth)};
  scale.loads = scale.perSlice * plan.slices;

  // Through LDS each is loaded once, and not once for each wave. Every lane must have one to write.
  const int threads = schedule.waveCount() * facts.architecture.waveSize;
  const auto perLane = static_cast<int>(powerOfTwoFactor(tile) * powerOfTwoFactor(depth) / threads);
  if (schedule.path(rows) == Path::Registers || order.sharedBy > 1 || perLane == 0) return scale;
  const int64_t extent = powerOfTwoFactor(order.axis == Axis::K ? depth : tile);
  scale.span = std::min<int>({order.run, perLane, static_cast<int>(extent)});
  scale.loads = tile * depth / threads / scale.span;
  scale.ldsBytes = tile * depth * (plan.scalesInInstruction ? 1 : 4);
  return scale;
}

}  // namespace lanewise::gemm

#include "kernels/gemm/rewrites/packed_scheduler.h"

#include "kernels/gemm/rewrites/packed_operand.h"
#include "kernels/gemm/scheduling/packing.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

constexpr std::array kFace = {Field::TileM, Field::TileN, Field::WavesM, Field::WavesN};

}  // namespace

Result<Candidate> PackedScheduler::bestFor(const Problem& problem, const Constraints& given) const {
  const std::string key =
      fmt::format("{} {} {}", problem.text(), given.text(), static_cast<int>(given.virtualDense));
  if (!best_.contains(key))
    best_.emplace(key, LW_TRY(rankSchedules(problem, target_, given, 1)).front());
  return best_.at(key);
}

Result<TileLayout> PackedScheduler::standIn(const Problem& problem, const Constraints& given,
                                            Axis rows, int run) const {
  const auto usable = usableInstructions(problem, target_, given);
  if (usable.empty()) return tl::unexpected(bestFor(problem, given).error());
  const auto [instruction, swapped] = usable.front();
  return packedOperand(*instruction, swapped, rows, std::max(instruction->m(), instruction->n()),
                       run);
}

Result<Candidate> PackedScheduler::choose(const Problem& problem, const Constraints& given) const {
  Candidate best = LW_TRY(bestFor(problem, given));
  const bool swapped = best.schedule.swapOperands;
  const Instruction& instruction = *best.plan.instruction;
  const PerAxis<Axis> axes = {.m = swapped ? Axis::N : Axis::M, .n = swapped ? Axis::M : Axis::N};
  if (given != Constraints()) return best;
  for (const Unrolling& unrolling :
       unrollings(*target_.architecture, instruction, problem.expected[axes.m],
                  problem.expected[axes.n])) {
    Schedule schedule = best.schedule;
    for (const auto& [own, size] :
         {std::pair(Axis::M, instruction.m()), {Axis::N, instruction.n()}}) {
      schedule.waves[axes[own]] = unrolling.waves[own];
      schedule.tile[axes[own]] = size * unrolling.instructions[own] * unrolling.waves[own];
    }
    const auto found = bestFor(problem, fixing(given, schedule, kFace));
    if (found && found->estimate.seconds < best.estimate.seconds) best = *found;
  }
  return best;
}

Result<Candidate> PackedScheduler::choosePacked(Problem problem, const Constraints& given,
                                                std::span<const Axis> axes) const {
  for (const Axis rows : axes) {
    const TileLayout tile = LW_TRY(standIn(problem, given, rows, packedRunOf(problem, rows)));
    Operand& operand = problem.operand(rows);
    PerAxis<Polynomial> counts = {problem.expected.batch};
    for (const Axis axis : kTileAxes)
      counts[axis] = ceilDiv(problem.expected[axis], tile.extent(axis));
    operand = {{.reads = {{packedAccess(tile, rows, counts), operand.type}}}, rows, operand.type};
  }
  return choose(problem, given);
}

TileLayout packedTileOf(const Candidate& choice, Axis rows, int run) {
  return packedOperand(*choice.plan.instruction, choice.schedule.swapOperands, rows,
                       choice.schedule.tile[rows], run);
}

Constraints fixing(Constraints constraints, const Schedule& schedule,
                   std::span<const Field> fields) {
  constraints.instruction = schedule.instruction;
  constraints[Field::SwapOperands] = static_cast<int>(schedule.swapOperands);
  for (const Field field : fields) constraints[field] = get(schedule, field);
  return constraints;
}

int packedRunOf(const Problem& problem, Axis rows) {
  return 128 / bitsOf(problem.operand(rows).type);
}

}  // namespace lanewise::gemm

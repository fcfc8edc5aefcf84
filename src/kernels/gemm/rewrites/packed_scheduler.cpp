#include "kernels/gemm/rewrites/packed_scheduler.h"

#include "kernels/gemm/rewrites/packed_operand.h"
#include "kernels/gemm/scheduling/packing.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {

Result<Candidate> PackedScheduler::bestFor(const Problem& problem, const Constraints& given,
                                           Effort effort) const {
  const std::string key =
      fmt::format("{} {} {} {}", problem.text(), given.text(), static_cast<int>(given.virtualDense),
                  static_cast<int>(effort));
  if (!best_.contains(key))
    best_.emplace(key, LW_TRY(rankSchedules(problem, target_, given, 1, effort)).front());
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
  return bestFor(problem, given);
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

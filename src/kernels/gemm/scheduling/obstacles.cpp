// Puts into words why a schedule cannot work.
#include "kernels/gemm/scheduling/plan.h"

namespace lanewise::gemm {
namespace {

Failure describe(Obstacle obstacle, const Facts& facts, const Schedule& schedule,
                 const Plan& plan) {
  const PerAxis<int>& tile = schedule.tile;
  const PerAxis<int>& waves = schedule.waves;
  const Architecture& architecture = facts.architecture;
  const std::string shape = fmt::format("a {}x{}x{} tile", tile.m, tile.n, tile.k);
  const std::string grid = fmt::format("{}x{}x{} waves", waves.m, waves.n, waves.k);
  switch (obstacle) {
    case Obstacle::None:
    case Obstacle::Instruction:
      return badInput("{} has no {} that multiplies {} by {} into {} exactly", architecture.name,
                      schedule.instruction, nameOf(facts.problem.operand(Axis::M).type),
                      nameOf(facts.problem.operand(Axis::N).type),
                      nameOf(facts.problem.accumulator))
          .note("`lanewise targets --json` lists each target's instructions");
    case Obstacle::Waves:
      return badInput("{} cannot form a workgroup", grid)
          .note("use powers of two, and at most {} waves", kMaxThreads / architecture.waveSize);
    case Obstacle::Warpgroups:
      return badInput("{} cannot run on {} with these paths", schedule.instruction, grid)
          .note("it needs 4 or 8 waves, all along {}, and both operands in LDS",
                schedule.swapOperands ? "n" : "m");
    case Obstacle::Tile:
      return badInput("{} is not a whole number of {} for each of {}", shape, schedule.instruction,
                      grid);
    case Obstacle::Scales:
      if (schedule.scaleSums) {
        return badInput("{} takes more along k than one group of scales has", schedule.instruction)
            .note("try an instruction with a shorter k");
      }
      return badInput("these operands reach so narrow an instruction only if their sums are scaled")
          .note("leave scale_sums on, or pass --strict");
    case Obstacle::Padding:
      return badInput("{} does not divide the problem, so its padding cannot be turned off", shape);
    case Obstacle::Split:
      return badInput("k has fewer than {} steps of {}", schedule.splitK, tile.k)
          .note("try a smaller split_k or tile_k");
    case Obstacle::SplitGroups:
      return badInput("{} slices do not make {} equal groups of two or more", schedule.splitK,
                      schedule.splitGroups)
          .note("split_groups must divide split_k, and be less than it");
    case Obstacle::Persistent:
      return badInput("persistent workgroups take whole tiles, so split_k must be 1");
    case Obstacle::Drain:
      return badInput(
                 "only a pipeline of two or more stages over a static k can be drained, and "
                 "not with split_tail")
          .note("try --set drain=off");
    case Obstacle::Pipeline:
      return badInput("stages={} does not go with lds_buffers={} and these paths", schedule.stages,
                      schedule.ldsBuffers)
          .note("{}", plan.readsLds() && schedule.prefetchFragments && schedule.stages > 1
                          ? "for wgmma, prefetch_fragments needs three buffers, or two with tensor "
                            "copies alone, and neither fp8 nor scaled sums"
                          : "one stage has one buffer and prefetches nothing; an async path needs "
                            "two buffers");
    case Obstacle::TensorCopy:
      return badInput("this operand cannot come by tensor copies on {}", architecture.name)
          .note(
              "that needs a wgmma of sm_90a, no prologue, and evenly spaced rows that are aligned "
              "to 16 bytes");
    case Obstacle::AsyncCopy:
      return badInput("this operand cannot be copied straight into LDS on {}", architecture.name)
          .note("{}",
                architecture.copiesInLaneOrder
                    ? "that needs no prologue, address_bits=32, rows of whole 16-byte "
                      "vectors, and one such vector for each lane in every tile"
                    : "that needs hardware support, no prologue, and rows aligned to 4 bytes");
    case Obstacle::SmallOperand:
      return badInput("{} has too few elements of an operand for {} to load it together", shape,
                      grid)
          .note("try a larger tile_k, fewer waves, or the registers path");
    case Obstacle::Lds:
      return badInput("{} needs {} bytes of LDS, but {} has {}", shape, plan.ldsBytes,
                      architecture.name, architecture.ldsBytesPerWorkgroup)
          .note("try --set {}",
                schedule.ldsBuffers > 1 ? "lds_buffers=1" : fmt::format("tile_k={}", tile.k / 2));
    case Obstacle::Registers: break;
  }
  return badInput("{} on {} needs about {} registers a lane, more than {} has for them", shape,
                  grid, plan.registers, architecture.name)
      .note("try a smaller tile or fewer stages");
}

}  // namespace

Result<Plan> checkedPlan(const Facts& facts, const Schedule& schedule) {
  Plan plan{.instruction = facts.problem.multiplies() ? findInstruction(facts, schedule) : nullptr};
  const Obstacle obstacle = makePlan(facts, schedule, plan);
  if (obstacle != Obstacle::None) return describe(obstacle, facts, schedule, plan);
  return plan;
}

}  // namespace lanewise::gemm

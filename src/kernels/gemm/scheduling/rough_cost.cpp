// A time from a tiling alone, quick enough to give to tens of thousands.
#include "kernels/gemm/scheduling/cost.h"
#include "kernels/gemm/scheduling/step_cost.h"
#include "support/arithmetic.h"
#include "target/rates.h"

namespace lanewise::gemm {
namespace {

/// From L2 to an L1, at best.
constexpr int kFillBytesPerCycle = 64;

}  // namespace

double roughEstimate(const Facts& facts, const Tiling& tiling) {
  const Instruction& instruction = *tiling.instruction;
  const PerAxis<int64_t>& extents = facts.problem.expected;
  const PerAxis<int>& tile = tiling.tile;
  const Architecture& architecture = facts.architecture;
  const int64_t workgroups =
      extents.batch * ceilDiv(extents.m, tile.m) * ceilDiv(extents.n, tile.n) * tiling.splitK;
  const double perUnit = ceilDiv(workgroups, facts.chip.units);
  const double depth = roundUp(ceilDiv(extents.k, tiling.splitK), instruction.k());
  const double face = double(tile.m) * tile.n;
  const double matrix = face * sustainedCycles(instruction) / architecture.simdsPerUnit /
                        (instruction.m() * instruction.n() * instruction.k());
  double cache = 0;
  double lds = 0;
  double memory = 0;
  for (const Axis rows : kRowAxes) {
    memory +=
        double(extents.batch) * extents[rows] * extents.k * facts.operands[rows].bytesPerPoint;
    const double bytes = tile[rows] * facts.operands[rows].bytesPerPoint;
    const int readers =
        tiling.waves[otherRows(rows)] / (instruction.readsLds() ? kWarpgroupWaves : 1);
    cache += bytes * std::min(1.0, double(extents[rows]) / tile[rows]) / kFillBytesPerCycle;
    if (readers > 1) lds += bytes * (readers + 1) / (4 * architecture.ldsReads.bytes16.banks);
  }
  const double accumulatorCycles =
      face * bitsOf(instruction.result().type) / 8 / kFillBytesPerCycle;
  double cycles = perUnit * (depth * blend(matrix, std::max(1.5 * cache, lds), 8) + 100);
  // Softly, so that where memory sets the pace, those that ask least of the rest still come first.
  cycles = blend(cycles, memory / facts.chip.memoryBytesPerSecond * facts.chip.sustainedHertz, 2);
  if (tiling.splitK > 1)
    cycles += (double(tiling.splitK) / tiling.splitGroups + tiling.splitGroups + perUnit) *
                  accumulatorCycles +
              (tiling.splitGroups > 1 ? 3000 : 2000);
  // With fewer waves than SIMDs on the face, the rest must split k and add up afterwards.
  const int waves = tiling.waves.m * tiling.waves.n;
  if (waves < architecture.simdsPerUnit) cycles += perUnit * accumulatorCycles * 2 / waves;
  return cycles / facts.chip.sustainedHertz;
}

}  // namespace lanewise::gemm

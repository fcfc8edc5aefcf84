// A workgroup starts, loops and ends. Each part takes as long as the slowest of the resources that
// it needs, and a little longer where several come close. Cycles are of the boost clock, and the
// time is stretched afterwards if the chip would draw too much power.
#include "kernels/gemm/scheduling/cost.h"

#include <algorithm>
#include <cmath>

#include "kernels/gemm/scheduling/grid.h"
#include "kernels/gemm/scheduling/step_cost.h"
#include "kernels/gemm/scheduling/terms.h"
#include "kernels/gemm/scheduling/work_map.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

constexpr int kSectorBytes = 64;
/// What a store takes of the L2 over a load, as measured on chiplets and on single dies.
constexpr double kChipletStoreCost = 2.19, kStoreCost = 1.12;
/// Counting and branching, in a step of a loop that is drained and of one that is not.
constexpr int kDrainedStepSlots = 6, kStepSlots = 13;

/// The workgroups that the busiest unit runs side by side.
struct Round {
  double resident;
  double crowd;    ///< The chip's workgroups, for each of these.
  double latency;  ///< Of a load, with no queue.
};

struct Phases {
  double start, loop, end;
};

/// Bytes a cycle, for the whole chip.
struct Rates {
  double l2, l2Stores, lastLevel, memory, writeBack;

  Rates(const Chip& chip, const Terms& terms)
      : l2(chip.l2BytesPerSecond / chip.peakHertz),
        l2Stores(l2 / (chip.dies > 1 ? kChipletStoreCost : kStoreCost)),
        lastLevel(chip.lastLevelBytesPerSecond / chip.peakHertz),
        memory(chip.memoryBytesPerSecond / chip.peakHertz),
        writeBack(lastLevel / (chip.dies > 1 ? terms.chipletWriteCost : 1)) {}
};

/// Of an operand's largest buffer, if each of its points is read once.
double streamedBytes(const Facts& facts, Axis rows) {
  const PerAxis<int64_t>& extents = facts.problem.expected;
  return double(extents.batch) * extents[rows] * extents.k * facts.operands[rows].mainBytesPerPoint;
}

class Estimator {
 public:
  Estimator(const Facts& facts, const Schedule& schedule, const Plan& plan, const Terms& terms)
      : facts_(facts),
        schedule_(schedule),
        plan_(plan),
        terms_(terms),
        architecture_(facts.architecture),
        chip_(facts.chip),
        extents_(facts.problem.expected),
        rates_(chip_, terms),
        grid_(facts, schedule, plan),
        step_(stepCostOf(facts, schedule, plan, grid_.resident, terms)),
        steps_(ceilDiv(grid_.tiles.k, schedule.splitK)),
        reads_(grid_.reads()),
        l2Latency_(chip_.l2LatencySeconds * chip_.peakHertz),
        latency_(chip_.memoryLatencySeconds * chip_.peakHertz * terms.coldLatency) {
    for (const Axis rows : kRowAxes) {
      const double bytes = step_.bytes[rows];
      const double height = std::min<double>(schedule.tile[rows], extents_[rows]);
      stepBytes_ += bytes;
      averageStepBytes_ += bytes * extents_[rows] / (grid_.tiles[rows] * height);
    }
    chargeAllocation();
  }

  /// With `tail`, the tiles that `map` cuts are summed as that estimator's schedule sums them.
  [[nodiscard]] Estimate run(const Estimator* tail = nullptr,
                             const WorkMap<int64_t>& map = {}) const {
    const double hertz = chip_.peakHertz;
    const double perStep = grid_.perUnit * steps_ / hertz;
    const double points = double(extents_.batch) * extents_.m * extents_.n;
    const double partials = schedule_.splitK > 1 ? points * schedule_.partialTiles() *
                                                       bitsOf(facts_.problem.accumulator) / 8
                                                 : 0;
    const double written = points * facts_.result.bytesPerPoint + partials;
    const double l2 = averageStepBytes_ * allSteps() / rates_.l2 + written / rates_.l2Stores;
    const double outer =
        std::max({reads_.fromMemory / rates_.memory + written * hertz / chip_.memoryBytesPerSecond,
                  (reads_.pastL2 + partials) / rates_.lastLevel, written / rates_.writeBack});
    Estimate result{.matrixSeconds = matrixCycles(grid_.resident) / grid_.resident * perStep,
                    .ldsSeconds = (step_.ldsReadCycles + step_.ldsWriteCycles) * perStep,
                    .cacheSeconds = std::max(step_.cacheCycles * perStep, l2 / hertz),
                    .memorySeconds = outer / hertz,
                    .latencySeconds =
                        (steps_ / depth() + 1) * latency_ / hertz * grid_.perUnit / grid_.resident,
                    .workgroups = grid_.workgroups,
                    .rounds = double(grid_.workgroups) / (chip_.units * plan_.workgroupsPerUnit)};
    for (const Axis axis : kTileAxes) {
      result.usefulShare *=
          double(extents_[axis]) / double(grid_.tiles[axis] * schedule_.tile[axis]);
    }
    double rounds = allRounds(tail ? map.whole : grid_.workgroups, !tail);
    if (tail) {
      rounds += tail->allRounds(map.cut * map.slices, true);
      result.workgroups = map.workgroups();
    }
    const double cycles = blend(rounds, std::max(l2, outer) + latency_, 2 * terms_.pipesOverlap);
    result.seconds = chip_.launchSeconds + throttled(cycles) / hertz;
    return result;
  }

 private:
  /// A line from memory costs more if the last level keeps it. One that no cache keeps comes from
  /// memory again each time that the L1 has lost it.
  void chargeAllocation() {
    if (!architecture_.favoursNonTemporalLoads) return;
    double once = 0, again = 0;
    for (const Axis rows : kRowAxes) {
      if (!schedule_.isNonTemporal(rows)) continue;
      once += streamedBytes(facts_, rows);
      again += step_.repeatedBytes[rows] * allSteps();
    }
    const double kept = std::max(0.0, reads_.fromMemory - once);
    reads_.fromMemory += kept * (terms_.chipletReadCost - 1) + again;
  }

  [[nodiscard]] int count(Path path) const {
    return int(schedule_.lhsPath == path) + int(schedule_.rhsPath == path);
  }
  /// Of all the workgroups.
  [[nodiscard]] double allSteps() const {
    return double(grid_.tiles.k) * grid_.workgroups / schedule_.splitK;
  }
  /// The steps whose loads are in flight.
  [[nodiscard]] double depth() const {
    return std::max(count(Path::Async) == 2 ? plan_.copyStage : schedule_.stages - 1, 1);
  }
  /// The steps from when the last load of one starts to when it is needed. A load into registers
  /// has its full depth, but a copy has to arrive with all the others, a slice before its step.
  [[nodiscard]] double slack() const {
    if (count(Path::Async) < 2 || !architecture_.copiesInLaneOrder) return depth();
    const double early = schedule_.prefetchFragments ? 1.0 / plan_.slices : 0;
    return std::max(depth() - (1 + early) / 2, 0.5);
  }
  [[nodiscard]] double wavesPerSimd(double resident) const {
    return std::ceil(resident * schedule_.waveCount() / architecture_.simdsPerUnit);
  }
  [[nodiscard]] double throughFirstCache(double bytes) const {
    return bytes / terms_.missBytesPerCycle / architecture_.computeUnitsPerUnit;
  }

  [[nodiscard]] double matrixCycles(double resident) const {
    // RDNA issues multiply-adds in pairs, where a loop gives LLVM enough to choose from.
    const Instruction& instruction = *plan_.instruction;
    const bool paired = instruction.signature == Signature::Fma && instruction.cycles == 1 &&
                        architecture_.pairsMultiplyAdds && count(Path::Lds) == 2 &&
                        plan_.instructionsPerSlice >= 4 && plan_.slices > 2;
    return wavesPerSimd(resident) * step_.products * instruction.cycles / (paired ? 2 : 1);
  }

  /// The chip's limit is what it draws at its sustained clock, in a product of large tiles whose
  /// matrix pipes never rest.
  [[nodiscard]] double throttled(double cycles) const {
    constexpr double kLargeTileBytes = 128;  // In a cycle of that product's matrix pipes.
    const Instruction& instruction = *plan_.instruction;
    const double matrix = step_.products * instruction.cycles * schedule_.waveCount() /
                          architecture_.simdsPerUnit *
                          (instruction.m() > 16 ? terms_.largeFaceEnergy : 1);
    // A busy vector unit is taken to draw as much as a busy matrix pipe.
    const double vector = step_.arithmetic * architecture_.issueCycles * schedule_.waveCount() /
                          architecture_.simdsPerUnit;
    const double bytes = step_.ldsBytes + 2 * averageStepBytes_;
    const double energy = (matrix + vector + terms_.unitEnergy * bytes) * allSteps() / chip_.units /
                          (1 + terms_.unitEnergy * kLargeTileBytes);
    const double draw = energy / (cycles + chip_.launchSeconds * chip_.peakHertz);
    const double slowdown =
        std::pow(draw, 1 / (1 + terms_.voltagePower)) * chip_.peakHertz / chip_.sustainedHertz;
    return cycles * std::max(1.0, slowdown);
  }

  /// For the L2s and the levels beyond to deliver one step to each workgroup of a round.
  [[nodiscard]] double chipCycles(const Round& round) const {
    const double share = round.crowd / (grid_.workgroups * steps_);
    return round.resident * std::max({averageStepBytes_ * round.crowd / rates_.l2,
                                      reads_.pastL2 * share / rates_.lastLevel,
                                      reads_.fromMemory * share / rates_.memory});
  }

  /// The cycles of a step that waits for `waits` latencies in turn. They grow with the share of
  /// that very step for which the chip is busy.
  [[nodiscard]] double waitingCycles(double latency, double waits, double chip) const {
    const double bare = latency * waits;
    return (bare + std::sqrt(bare * (bare + 4 * terms_.queueing * chip))) / 2;
  }

  /// For one step to reach each workgroup of a round, however early it is asked for.
  [[nodiscard]] double supplyCycles(const Round& round) const {
    const double chip = chipCycles(round);
    // A line has its place in the L1 from when it is asked for.
    const double places =
        round.resident * stepBytes_ / architecture_.computeUnitsPerUnit / architecture_.cacheBytes;
    const double latency =
        std::lerp(round.latency, l2Latency_,
                  (step_.repeatedBytes.m + step_.repeatedBytes.n) / std::max(stepBytes_, 1.0));
    return blend(std::max(chip, round.resident * step_.cacheCycles),
                 waitingCycles(latency, places, chip), terms_.pipesOverlap);
  }

  /// For which a workgroup stands still in each step, at barriers and for its first fragments.
  [[nodiscard]] double waitCycles() const {
    if (step_.ldsReadCycles == 0) return 0;
    const double barrier = terms_.barrierCycles;
    // With fragments read ahead, a slice of products goes on while the only buffer is refilled.
    const double slice =
        schedule_.prefetchFragments && plan_.slices > 1 ? matrixCycles(1) / plan_.slices : 0;
    const double writing =
        schedule_.ldsBuffers == 1
            ? std::max(0.0, 2 * barrier + terms_.exposedLds * step_.ldsWriteCycles - slice)
            : 0;
    const double fill = barrier + terms_.exposedLds * step_.ldsReadCycles / plan_.slices;
    const double cover = schedule_.prefetchFragments ? matrixCycles(1) / plan_.slices : 0;
    return barrier / 2 + writing + std::max(0.0, fill - cover);
  }

  /// For a round's workgroups to take one step, if their loads were always there.
  [[nodiscard]] double computeCycles(double resident) const {
    const double waves = wavesPerSimd(resident);
    const int slot = architecture_.issueCycles;
    // Only a matrix core of its own leaves the vector unit free meanwhile.
    const bool sharesUnit =
        architecture_.matrixOccupiesVectorUnit || bitsOf(plan_.instruction->lhs().type) >= 32;
    const double arithmetic = step_.arithmetic * slot;
    const double matrix = matrixCycles(resident) / waves;
    const double vector =
        sharesUnit ? matrix + arithmetic
                   : blend(matrix, arithmetic + step_.products * slot, terms_.vectorOverlap);
    // A wave issues one instruction at a time, of whatever kind.
    const double others = terms_.slotsPerAccess * (step_.ldsAccesses + step_.loads) +
                          (schedule_.drain ? kDrainedStepSlots : kStepSlots);
    const double issue = (step_.products + others) * slot + arithmetic;
    const double lds = resident * (step_.ldsReadCycles + step_.ldsWriteCycles);
    const double pipes = blend(std::max(waves * vector, issue), lds, terms_.pipesOverlap);
    // Two workgroups may well wait at the same time, but more seldom do.
    return pipes + waitCycles() / std::max(1.0, resident - 1);
  }

  [[nodiscard]] double stepCycles(const Round& round, double compute, double supply) const {
    if (schedule_.stages == 1) return compute + round.latency + supply / round.resident;
    // Registers are refilled only once they are free, so part of each trip has no loads under way.
    const double idle = terms_.lateRefill * compute / round.resident * step_.burstShare;
    const double flight = waitingCycles(round.latency + idle, 1 / slack(), chipCycles(round));
    return blend(blend(compute, supply, terms_.pipesOverlap), flight, terms_.latencyOverlap);
  }

  /// To work out and store a tile, sending `waste` bytes for each one of it.
  [[nodiscard]] double storeCycles(const Round& round, double bytesPerPoint, double waste,
                                   double slotsPerPoint) const {
    const double points = std::min<double>(schedule_.tile.m, extents_.m) *
                          std::min<double>(schedule_.tile.n, extents_.n);
    const double threads = schedule_.waveCount() * architecture_.waveSize;
    const double perLane = schedule_.tile.m * schedule_.tile.n / threads;
    const double sent = points * bytesPerPoint * waste;
    const double stores = perLane / plan_.storeSpan;
    const double unit =
        std::max(throughFirstCache(sent), passingCycles(architecture_, 4 * stores * threads));
    const double l2 = sent * round.crowd / rates_.l2Stores;
    const double issue = (perLane * slotsPerPoint + 2 * stores) * architecture_.issueCycles;
    return blend(round.resident * std::max(unit, l2), issue * wavesPerSimd(round.resident),
                 terms_.endsOverlap);
  }

  /// What the stores of the result send, for each byte of it: whole sectors.
  [[nodiscard]] double sectorWaste() const {
    const TensorOrder& result = facts_.result;
    const double piece = plan_.storeSpan * plan_.storeLanes * result.mainBytesPerPoint;
    if (result.packed) return 1;
    return result.blocksOf(piece, kSectorBytes) * kSectorBytes / std::max(piece, 1.0);
  }

  /// For a tile to go into LDS and come out again, band by band.
  [[nodiscard]] double exchangeCycles(double resident, double bytesPerPoint) const {
    constexpr double kBytesPerCycle = 56, kBarriersPerBand = 4;
    const double bands = schedule_.tile[otherRows(facts_.result.axis)] / double(plan_.bandRows);
    const double bytes = bytesPerPoint * schedule_.tile.m * schedule_.tile.n;
    return bands * kBarriersPerBand * terms_.barrierCycles +
           resident * bytes / kBytesPerCycle / architecture_.computeUnitsPerUnit;
  }

  [[nodiscard]] double epilogueCycles(const Round& round) const {
    const ScalarProgram& epilogue = facts_.problem.epilogue;
    const double bytes = facts_.result.bytesPerPoint;
    const double slots =
        terms_.slotsPerResult * (1 + epilogue.arithmetic) + (plan_.sumsApart ? 1 : 0);
    return storeCycles(round, bytes, sectorWaste(), slots) +
           (schedule_.promoteResult ? exchangeCycles(round.resident, bytes) : 0) +
           (epilogue.reads.empty() ? 0 : latency_) + l2Latency_;
  }

  /// For what a round stores to leave the L2s.
  [[nodiscard]] double flushCycles(const Round& round, double bytesPerPoint) const {
    const double points = double(extents_.m) * extents_.n / double(grid_.tiles.m * grid_.tiles.n);
    return points * bytesPerPoint * round.resident * round.crowd / rates_.writeBack;
  }

  /// Of what every die must see.
  [[nodiscard]] double coherentLatency() const {
    return chip_.dies > 1 ? std::lerp(l2Latency_, latency_, kLastLevelDistance) : l2Latency_;
  }

  /// For a round to store its partial sums where all can see them, and bump the counters.
  [[nodiscard]] double arrivalCycles(const Round& round) const {
    const double bytes = bitsOf(facts_.problem.accumulator) / 8.0;
    const double stored = storeCycles(round, bytes, 1, 0);
    return (chip_.dies > 1 ? std::max(stored, flushCycles(round, bytes)) : stored) +
           2 * coherentLatency() + terms_.meetingCycles;
  }

  /// For the last of `count` to arrive to add up all their sums.
  [[nodiscard]] double summingCycles(int count, double crowd) const {
    const double bytes = std::min<double>(schedule_.tile.m, extents_.m) * schedule_.tile.n *
                         bitsOf(facts_.problem.accumulator) / 8 * count;
    return ceilDiv(count, plan_.partialsAtOnce) * coherentLatency() +
           std::max(throughFirstCache(bytes), bytes * crowd / rates_.lastLevel);
  }

  /// From the last step of a round to its end.
  [[nodiscard]] double endCycles(const Round& round, bool isLast) const {
    double cycles = 0;
    if (schedule_.waves.k > 1) {
      cycles += exchangeCycles(round.resident,
                               schedule_.waves.k * bitsOf(facts_.problem.accumulator) / 8.0);
    }
    if (schedule_.splitK == 1) {
      const double flush = isLast ? flushCycles(round, facts_.result.bytesPerPoint) : 0;
      return cycles + std::max(epilogueCycles(round), flush);
    }
    const int members = schedule_.splitK / schedule_.splitGroups;
    const double workgroups = round.resident * round.crowd;
    const Round finishers{1, std::max(1.0, workgroups / schedule_.splitK)};
    double summing = summingCycles(members, finishers.crowd) + epilogueCycles(finishers);
    if (schedule_.splitGroups > 1) {
      summing += arrivalCycles(finishers) + summingCycles(schedule_.splitGroups, finishers.crowd);
    }
    return cycles + arrivalCycles(round) + summing / (isLast ? 1 : schedule_.splitK);
  }

  /// Adding up the waves along k takes the SIMDs from the products, whatever else they hold.
  [[nodiscard]] double exchangeArithmetic(const Round& round) const {
    if (schedule_.waves.k == 1 || architecture_.issueCycles > 1) return 0;
    return 3 * wavesPerSimd(round.resident) * plan_.accumulatorRegisters;
  }

  [[nodiscard]] Phases phasesOf(const Round& round, bool isLast) const {
    const double compute = computeCycles(round.resident);
    const double supply = supplyCycles(round);
    const double ahead = std::min(steps_, depth() + (count(Path::Registers) < 2 ? 1 : 0));

    // A wave multiplies nothing until it has issued the loads that fill its pipeline, and the first
    // cache lets only so many wait.
    const double waiting = supply * architecture_.cacheBytes * architecture_.computeUnitsPerUnit /
                           std::max(stepBytes_ * round.resident, 1.0);
    const double filling = std::max(supply, ahead * supply - waiting);
    const double start = terms_.startCycles + round.latency + filling + step_.ldsWriteCycles;

    // A loop that is not drained still issues the loads that lie past the end.
    const bool drained = schedule_.drain || steps_ <= depth() + 1;
    const double dead = drained ? 0 : round.resident * step_.passingCycles;
    const double tail = blend(compute, dead, terms_.pipesOverlap);
    const double loop = (steps_ - ahead) * stepCycles(round, compute, supply) + ahead * tail;
    // The last step to arrive has yet to be multiplied.
    const double total = std::max(loop, steps_ * supply - filling + compute / round.resident);
    return {start, total + exchangeArithmetic(round), endCycles(round, isLast)};
  }

  [[nodiscard]] double allRounds(int64_t workgroups, bool endsLaunch) const {
    const double rounds = std::ceil(ceilDiv(workgroups, chip_.units) / grid_.resident);
    const double left = workgroups - (rounds - 1) * grid_.resident * chip_.units;
    const double lastResident = std::ceil(left / chip_.units);
    const double warm = grid_.perUnit > grid_.resident
                            ? std::lerp(l2Latency_, latency_, grid_.warmDistance(reads_))
                            : latency_;
    const Phases last = phasesOf({lastResident, left / lastResident, warm}, endsLaunch);
    const double cycles = last.start + last.loop + last.end;
    if (rounds == 1) return cycles;
    // Over many rounds, the workgroups on a unit cover each other's ends.
    const Phases full = phasesOf({grid_.resident, double(chip_.units), warm}, false);
    const double ends = full.start + full.end;
    const double exposed = 1 / (grid_.resident * grid_.resident);
    return cycles + (rounds - 1) * std::lerp(blend(full.loop, ends, terms_.endsOverlap),
                                             full.loop + ends, exposed);
  }

  const Facts& facts_;
  const Schedule& schedule_;
  const Plan& plan_;
  const Terms& terms_;
  const Architecture& architecture_;
  const Chip& chip_;
  const PerAxis<int64_t>& extents_;
  Rates rates_;
  Grid grid_;
  StepCost step_;
  double steps_;
  Grid::Reads reads_;
  double l2Latency_, latency_;
  /// From L2 in one step: to a workgroup with a whole tile, and on average.
  double stepBytes_ = 0, averageStepBytes_ = 0;
};

Estimate estimateProduct(const Facts& facts, const Schedule& schedule, const Plan& plan,
                         const Terms& terms) {
  if (!schedule.splitsTail()) return Estimator(facts, schedule, plan, terms).run();
  const WorkMap<int64_t> map = workMapOf(facts.problem, schedule, facts.chip);
  const Schedule whole = withSlices(schedule, 1), cut = withSlices(schedule, map.slices);
  if (map.whole == 0 || map.cut == 0)
    return Estimator(facts, map.cut == 0 ? whole : cut, plan, terms).run();
  const Estimator tail(facts, cut, plan, terms);
  return Estimator(facts, whole, plan, terms).run(&tail, map);
}

Estimate estimateElementwise(const Facts& facts) {
  const Problem& problem = facts.problem;
  double bytes = 0;
  for (const auto* transfers : {&problem.epilogue.reads, &problem.writes}) {
    for (const Transfer& transfer : *transfers) bytes += bitsOf(transfer.type) / 8.0;
  }
  bytes *= double(problem.expected.batch) * problem.expected.m * problem.expected.n;
  Estimate result{.memorySeconds = bytes / facts.chip.memoryBytesPerSecond,
                  .latencySeconds = facts.chip.memoryLatencySeconds};
  result.seconds = facts.chip.launchSeconds + result.memorySeconds + result.latencySeconds;
  return result;
}

}  // namespace

NonTemporal nonTemporalOperands(const Facts& facts, const Schedule& schedule, const Plan& plan,
                                const Terms& terms) {
  if (!facts.architecture.favoursNonTemporalLoads) return NonTemporal::Off;
  const auto isReadOnce = [&](Axis rows) {
    const TensorOrder& order = facts.operands[rows];
    const Axis others = otherRows(rows);
    const double bytes = streamedBytes(facts, rows);
    if (facts.problem.expected[others] > schedule.tile[others] || !order.main || order.gathered ||
        bytes < double(facts.chip.l2BytesPerDie))
      return false;
    // Windows that overlap, and a batch that shares the operand, read more than there is.
    const Access& access = order.main->access;
    if (const std::optional<int64_t> elements = access.elements.constant();
        (elements && 8 * bytes > 1.01 * double(*elements) * bitsOf(order.main->type) *
                                     partsAlong(facts.problem, rows)) ||
        (facts.problem.extents.batch != 1 && !access.offset.uses(Axis::Batch)))
      return false;
    const StepCost step =
        stepCostOf(facts, schedule, plan, Grid(facts, schedule, plan).resident, terms);
    return step.repeatedBytes[rows] < (terms.chipletReadCost - 1) * step.bytes[rows];
  };
  if (isReadOnce(Axis::M)) return isReadOnce(Axis::N) ? NonTemporal::Both : NonTemporal::Lhs;
  return isReadOnce(Axis::N) ? NonTemporal::Rhs : NonTemporal::Off;
}

const Terms& fittedTerms() {
  static constexpr Terms kFitted;
  return kFitted;
}

Estimate estimate(const Facts& facts, const Schedule& schedule, const Plan& plan,
                  const Terms& terms) {
  if (!plan.instruction) return estimateElementwise(facts);
  Estimate result = estimateProduct(facts, schedule, plan, terms);
  if (plan.maySpill) result.seconds *= 2;
  // ptxas orders a loop as it likes, so only an asynchronous copy is sure to stay trips ahead. It
  // also needs a move for each register of a wide load that feeds `mma`. The factor is a guess.
  for (const Axis rows : kRowAxes) {
    if (facts.architecture.isReassembled && schedule.path(rows) != Path::Async &&
        !facts.operands[rows].packed) {
      result.seconds *= 1.25;
    }
  }
  return result;
}

}  // namespace lanewise::gemm

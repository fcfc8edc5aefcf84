// A workgroup starts, loops and ends. Each part takes as long as the slowest of the resources that
// it needs, and a little longer where several come close. If the chip would draw too much power
// at its boost clock, that is worked out again at a lower one, beside which memory is quicker.
#include "kernels/gemm/scheduling/amd_cost.h"

#include <algorithm>
#include <cmath>

#include "kernels/gemm/scheduling/grid.h"
#include "kernels/gemm/scheduling/step_cost.h"
#include "kernels/gemm/scheduling/streaming.h"
#include "kernels/gemm/scheduling/terms.h"
#include "kernels/gemm/scheduling/work_map.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

constexpr int kSectorBytes = 64;
/// What a store takes of the L2 over a load, as measured on chiplets and on single dies.
constexpr double kChipletStoreCost = 2.19, kStoreCost = 1.12;
/// On the L2's time for rows whose stride puts them all in a few of its channels.
constexpr double kCrowdedCost = 1.08;
/// The loads that an L1 holds before it starts on them.
constexpr double kQueuedLoads = 12;
/// For each further op of an epilogue, with the wait for its operand.
constexpr double kSlotsPerOp = 2;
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

/// Some rounds, one after another.
struct Span {
  double cycles, toFirstStore;
};

/// Bytes a cycle, for the whole chip.
struct Rates {
  double l2, l2Stores, lastLevel, memory, writeBack;

  Rates(const Chip& chip, const Terms& terms, double hertz)
      : l2(chip.l2BytesPerSecond / chip.peakHertz),
        l2Stores(l2 / (chip.dies > 1 ? kChipletStoreCost : kStoreCost)),
        lastLevel(chip.lastLevelBytesPerSecond / hertz),
        memory(chip.memoryBytesPerSecond / hertz),
        writeBack(lastLevel / (chip.dies > 1 ? terms.chipletWriteCost : 1)) {}
};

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
        rates_(chip_, terms, chip_.peakHertz),
        grid_(facts, schedule, plan),
        step_(stepCostOf(facts, schedule, plan, grid_.resident, terms)),
        steps_(ceilDiv(grid_.tiles.k, schedule.splitK)),
        reads_(grid_.reads()),
        l2Latency_(chip_.l2LatencySeconds * chip_.peakHertz) {
    for (const Axis rows : kRowAxes) {
      const double bytes = step_.bytes[rows];
      const double height = std::min<double>(schedule.tile[rows], extents_[rows]);
      stepBytes_ += bytes;
      const double average = bytes * extents_[rows] / (grid_.tiles[rows] * height);
      averageStepBytes_ += average;
      l2StepBytes_ += average * (facts.operands[rows].cacheSets == 1 ? kCrowdedCost : 1);
    }
    reads_.fromMemory =
        costOfMemoryReads(facts, schedule, step_, allSteps(), reads_.fromMemory, terms);
  }

  /// With `tail`, the tiles that `map` cuts are summed as that estimator's schedule sums them.
  [[nodiscard]] Estimate run(Estimator* tail = nullptr, const WorkMap<int64_t>& map = {}) {
    const auto cyclesAt = [&](double hertz) {
      setClock(hertz);
      if (!tail) return boundedByChip(allRounds(grid_.workgroups, true));
      tail->setClock(hertz);
      Span rounds = allRounds(map.whole, false);
      rounds.cycles += tail->allRounds(map.cut * map.slices, true).cycles;
      return boundedByChip(rounds);
    };
    double cycles = cyclesAt(chip_.peakHertz);
    Estimate result = eachAlone();
    if (tail) result.workgroups = map.workgroups();

    double hertz = clockFor(cycles);
    if (hertz < chip_.peakHertz) {
      // The fewer cycles at a lower clock allow a lower one still, but memory takes its own time.
      const double first = hertz;
      cycles = cyclesAt(first);
      hertz = std::lerp(clockFor(cycles), first, std::pow(outerCycles() / cycles, 2));
    }
    result.seconds = chip_.launchSeconds + cycles / hertz;
    return result;
  }

 private:
  void setClock(double hertz) {
    rates_ = Rates(chip_, terms_, hertz);
    latency_ = l2Latency_ +
               (chip_.memoryLatencySeconds - chip_.l2LatencySeconds) * hertz * terms_.coldLatency;
  }

  /// At the boost clock.
  [[nodiscard]] Estimate eachAlone() const {
    const double hertz = chip_.peakHertz;
    const double perStep = grid_.perUnit * steps_ / hertz;
    Estimate result{.matrixSeconds = matrixCycles(grid_.resident) / grid_.resident * perStep,
                    .ldsSeconds = (step_.ldsReadCycles + step_.ldsWriteCycles) * perStep,
                    .cacheSeconds = std::max(step_.cacheCycles * perStep, l2Cycles() / hertz),
                    .memorySeconds = outerCycles() / hertz,
                    .latencySeconds =
                        (steps_ / depth() + 1) * latency_ / hertz * grid_.perUnit / grid_.resident,
                    .workgroups = grid_.workgroups,
                    .rounds = double(grid_.workgroups) / (chip_.units * plan_.workgroupsPerUnit)};
    for (const Axis axis : kTileAxes) {
      result.usefulShare *=
          double(extents_[axis]) / double(grid_.tiles[axis] * schedule_.tile[axis]);
    }
    return result;
  }

  [[nodiscard]] double points() const { return double(extents_.batch) * extents_.m * extents_.n; }
  [[nodiscard]] double partialBytes() const {
    if (schedule_.splitK == 1) return 0;
    return points() * schedule_.partialTiles() * bitsOf(facts_.problem.accumulator) / 8;
  }
  [[nodiscard]] double writtenBytes() const {
    return points() * facts_.result.bytesPerPoint + partialBytes();
  }
  /// For the whole launch's traffic to pass the L2s, and the levels beyond them.
  [[nodiscard]] double l2Cycles() const {
    return l2StepBytes_ * allSteps() / rates_.l2 + writtenBytes() / rates_.l2Stores;
  }
  [[nodiscard]] double outerCycles() const {
    return std::max({(reads_.fromMemory + writtenBytes()) / rates_.memory,
                     (reads_.pastL2 + partialBytes()) / rates_.lastLevel,
                     writtenBytes() / rates_.writeBack});
  }

  /// However well a unit's workgroups overlap, the chip must move every byte, and nothing can
  /// leave the L2s before the first tile is finished.
  [[nodiscard]] double boundedByChip(const Span& rounds) const {
    const double later = std::max(0.0, 1 - grid_.resident * chip_.units / grid_.workgroups);
    const double leaving = rounds.toFirstStore +
                           std::max(writtenBytes() / rates_.writeBack,
                                    (writtenBytes() + later * reads_.fromMemory) / rates_.memory);
    return blend(rounds.cycles, std::max(std::max(l2Cycles(), outerCycles()) + latency_, leaving),
                 2 * terms_.supplyOverlap);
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
  [[nodiscard]] double clockFor(double cycles) const {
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
    return chip_.peakHertz / std::max(1.0, slowdown);
  }

  /// For the L2s, and for the levels beyond, to deliver one step to each workgroup of a round.
  [[nodiscard]] std::pair<double, double> chipCycles(const Round& round) const {
    const double all = round.resident * round.crowd;
    return {all * l2StepBytes_ / rates_.l2,
            all / (grid_.workgroups * steps_) *
                std::max(reads_.pastL2 / rates_.lastLevel, reads_.fromMemory / rates_.memory)};
  }

  /// The cycles of a step that waits `waits` times in turn, for a load and then `idle` cycles more.
  /// Each level's part of the latency grows with the share of that very step for which it is busy.
  [[nodiscard]] double waitingCycles(const Round& round, double latency, double waits,
                                     double idle = 0) const {
    const auto [l2, outer] = chipCycles(round);
    const double bare = (latency + idle) * waits;
    const double queued = waits * (terms_.l2Queueing * l2Latency_ * l2 +
                                   terms_.queueing * (latency - l2Latency_) * outer);
    return (bare + std::sqrt(bare * bare + 4 * queued)) / 2;
  }

  /// For one step to reach each workgroup of a round, however early it is asked for.
  [[nodiscard]] double supplyCycles(const Round& round) const {
    const auto [l2, outer] = chipCycles(round);
    // A line has its place in the L1 from when it is asked for.
    const double places =
        round.resident * stepBytes_ / architecture_.computeUnitsPerUnit / architecture_.cacheBytes;
    const double repeated = step_.repeatedBytes.m + step_.repeatedBytes.n;
    const double latency =
        std::lerp(round.latency, l2Latency_, std::min(repeated / std::max(stepBytes_, 1.0), 1.0));
    return blend(std::max({l2, outer, round.resident * step_.cacheCycles}),
                 waitingCycles(round, latency, places * terms_.placeHeld), terms_.supplyOverlap);
  }

  /// With fragments read ahead, a slice of products goes on while the only buffer is refilled.
  [[nodiscard]] double coveredCycles() const {
    return schedule_.prefetchFragments && plan_.slices > 1 ? matrixCycles(1) / plan_.slices : 0;
  }

  /// For which a workgroup stands still in each step, at barriers and for its first fragments.
  [[nodiscard]] double waitCycles() const {
    if (step_.ldsReadCycles == 0) return 0;
    const double barrier = terms_.barrierCycles;
    const double writing =
        schedule_.ldsBuffers == 1 ? std::max(0.0, 2 * barrier - coveredCycles()) : 0;
    const double cover = schedule_.prefetchFragments ? matrixCycles(1) / plan_.slices : 0;
    return barrier / 2 + writing + std::max(0.0, barrier - cover);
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
    return pipes + waitCycles() / std::max(1.0, resident / 2);
  }

  [[nodiscard]] double stepCycles(const Round& round, double compute, double supply) const {
    if (schedule_.stages == 1) return compute + round.latency + supply / round.resident;
    // Registers are refilled only once they are free, so part of each trip has no loads under way.
    const double idle = terms_.lateRefill * compute / round.resident * step_.burstShare;
    const double flight = waitingCycles(round, round.latency, 1 / slack(), idle);
    // With one buffer, a step's loads start only once it is being refilled. Only a slice of
    // products goes on meanwhile, and only so many loads can wait in the L1's queue.
    if (schedule_.ldsBuffers == 1 && count(Path::Lds) > 0 && round.resident == 1) {
      const double queued =
          kQueuedLoads * architecture_.computeUnitsPerUnit / (step_.loads * schedule_.waveCount());
      compute += std::max(0.0, terms_.bunchedLoads * supply * (1 - queued) - coveredCycles());
    }
    return blend(blend(compute, supply, terms_.supplyOverlap), flight, terms_.supplyOverlap);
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
    // The fit sees no epilogue but a conversion. A sum in an AGPR must be moved first.
    const int fitted = std::min(epilogue.arithmetic, 1);
    const double slots = terms_.slotsPerResult * (1 + fitted) +
                         kSlotsPerOp * (epilogue.arithmetic - fitted) + (plan_.sumsApart ? 1 : 0);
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
           2 * coherentLatency() + terms_.barrierCycles;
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
      return cycles + blend(epilogueCycles(round), flush, 2);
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
    // The first loads find the chip idle.
    const double first = std::lerp(l2Latency_, round.latency, 1 / terms_.coldLatency);
    const double start = terms_.startCycles + first + filling + step_.ldsWriteCycles;

    // A loop that is not drained still issues the loads that lie past the end.
    const bool drained = schedule_.drain || steps_ <= depth() + 1;
    const double dead = drained ? 0 : round.resident * step_.passingCycles;
    const double tail = blend(compute, dead, terms_.pipesOverlap);
    const double loop = (steps_ - ahead) * stepCycles(round, compute, supply) + ahead * tail;
    // The last step to arrive has yet to be multiplied.
    const double total = std::max(loop, steps_ * supply - filling + compute / round.resident);
    return {start, total + exchangeArithmetic(round), endCycles(round, isLast)};
  }

  [[nodiscard]] Span allRounds(int64_t workgroups, bool endsLaunch) const {
    const double rounds = std::ceil(ceilDiv(workgroups, chip_.units) / grid_.resident);
    const double left = workgroups - (rounds - 1) * grid_.resident * chip_.units;
    const double lastResident = std::ceil(left / chip_.units);
    const double warm = grid_.perUnit > grid_.resident
                            ? std::lerp(l2Latency_, latency_, grid_.warmDistance(reads_))
                            : latency_;
    const Phases last = phasesOf({lastResident, left / lastResident, warm}, endsLaunch);
    const double cycles = last.start + last.loop + last.end;
    if (rounds == 1) return {cycles, last.start + last.loop};
    // Over many rounds, the workgroups on a unit cover each other's ends.
    const Phases full = phasesOf({grid_.resident, double(chip_.units), warm}, false);
    const double ends = full.start + full.end;
    const double exposed = 1 / grid_.resident;
    const double each =
        std::lerp(blend(full.loop, ends, terms_.endsOverlap), full.loop + ends, exposed);
    const Phases first = phasesOf({grid_.resident, double(chip_.units), latency_}, false);
    return {cycles + (rounds - 1) * each, first.start + first.loop};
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
  double l2Latency_, latency_ = 0;
  /// From L2 in one step: to a workgroup with a whole tile, and on average.
  double stepBytes_ = 0, averageStepBytes_ = 0;
  double l2StepBytes_ = 0;  ///< As many well-spread bytes as take the L2 as long.
};

}  // namespace

Estimate estimateForAmd(const Facts& facts, const Schedule& schedule, const Plan& plan,
                        const Terms& terms) {
  if (!schedule.splitsTail()) return Estimator(facts, schedule, plan, terms).run();
  const WorkMap<int64_t> map = workMapOf(facts.problem, schedule, facts.chip);
  const Schedule whole = withSlices(schedule, 1), cut = withSlices(schedule, map.slices);
  if (map.whole == 0 || map.cut == 0)
    return Estimator(facts, map.cut == 0 ? whole : cut, plan, terms).run();
  Estimator tail(facts, cut, plan, terms);
  return Estimator(facts, whole, plan, terms).run(&tail, map);
}

}  // namespace lanewise::gemm

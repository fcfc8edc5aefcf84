// A step keeps the matrix cores, the vector ALU with the softmax, LDS and the caches busy. One
// workgroup takes them largely in turn, and those that share a unit fill one another's gaps. Around
// that lie memory, and the meeting of a split. If the chip would draw too much power at its boost
// clock, it is all worked out again at a lower one.
#include "kernels/attention/cost.h"

#include "support/arithmetic.h"
#include "target/conversions.h"
#include "target/decoding.h"
#include "target/rates.h"

namespace lanewise::attention {
namespace {

/// To memory, to find a sequence, its length and then its pages.
constexpr double kTripsToLookUp = 3;
/// Vector instructions to find where 16 bytes that are looked up lie.
constexpr double kPerLookup = 16;
/// And those that each wave takes before its first keys, to find its sequence, its share and its
/// pages.
constexpr double kToLookUp = 700;

/// What one wave does in one step.
struct WaveStep {
  double matrix, vector, issue;  ///< Cycles.
  double ldsBytes;               ///< With writes counted by what they cost.
};

WaveStep waveStepOf(const Demand& of, const Terms& terms) {
  const auto& [problem, architecture, one, schedule, path, bytes, lanes, depth, rows, keys, width,
               part] = of;
  const ElementType taken = schedule.instruction->lhs().type;
  const bool roundsByHand = taken == ElementType::BF16 && !roundsToBf16(architecture);
  const double perScore = terms.slotsPerScore + problem.score.arithmetic + (roundsByHand ? 1 : 0) +
                          2 * (of.copiesOfWeights() - 1) + schedule.sumsApart + schedule.wavesN - 1;
  const auto perElement = [&](const Input& input) {
    return input.arithmetic +
           (input.type == taken
                ? 0
                : costOf({input.type, Encoding::Float}, taken, architecture).value_or(4));
  };
  const bool isDirect = path == Path::Registers, isCopied = !isDirect && path != Path::Lds;
  const double ownKeys = keys * part / schedule.wavesM;
  const double prologue =
      depth * perElement(problem.key) +
      schedule.tileN * (perElement(problem.value) + (isCopied ? 0 : terms.slotsToTurn));
  const double loads = path == Path::Tensor ? 0 : ownKeys * of.storedBytes() / 16 / lanes;
  const double vector = (rows * keys * perScore + ownKeys * prologue) / lanes +
                        terms.slotsPerStep * rows / one.queries() +
                        (of.looksUp() ? kPerLookup * loads : 0);

  const double read = (isDirect ? 0 : of.fragmentBytes()) +
                      (schedule.queriesInLds ? of.queryBytes() : 0) +
                      schedule.wavesN * of.sharedScoreBytes();
  const double staged = isDirect ? 0 : ownKeys * width * bytes;
  const double written = (isCopied ? 0 : staged) + of.sharedScoreBytes();
  const double accesses = loads + ((of.readsLds() ? 0 : read) + written) / 16 / lanes;
  const double products =
      rows * keys * width * part / (one.queries() * one.columns() * one.depth());
  return {
      products * sustainedCycles(*schedule.instruction), vector * architecture.issueCycles,
      ((of.readsLds() ? 0 : products) + terms.slotsPerAccess * accesses) * architecture.issueCycles,
      read + terms.writeCost * written + (isCopied ? staged : 0)};
}

class Timing {
 public:
  Timing(const Demand& demand, const Chip& chip, int resident, const Terms& terms)
      : demand_(demand),
        problem_(demand.problem),
        architecture_(demand.architecture),
        schedule_(demand.schedule),
        chip_(chip),
        terms_(terms),
        wave_(waveStepOf(demand, terms)),
        resident_(resident),
        tiles_(static_cast<double>(tilesOf(problem_, schedule_))),
        workgroups_(std::max<double>(workgroupsOf(problem_, schedule_, chip), tiles_)),
        together_(std::min<double>(resident, std::ceil(workgroups_ / chip.units))),
        steps_(stepsFor(problem_.seen.mean)),
        longest_(isBalanced(problem_, schedule_) ? steps_ : stepsFor(problem_.seen.longest)),
        stepBytes_(schedule_.tileK *
                   (demand.storedBytes() + rowsOf(problem_, schedule_) * demand.scoreBytes())) {}

  [[nodiscard]] Estimate estimate() const {
    if (architecture_.isReassembled) return at(chip_.sustainedHertz);
    const Estimate boosted = at(chip_.peakHertz);
    const double hertz = clockFor(boosted.seconds);
    return hertz < chip_.peakHertz ? at(hertz) : boosted;
  }

 private:
  [[nodiscard]] double queriesPerHead() const {
    const int64_t queries = problem_.expected.m / problem_.seen.repeats;
    return static_cast<double>(queries);
  }
  [[nodiscard]] double slices() const { return workgroups_ / tiles_; }
  /// The tiles that read the same keys.
  [[nodiscard]] double readers() const {
    return std::ceil(1.0 * problem_.expected.m / schedule_.tileM);
  }
  [[nodiscard]] double wavesPerSimd(double workgroups) const {
    return std::ceil(workgroups * schedule_.waveCount() / architecture_.simdsPerUnit);
  }
  [[nodiscard]] double ldsBytesPerCycle() const {
    return 4.0 * architecture_.ldsReads.bytes16.banks * architecture_.computeUnitsPerUnit;
  }

  /// The steps of a workgroup whose queries see so many keys.
  [[nodiscard]] double stepsFor(double seen) const {
    const double queries = std::min<double>(schedule_.tileM, queriesPerHead());
    const double edges =
        problem_.seen.slantedEdges * std::max<double>(queries, schedule_.tileK) / 2;
    const double keys = std::min(seen + edges, static_cast<double>(problem_.expected.k));
    // A share that is dealt out is rounded down, by half a slice in the mean.
    const double taken = isBalanced(problem_, schedule_) ? std::max(slices() - 0.5, 1.0) : slices();
    return std::ceil(std::ceil(keys / schedule_.tileK) / taken);
  }

  /// The chip's limit is what it draws at its sustained clock, in a product of large tiles whose
  /// matrix pipes never rest.
  [[nodiscard]] double clockFor(double seconds) const {
    constexpr double kLargeTileBytes = 128;  // In a cycle of that product's matrix pipes.
    const double pipes = wave_.matrix * (schedule_.side > 16 ? terms_.largeFaceEnergy : 1) +
                         terms_.vectorEnergy * wave_.vector;
    const double step = schedule_.waveCount() * (pipes / architecture_.simdsPerUnit +
                                                 terms_.unitEnergy * wave_.ldsBytes) +
                        2 * terms_.unitEnergy * stepBytes_;
    const double draw = step * steps_ * workgroups_ / chip_.units / (seconds * chip_.peakHertz) /
                        (1 + terms_.unitEnergy * kLargeTileBytes);
    return chip_.sustainedHertz / std::pow(draw, 1 / (1 + terms_.voltagePower));
  }

  /// What one step of `together` workgroups takes on the unit that they share.
  [[nodiscard]] Estimate ofStep(double together, double hertz) const {
    const bool isDirect = demand_.path == Path::Registers;
    const double perSimd = wavesPerSimd(together);
    const double fillRate = terms_.missBytesPerCycle * architecture_.computeUnitsPerUnit /
                            (isDirect ? terms_.directCost : 1);
    const double l2Rate = chip_.l2BytesPerSecond / chip_.peakHertz / terms_.l2Cost /
                          std::min<double>(workgroups_, chip_.units);
    Estimate step{.matrixSeconds = perSimd * wave_.matrix / hertz,
                  .ldsSeconds = together * schedule_.waveCount() * wave_.ldsBytes /
                                ldsBytesPerCycle() / hertz,
                  .cacheSeconds = together * stepBytes_ / std::min(fillRate, l2Rate) / hertz,
                  .vectorSeconds = perSimd * wave_.vector / hertz};

    // With no barrier between them, one warpgroup's softmax runs beside another's products.
    const bool takeTurns = demand_.path == Path::Tensor && perSimd > 1;
    const bool sharesUnit = architecture_.matrixOccupiesVectorUnit && !takeTurns;
    const double barriers = (isDirect || takeTurns    ? 0
                             : schedule_.buffers == 1 ? 2
                                                      : 1) +
                            (schedule_.wavesN > 1 ? 2 : 0);
    const double inStep = barriers > 0 ? wavesPerSimd(1) : 1;
    const double own = blend(inStep * wave_.matrix, inStep * wave_.vector + wave_.issue,
                             sharesUnit ? 1 : terms_.ownOverlap);
    const double chain = (own + barriers * terms_.barrierCycles) / hertz;
    const double pipes =
        blend(step.matrixSeconds, step.vectorSeconds, sharesUnit ? 1 : terms_.vectorOverlap);
    const double shared = blend(
        pipes, blend(step.ldsSeconds, step.cacheSeconds, terms_.pipesOverlap), terms_.pipesOverlap);

    // Pages that one wave alone reads come from memory.
    const bool isCold = demand_.looksUp() && readers() == 1 && schedule_.wavesM == 1;
    const double latency = (isCold ? 1 : terms_.exposedLatency) * chip_.memoryLatencySeconds;
    // Loads that go straight to registers are issued at the end of a step. So are those of a few
    // queries' pages, whose addresses take most of it.
    const int stepsInFlight = schedule_.stages - (isDirect || isCold ? 2 : 1);
    step.latencySeconds = stepsInFlight < 1 ? latency + chain : latency / stepsInFlight;
    step.seconds = blend(blend(shared, chain, terms_.chainOverlap), step.latencySeconds,
                         terms_.latencyOverlap);
    return step;
  }

  /// What the workgroups of a unit do before and after their loops.
  [[nodiscard]] double endCycles() const {
    const bool roundsByHand = demand_.bytes < 4 && !roundsToBf16(architecture_);
    const double sums = demand_.rows * schedule_.tileN * demand_.part;
    const double slots = terms_.startSlots + (demand_.looksUp() ? kToLookUp : 0) +
                         sums / demand_.lanes * (roundsByHand ? 2 : 1) * terms_.slotsPerSum;
    // Waves that share the keys write their sums to LDS, and read them back, past eight barriers.
    const double meeting = 8 * terms_.barrierCycles +
                           4 * together_ * schedule_.waveCount() * sums * 4 / ldsBytesPerCycle();
    return wavesPerSimd(together_) * slots * architecture_.issueCycles +
           (schedule_.wavesK > 1 ? terms_.meetingCost * meeting : 0);
  }

  [[nodiscard]] double stateBytes() const {
    return 4.0 * rowsOf(problem_, schedule_) * schedule_.tileN;
  }

  [[nodiscard]] double memorySeconds() const {
    const PerAxis<int64_t>& sizes = problem_.expected;
    const BandShape& seen = problem_.seen;
    const double keys =
        seen.isKnown ? std::min<double>(sizes.k, seen.longest + queriesPerHead()) : seen.mean;
    const double once = keys * demand_.storedBytes() * sizes.n / schedule_.tileN;
    const double lost = std::max(0.0, 1 - chip_.l2BytesPerDie / once) * terms_.rereadShare;
    const double perBatch = once * (1 + lost * std::log2(readers())) +
                            sizes.m * (problem_.depth + sizes.n) * demand_.bytes;
    return (sharesLines(schedule_) ? terms_.sharedLineCost : 1) * sizes.batch * perBatch /
           chip_.memoryBytesPerSecond;
  }

  /// For a slice to store its state and be counted, and for `share` of merging all of a tile's.
  [[nodiscard]] double meetingSeconds(double share) const {
    if (schedule_.split == 1) return 0;
    const Merging merging = mergingOf(problem_, schedule_, architecture_.waveSize);
    // Where slices are dealt out, the longest sequence has the most.
    const BandShape& seen = problem_.seen;
    const double most =
        slices() * (isBalanced(problem_, schedule_) ? seen.longest / std::max(seen.mean, 1.0) : 1);
    const double merges =
        std::ceil(most / merging.slices) * rowsOf(problem_, schedule_) / merging.rows;
    const double states = stateBytes() * std::min(workgroups_, together_ * chip_.units);
    return (terms_.tripsToMeet + share * terms_.tripsToMerge * merges) *
               chip_.memoryLatencySeconds +
           terms_.stateCost * states / chip_.memoryBytesPerSecond;
  }

  /// The steps of the busiest place on a unit, where there are `rounds` workgroups for each and the
  /// longest start first. Some place takes k + 1 of those that start in the first k rounds or just
  /// after. Bands are taken to grow steadily from nothing, and then to stay at the longest.
  [[nodiscard]] double busiestSteps(double rounds) const {
    constexpr int kRoundsThatShow = 4;
    const double growing = std::min(2 * (1 - steps_ / longest_), 1.0);
    double most = longest_;
    for (int k = 1; k < std::min<double>(rounds, kRoundsThatShow); ++k)
      most = std::max(most, (k + 1) * longest_ * std::min((1 - k / rounds) / growing, 1.0));
    return blend(rounds * steps_, most, terms_.longestOverlap);
  }

  [[nodiscard]] Estimate at(double hertz) const {
    // Where the bands differ in length, short tiles fill in behind long ones.
    const bool isEven = longest_ <= 1.25 * steps_;
    const double perUnit = workgroups_ / chip_.units;
    const double rounds = std::max(1.0, (isEven ? std::ceil(perUnit) : perUnit) / together_);
    const Estimate step = ofStep(together_, hertz);
    double loops = step.seconds * (isEven ? rounds * steps_ : busiestSteps(rounds));
    // A last round that is not full is quicker, but seldom in proportion.
    if (const double left = (rounds - std::floor(rounds)) * together_; isEven && left > 0.5)
      loops =
          steps_ * (std::floor(rounds) * step.seconds + ofStep(std::round(left), hertz).seconds);

    const double latency = chip_.memoryLatencySeconds *
                           (terms_.tripsPerWorkgroup + (demand_.looksUp() ? kTripsToLookUp : 0));
    const double ends = endCycles() / hertz + latency,
                 later = (rounds - 1) * (ends + meetingSeconds(1 / slices()));
    const double computing =
        together_ > 1 ? blend(loops, later, terms_.endsOverlap) : loops + later;
    const PerAxis<int64_t>& sizes = problem_.expected;
    const double allSteps = rounds * steps_;
    Estimate all{
        .matrixSeconds = allSteps * step.matrixSeconds,
        .ldsSeconds = allSteps * step.ldsSeconds,
        .cacheSeconds = allSteps * step.cacheSeconds,
        .memorySeconds = memorySeconds(),
        .latencySeconds = rounds * latency + allSteps * step.latencySeconds,
        .vectorSeconds = allSteps * step.vectorSeconds,
        .workgroups = static_cast<int64_t>(workgroups_),
        .rounds = workgroups_ / (resident_ * chip_.units),
        .usefulShare =
            problem_.seen.mean * sizes.batch * sizes.m * (problem_.depth + sizes.n) /
            (workgroups_ * steps_ * schedule_.tileM * schedule_.tileK * demand_.width + 1)};
    all.seconds = blend(computing, all.memorySeconds, terms_.memoryOverlap) + ends +
                  meetingSeconds(1) + chip_.launchSeconds;
    return all;
  }

  const Demand& demand_;
  const Problem& problem_;
  const Architecture& architecture_;
  const Schedule& schedule_;
  const Chip& chip_;
  const Terms& terms_;
  WaveStep wave_;
  int resident_;
  double tiles_, workgroups_;
  double together_;         ///< On the busiest unit.
  double steps_, longest_;  ///< Of a workgroup: in the mean, and at most.
  double stepBytes_;        ///< That a workgroup loads.
};

}  // namespace

int64_t tilesOf(const Problem& problem, const Schedule& schedule) {
  const PerAxis<int64_t>& sizes = problem.expected;
  return sizes.batch * ceilDiv(sizes.m, schedule.tileM) * ceilDiv(sizes.n, schedule.tileN);
}

bool isBalanced(const Problem& problem, const Schedule& schedule) {
  return !problem.seen.isKnown && schedule.split > 1;
}

int64_t workgroupsOf(const Problem& problem, const Schedule& schedule, const Chip& chip) {
  constexpr int64_t kMostPerUnit = 4;
  const int64_t all = tilesOf(problem, schedule) * schedule.split;
  return isBalanced(problem, schedule) ? std::min(all, kMostPerUnit * chip.units) : all;
}

bool sharesLines(const Schedule& schedule) {
  return schedule.wavesN > 1 && static_cast<Path>(schedule.path) == Path::Registers;
}

int rowsOf(const Problem& problem, const Schedule& schedule) {
  const int64_t rows =
      std::min<int64_t>(problem.extents.m.constant().value_or(INT64_MAX), schedule.tileM);
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(rows)));
}

Merging mergingOf(const Problem& problem, const Schedule& schedule, int waveSize) {
  constexpr int kRegisters = 128, kPerRow = 3, kMostSlices = 32;
  const auto slicesWith = [&](int64_t rows) {
    const int64_t sums = ceilDiv(rows * schedule.tileN, int64_t{waveSize} * schedule.waveCount());
    return std::min<int64_t>(kRegisters / (sums + kPerRow * ceilDiv(sums, 4)), kMostSlices);
  };
  int rows = rowsOf(problem, schedule);
  while (rows > 1 && slicesWith(rows) < std::min(schedule.split, 4)) rows /= 2;
  const int64_t batches = ceilDiv(schedule.split, std::max<int64_t>(slicesWith(rows), 1));
  return {rows, static_cast<int>(ceilDiv(schedule.split, batches))};
}

Estimate estimate(const Demand& demand, const Chip& chip, int resident, const Terms& terms) {
  return Timing(demand, chip, resident, terms).estimate();
}

}  // namespace lanewise::attention

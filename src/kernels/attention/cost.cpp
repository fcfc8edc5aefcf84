// A step keeps three units busy: the matrix cores, the vector ALU with the softmax, and LDS. Waves
// that share a SIMD fill one another's gaps. Around that lie memory, and the meeting of a split.
// Nothing here is fitted.
#include "kernels/attention/cost.h"

#include "support/arithmetic.h"
#include "target/conversions.h"
#include "target/decoding.h"
#include "target/rates.h"
#include "target/warpgroup.h"

namespace lanewise::attention {
namespace {

/// Vector instructions for each score: half a maximum of three, a multiply-add, an exponential at a
/// quarter of the rate, an addition and half a conversion.
constexpr double kPerScore = 0.5 + 1 + 4 + 1 + 0.5;
/// And for each step, for each row of a lane: the tests of its branches, and its addresses.
constexpr double kPerStep = 24;
/// Before and after the loop: to find the work and its addresses, and for each of a lane's sums.
constexpr double kToStart = 400, kPerSum = 5;
/// Addresses, the band, and a row's state.
constexpr int kFixedRegisters = 28;
/// Cycles from the last use of one LDS tile to the first of the next, past a barrier.
constexpr double kBarrierCycles = 300;
/// The first loads, of the queries and then the keys, and the last stores, in trips to memory.
constexpr double kTripsPerWorkgroup = 4;
/// To find a sequence, its length and then its pages.
constexpr double kTripsToLookUp = 3;
/// The stores of a state, the counter, and the fences around it.
constexpr double kTripsToMeet = 4;
/// Cycles that an L1 waits for a line on a busy chip. It has no more on their way than it holds.
constexpr double kFillCycles = 900;

class Costing {
 public:
  Costing(const Problem& problem, const Target& target, const Orientation& one,
          const Schedule& schedule)
      : problem_(problem),
        architecture_(*target.architecture),
        chip_(*target.chip),
        one_(one),
        schedule_(schedule),
        path_(static_cast<Path>(schedule.path)),
        bytes_(bytesOf(schedule.instruction->lhs().type)),
        lanes_(architecture_.waveSize),
        depth_(paddedDepth(problem, one, schedule.wavesN)),
        rows_(1.0 * schedule.tileM / schedule.wavesM),
        keys_(1.0 * schedule.tileK / schedule.wavesK),
        width_(depth_ + schedule.tileN),
        part_(1.0 / schedule.wavesN) {}

  [[nodiscard]] std::optional<Candidate> candidate(double leeway) const {
    const int needed = static_cast<int>(registers()), waves = schedule_.waveCount();
    const int simds = architecture_.simdsPerUnit;
    const double general = needed - (schedule_.sumsApart ? sumRegisters() : 0);
    const int apart = architecture_.registersPerWave - architecture_.generalRegisters;
    if (ldsBytes() > architecture_.ldsBytesPerWorkgroup ||
        general > leeway * architecture_.generalRegisters ||
        needed * ceilDiv(waves, simds) > leeway * architecture_.registersPerSimd ||
        (schedule_.sumsApart && sumRegisters() > apart))
      return std::nullopt;
    // A loader may take a part of the registers, and leave no room for a second workgroup.
    const LoaderShare loader = path_ == Path::Tensor ? loaderBeside(waves) : LoaderShare{0};
    if (loader.ownRegisters > 0) {
      if (needed > leeway * loader.otherRegisters) return std::nullopt;
      return Candidate{schedule_, estimate(1), needed, 1};
    }
    const int perSimd = std::min<int>(
        architecture_.maxWavesPerSimd,
        architecture_.registersPerSimd / roundUp(needed, architecture_.registerGranule));
    const int resident = std::clamp(static_cast<int>(architecture_.ldsBytesPerUnit / ldsBytes()), 1,
                                    std::max(perSimd * simds / (waves + loader.waves), 1));
    return Candidate{schedule_, estimate(resident), needed, resident};
  }

 private:
  [[nodiscard]] bool readsLds() const { return schedule_.instruction->readsLds(); }

  /// How many lanes hold each element of an operand.
  [[nodiscard]] double copiesIn(const LinearLayout& fragment, int rows) const {
    return fragment.size(Dim::Register) * lanes_ / (rows * one_.depth());
  }

  /// That one wave's instructions take of the keys and values, and of the queries.
  [[nodiscard]] double fragmentBytes() const {
    // A warpgroup reads them once for every 64 queries.
    if (readsLds()) return keys_ * width_ * bytes_ * rows_ / schedule_.side;
    return keys_ * width_ * part_ * bytes_ * copiesIn(one_.rhs, one_.columns());
  }
  [[nodiscard]] double queryBytes() const {
    return rows_ * depth_ * part_ * bytes_ * copiesIn(one_.lhs, one_.queries());
  }

  [[nodiscard]] bool looksUp() const { return problem_.key.looksUp || problem_.value.looksUp; }

  /// Of one key and its value, as they lie in memory.
  [[nodiscard]] double storedBytes() const {
    const auto sizeOf = [](const Input& input) {
      return input.main() ? bytesOf(input.main()->type) : 0;
    };
    return problem_.depth * sizeOf(problem_.key) + schedule_.tileN * sizeOf(problem_.value);
  }

  [[nodiscard]] double scoreBytes() const {
    double bytes = 0;
    for (const Transfer& read : problem_.score.reads)
      bytes += read.access.uses(Axis::K) ? bytesOf(read.type) : 0;
    return bytes;
  }

  /// What a wave writes to LDS in a step, for each that shares its head to read.
  [[nodiscard]] double sharedScoreBytes() const {
    return schedule_.wavesN > 1 ? rows_ * keys_ * 4 : 0;
  }

  [[nodiscard]] double ldsBytes() const {
    const double ring = path_ == Path::Registers ? 0 : schedule_.buffers * schedule_.tileK * width_;
    const double queries = schedule_.queriesInLds ? schedule_.tileM * depth_ : 0;
    const double meeting = schedule_.wavesK > 1 ? schedule_.wavesK * schedule_.tileM *
                                                      powerOfTwoFactor(schedule_.tileN) * 4.0
                                                : 0;
    // A ring's mbarriers, and the start of each of its tiles, are aligned for their swizzle.
    const double gaps =
        readsLds() ? (1 + (schedule_.tileK < 32 ? 2 * schedule_.buffers : 0)) * kSwizzleAlignment
                   : 0;
    return std::max({(ring + queries) * bytes_ + gaps + schedule_.waveCount() * sharedScoreBytes(),
                     std::min<double>(meeting, architecture_.ldsBytesPerWorkgroup), 1.0});
  }

  /// Of both products.
  [[nodiscard]] double sumRegisters() const {
    return rows_ * (schedule_.tileN * part_ + keys_) / lanes_;
  }

  /// ptxas reads fragments far ahead, keeps a 64-bit address and a size for each of a step's loads,
  /// converts all the tiles in flight at once, by way of f32, and runs a long program on all the
  /// scores at once.
  [[nodiscard]] double reassemblyRegisters() const {
    constexpr double kFragments = 24, kPerLoad = 3, kShortScore = 4;
    if (!architecture_.isReassembled || path_ == Path::Tensor) return 0;
    const double keys = schedule_.tileK / lanes_ /
                        (path_ == Path::Registers ? schedule_.wavesK : schedule_.waveCount());
    const double converted =
        storedBytes() < (problem_.depth + schedule_.tileN) * bytes_ ? keys * width_ : 0;
    const double inFlight = path_ == Path::Async ? 1 : std::max(schedule_.stages - 1, 1);
    const double scores = problem_.score.arithmetic > kShortScore ? rows_ * keys_ / lanes_ : 0;
    const double places = looksUp() ? kFragments : 0;
    return places + (readsLds() ? 0 : kFragments + scores) +
           inFlight * (kPerLoad * keys * storedBytes() / 16 + converted);
  }

  [[nodiscard]] double registers() const {
    const double inFlight = std::max(schedule_.stages - 1, 1);
    double bytes = rows_ * keys_ * (bytes_ * copiesIn(one_.lhs, one_.queries()) + scoreBytes());
    bytes += schedule_.sumsApart ? rows_ * keys_ * 4 : 0;
    bytes += schedule_.wavesN * sharedScoreBytes();
    bytes += schedule_.queriesInLds ? 0 : queryBytes();
    // Four fragments are on their way from LDS at any time, or are being turned.
    if (!readsLds())
      bytes += 4 * lanes_ * std::max<double>(one_.rhs.size(Dim::Register) * bytes_, 16);
    if (path_ == Path::Registers)
      bytes += inFlight * fragmentBytes() * storedBytes() / (width_ * bytes_);
    if (path_ == Path::Lds)
      bytes += (inFlight + 0.5) * schedule_.tileK * storedBytes() / schedule_.waveCount();
    // Pages on their way, and the 64-bit addresses that they become.
    const double places = looksUp() ? kFixedRegisters / 2.0 + 2 * keys_ / schedule_.wavesM : 0;
    return kFixedRegisters + places + sumRegisters() + bytes / 4 / lanes_ + reassemblyRegisters();
  }

  /// In one wave's step.
  [[nodiscard]] double vectorInstructions() const {
    const bool roundsByHand =
        schedule_.instruction->lhs().type == ElementType::BF16 && !roundsToBf16(architecture_);
    const double exchanges = copiesIn(one_.lhs, one_.queries()) - 1;
    const double perScore = kPerScore + problem_.score.arithmetic + (roundsByHand ? 1 : 0) +
                            2 * exchanges + schedule_.sumsApart + (schedule_.wavesN - 1);
    const double sharers = path_ == Path::Registers ? 1 : schedule_.wavesM;
    const auto perElement = [&](const Input& input) {
      const ElementType taken = schedule_.instruction->lhs().type;
      const double widening =
          input.type == taken
              ? 0
              : costOf({input.type, Encoding::Float}, taken, architecture_).value_or(4);
      return input.arithmetic + widening + (input.looksUp ? 2 : 0);
    };
    const double turning = path_ == Path::Async || path_ == Path::Tensor ? 0 : 0.5;
    const double prologue = depth_ * perElement(problem_.key) +
                            schedule_.tileN * (perElement(problem_.value) + turning);
    return (rows_ * keys_ * perScore + keys_ * part_ * prologue / sharers +
            (readsLds() ? 0 : fragmentBytes() / 16)) /
               lanes_ +
           kPerStep * rows_ / one_.queries();
  }

  [[nodiscard]] double queriesPerHead() const {
    const int64_t queries = problem_.expected.m / problem_.seen.repeats;
    return static_cast<double>(queries);
  }

  /// The steps of one of `slices` workgroups whose queries see so many keys.
  [[nodiscard]] double stepsFor(double seen, double slices) const {
    const double queries = std::min<double>(schedule_.tileM, queriesPerHead());
    const double edges =
        problem_.seen.slantedEdges * std::max<double>(queries, schedule_.tileK) / 2;
    const double keys = std::min(seen + edges, static_cast<double>(problem_.expected.k));
    return std::ceil(std::ceil(keys / schedule_.tileK) / slices);
  }

  /// The bytes that one workgroup loads in a step.
  [[nodiscard]] double stepBytes() const {
    return schedule_.tileK * (storedBytes() + rowsOf(problem_, schedule_) * scoreBytes());
  }

  /// What one step of `together` workgroups takes on the unit that they share.
  [[nodiscard]] Estimate ofStep(double together) const {
    const double waves = together * schedule_.waveCount(), hertz = chip_.sustainedHertz;
    const double perSimd = std::ceil(waves / architecture_.simdsPerUnit);
    const double matrix = rows_ * keys_ * width_ * part_ /
                          (one_.queries() * one_.columns() * one_.depth()) *
                          sustainedCycles(*schedule_.instruction) / hertz;
    const double vector = vectorInstructions() * architecture_.issueCycles / hertz;
    const bool isDirect = path_ == Path::Registers;
    const double passing =
        (isDirect ? 0 : fragmentBytes()) + (schedule_.queriesInLds ? queryBytes() : 0) +
        (path_ == Path::Lds ? 2 * keys_ * width_ * part_ * bytes_ / schedule_.wavesM : 0) +
        (2 + schedule_.wavesN) * sharedScoreBytes();
    const double ldsRate =
        4.0 * architecture_.ldsReads.bytes16.banks * architecture_.computeUnitsPerUnit;
    // A wave that loads its own fragments takes only a part of a line with each instruction.
    const double fillRate = architecture_.cacheBytes / kFillCycles *
                            architecture_.computeUnitsPerUnit / (isDirect ? 2 : 1);
    Estimate step{.matrixSeconds = perSimd * matrix,
                  .ldsSeconds = waves * passing / ldsRate / hertz,
                  .cacheSeconds = together * stepBytes() / fillRate / chip_.peakHertz,
                  .vectorSeconds = perSimd * vector};

    // With no barrier between them, one warpgroup's softmax runs beside another's products.
    const bool takeTurns = path_ == Path::Tensor && perSimd > 1;
    const double overlap = architecture_.matrixOccupiesVectorUnit && !takeTurns ? 1
                           : perSimd > 1                                        ? 2
                                                                                : 1.2;
    const double barriers = (isDirect || takeTurns    ? 0
                             : schedule_.buffers == 1 ? 2
                                                      : 1) +
                            (schedule_.wavesN > 1 ? 2 : 0);
    const double busy =
        blend(blend(step.matrixSeconds, step.vectorSeconds, overlap), step.ldsSeconds, 2) +
        barriers * kBarrierCycles / together / hertz;
    // Loads that go straight to registers are issued at the end of a step.
    const int stepsInFlight = schedule_.stages - (isDirect ? 2 : 1);
    step.latencySeconds = stepsInFlight < 1 ? chip_.memoryLatencySeconds + matrix + vector
                                            : chip_.memoryLatencySeconds / stepsInFlight;
    step.seconds = blend(blend(busy, step.cacheSeconds, 4), step.latencySeconds, 4);
    return step;
  }

  /// What a workgroup does before and after its loop, while `together` share a unit.
  [[nodiscard]] double aroundSeconds(double together) const {
    const bool roundsByHand = bytes_ < 4 && !roundsToBf16(architecture_);
    const double perSimd = std::ceil(together * schedule_.waveCount() / architecture_.simdsPerUnit);
    const double instructions =
        kToStart + rows_ * schedule_.tileN * part_ / lanes_ * (roundsByHand ? 2 : 1) * kPerSum;
    // Waves that share the keys write their sums to LDS, and read them back, past eight barriers.
    const double meeting = schedule_.wavesK == 1
                               ? 0
                               : 4 * kBarrierCycles + together * schedule_.waveCount() * rows_ *
                                                          schedule_.tileN * part_ * 4 /
                                                          architecture_.ldsReads.bytes16.banks;
    return (perSimd * instructions * architecture_.issueCycles + meeting) / chip_.peakHertz;
  }

  [[nodiscard]] double memorySeconds(double workgroups) const {
    const PerAxis<int64_t>& sizes = problem_.expected;
    const BandShape& seen = problem_.seen;
    const double keys =
        seen.isKnown ? std::min<double>(sizes.k, seen.longest + queriesPerHead()) : seen.mean;
    const double states =
        schedule_.split == 1 ? 0 : 8 * workgroups * rowsOf(problem_, schedule_) * schedule_.tileN;
    const double perBatch = keys * storedBytes() * sizes.n / schedule_.tileN +
                            sizes.m * (problem_.depth + sizes.n) * bytes_;
    return (sizes.batch * perBatch + states) / chip_.memoryBytesPerSecond;
  }

  [[nodiscard]] Estimate estimate(int resident) const {
    const int64_t tiles = tilesOf(problem_, schedule_);
    const int64_t count = std::max(workgroupsOf(problem_, schedule_, chip_), tiles);
    const auto workgroups = static_cast<double>(count);
    const double perUnit = std::ceil(workgroups / chip_.units);
    const double together = std::min<double>(resident, perUnit);
    // Where the bands differ in length, short tiles fill in behind long ones.
    const double slices = workgroups / static_cast<double>(tiles);
    const double steps = stepsFor(problem_.seen.mean, slices);
    const double longest =
        isBalanced(problem_, schedule_) ? steps : stepsFor(problem_.seen.longest, slices);
    const double rounds =
        std::max(1.0, (longest > 1.25 * steps ? workgroups / chip_.units : perUnit) / together);

    const Estimate step = ofStep(together);
    const double latency =
        (kTripsPerWorkgroup + (looksUp() ? kTripsToLookUp : 0)) * chip_.memoryLatencySeconds;
    const double computing =
        std::max(rounds * steps * step.seconds, longest * (step.seconds + ofStep(1).seconds) / 2) +
        rounds * aroundSeconds(together) + (rounds - 1) * latency / together;
    const PerAxis<int64_t>& sizes = problem_.expected;
    Estimate all{
        .matrixSeconds = rounds * steps * step.matrixSeconds,
        .ldsSeconds = rounds * steps * step.ldsSeconds,
        .cacheSeconds = rounds * steps * step.cacheSeconds,
        .memorySeconds = memorySeconds(workgroups),
        .latencySeconds = rounds * (latency + steps * step.latencySeconds),
        .vectorSeconds = rounds * steps * step.vectorSeconds,
        .workgroups = count,
        .rounds = workgroups / (resident * chip_.units),
        .usefulShare = problem_.seen.mean * sizes.batch * sizes.m * (problem_.depth + sizes.n) /
                       (workgroups * steps * schedule_.tileM * schedule_.tileK * width_ + 1)};
    const Merging merging = mergingOf(problem_, schedule_, architecture_.waveSize);
    const double merges =
        std::ceil(slices / merging.slices) * rowsOf(problem_, schedule_) / merging.rows;
    const double meeting =
        schedule_.split == 1 ? 0 : (kTripsToMeet + 2 * merges) * chip_.memoryLatencySeconds;
    all.seconds = blend(computing, all.memorySeconds, 4) + latency + meeting + chip_.launchSeconds;
    return all;
  }

  const Problem& problem_;
  const Architecture& architecture_;
  const Chip& chip_;
  const Orientation& one_;
  const Schedule& schedule_;
  Path path_;
  double bytes_;  ///< Of an element, as the instruction takes it.
  double lanes_, depth_;
  double rows_, keys_;  ///< Of one wave, in one step.
  double width_;        ///< Of a key and its value together.
  double part_;         ///< Of that, which one wave takes.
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

std::optional<Candidate> estimate(const Problem& problem, const Target& target,
                                  const Orientation& orientation, const Schedule& schedule,
                                  double leeway) {
  return Costing(problem, target, orientation, schedule).candidate(leeway);
}

}  // namespace lanewise::attention

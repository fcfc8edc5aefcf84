#include "kernels/gemm/scheduling/scheduler.h"

#include <algorithm>

#include "kernels/gemm/scheduling/grid.h"
#include "kernels/gemm/scheduling/streaming.h"
#include "kernels/gemm/scheduling/tilings.h"
#include "support/arithmetic.h"
#include "target/lds_instructions.h"

namespace lanewise::gemm {
namespace {

using Values = std::vector<int>;
using Visitor = std::function<void(const Candidate&)>;

/// How many tilings have their usual pipelines tried, and how many of those then have all.
constexpr size_t kLonglist = 192;
constexpr size_t kShortlist = 8;
/// A quick ranking cuts each of the two lists short once it has taken so many estimates.
constexpr int64_t kQuickEstimates = 4000;
/// With fewer K steps, a tile's loads only queue behind the last one's stores.
constexpr int64_t kFewestPersistentSteps = 8;
constexpr double kWorthDraining = 0.003;

bool isBetter(const Candidate& left, const Candidate& right) {
  return left.estimate.seconds < right.estimate.seconds;
}

bool stopsEveryBuffering(Obstacle obstacle) {
  using enum Obstacle;
  return obstacle == Tile || obstacle == Scales || obstacle == Split || obstacle == AsyncCopy ||
         obstacle == TensorCopy || obstacle == SmallOperand;
}

enum class Breadth { Usual, All };

/// Completes tilings with pipelines, which are everything about a K step.
class Enumerator {
 public:
  Enumerator(const Problem& problem, const Target& target, const Constraints& constraints,
             const Terms& terms)
      : facts_(problem, target, constraints[Field::VectorBytes].value_or(16)),
        constraints_(constraints),
        terms_(terms),
        extents_(problem.expected),
        base_(constraints.over({.dies = target.chip->dies})),
        scalings_(problem.mustScaleSums() ? Values{1}
                  : problem.hasScales()   ? Values{0, 1}
                                          : Values{0}),
        nearest_(base_) {}

  [[nodiscard]] std::vector<Tiling> tilings() const { return tilingsOf(facts_, constraints_); }

  [[nodiscard]] int64_t estimates() const { return estimates_; }

  void forEachPipeline(const Tiling& tiling, Breadth breadth, const Visitor& visit) {
    Candidate candidate{tiling.over(base_), {.instruction = tiling.instruction}};
    Schedule& schedule = candidate.schedule;
    const int depth = tiling.instruction->k();
    // Narrow codes take a longer step to fill their loads, which only a small tile has room for.
    const bool isSmall = tiling.tile.m + tiling.tile.n <= 128;
    const auto& codes = facts_.problem.operand(Axis::N).codes;
    const int bits = bitsOf(tiling.instruction->lhs().type);
    const bool areNarrow = isSmall && codes && 4 * bitsOf(codes->decoding.codes) <= bits;
    const int line = std::max(depth, (areNarrow ? 2048 : 1024) / bits);
    const int waves = breadth == Breadth::All ? kMostWaves : facts_.architecture.simdsPerUnit;
    Values waveCounts = {1};
    while (!tiling.instruction->readsLds() &&
           waveCounts.back() * tiling.waves.m * tiling.waves.n < waves &&
           waveCounts.back() * depth < extents_.k) {
      waveCounts.push_back(2 * waveCounts.back());
    }
    if (breadth == Breadth::Usual && waveCounts.size() > 2) waveCounts = {1, waveCounts.back()};
    for (const int wavesK : options(constraints_, Field::WavesK, waveCounts)) {
      schedule.waves.k = wavesK;
      const int lines = breadth == Breadth::All ? 4 : isSmall ? 2 : 1;
      Values depths = {depth * wavesK};
      while (depths.back() <
             std::min<int64_t>(lines * line * wavesK, std::max<int64_t>(extents_.k, line)))
        depths.push_back(2 * depths.back());
      if (breadth == Breadth::Usual && depths.size() > 2)
        depths.erase(depths.begin(), depths.end() - 2);
      for (const int tileK : options(constraints_, Field::TileK, depths)) {
        schedule.tile.k = tileK;
        for (const int scaleSums : options(constraints_, Field::ScaleSums, scalings_)) {
          schedule.scaleSums = scaleSums != 0;
          forEachPath(candidate, breadth, visit);
        }
      }
    }
  }

  /// The tilings, the most promising first: by a rough time, and the best of those by the estimate
  /// of their usual pipelines.
  std::vector<Tiling> promisingTilings(int64_t mostEstimates) {
    const std::vector<Tiling> all = tilings();
    std::vector<std::pair<double, size_t>> order;
    order.reserve(all.size());
    for (const Tiling& tiling : all)
      order.emplace_back(roughEstimate(facts_, tiling), order.size());
    std::ranges::sort(order);
    const auto longlist = std::span(order).first(std::min(order.size(), kLonglist));
    for (auto& [seconds, index] : longlist) {
      seconds = std::numeric_limits<double>::max();
      if (estimates_ > mostEstimates) continue;
      forEachPipeline(all[index], Breadth::Usual, [&](const Candidate& candidate) {
        seconds = std::min(seconds, candidate.estimate.seconds);
      });
    }
    std::ranges::sort(longlist);
    std::vector<Tiling> ordered;
    ordered.reserve(all.size());
    for (const auto& [seconds, index] : order) ordered.push_back(all[index]);
    return ordered;
  }

  /// Fills in the fields that follow from the others, and the estimate, unless it meets an
  /// obstacle.
  Obstacle complete(Candidate& candidate) {
    Schedule& schedule = candidate.schedule;
    for (const auto& [axis, field] :
         {std::pair(Axis::M, Field::PadM), {Axis::N, Field::PadN}, {Axis::K, Field::PadK}}) {
      if (!constraints_[field])
        schedule.padded[axis] = needsPadding(facts_.problem, schedule, axis);
    }
    const Obstacle obstacle = plan(candidate);
    if (obstacle != Obstacle::None) {
      // Of those that got as far, the one that asks for least.
      const int need =
          obstacle == Obstacle::Lds ? candidate.plan.ldsBytes : candidate.plan.registers;
      if (obstacle > furthest_ || (obstacle == furthest_ && need < nearestNeed_))
        std::tie(furthest_, nearest_, nearestNeed_) = std::tuple(obstacle, schedule, need);
      return obstacle;
    }
    if (!constraints_[Field::TileN] && (partsNarrowLoads(candidate) || splitsWords(candidate)))
      return Obstacle::SmallOperand;
    if (!constraints_[Field::ScaleSums] && cutsPackedRuns(candidate)) return Obstacle::SmallOperand;
    if (candidate.plan.instruction && !constraints_[Field::GroupM]) {
      schedule.groupM = Grid(facts_, schedule, candidate.plan).bestGroup();
    }
    if (candidate.plan.instruction && !constraints_[Field::NonTemporal])
      schedule.nonTemporal = nonTemporalOperands(facts_, schedule, candidate.plan, terms_);
    candidate.estimate = estimate(facts_, schedule, candidate.plan, terms_);
    ++estimates_;
    return Obstacle::None;
  }

  /// Draining takes longer to compile, so it must be worth something. A wave that decodes its
  /// own loads is short of issue slots even where memory sets the estimate, so there any gain is.
  void considerDraining(Candidate& candidate) {
    if (constraints_[Field::Drain] || facts_.architecture.isReassembled) return;
    Candidate drained = candidate;
    drained.schedule.drain = true;
    const bool decodes =
        candidate.schedule.rhsPath == Path::Registers && candidate.plan.operands.n.decoding > 0;
    if (complete(drained) == Obstacle::None &&
        drained.estimate.seconds <=
            (1 - (decodes ? 0 : kWorthDraining)) * candidate.estimate.seconds)
      candidate = drained;
  }

  /// A workgroup that has a unit to itself leaves it idle until its last stores have gone. One that
  /// goes on to another tile loads meanwhile. That is worth most where stores have far to go.
  void considerPersisting(Candidate& candidate) const {
    const Chip& chip = facts_.chip;
    if (constraints_[Field::Persistent] || chip.dies == 1 ||
        extents_.k < kFewestPersistentSteps * candidate.schedule.tile.k)
      return;
    if (candidate.schedule.splitK == 1 && candidate.plan.workgroupsPerUnit == 1 &&
        candidate.estimate.workgroups > chip.units)
      candidate.schedule.persistent = 1;
  }

  [[nodiscard]] Error whyNone() const {
    Schedule schedule = nearest_;
    if (furthest_ == Obstacle::None && schedule.instruction.empty()) {
      schedule.instruction =
          constraints_.virtualDense == Preference::On ? "sparse instruction" : "instruction";
    }
    if (furthest_ == Obstacle::None) schedule.padded = {true, true, true, true};
    const Result<Plan> plan = checkedPlan(facts_, schedule);
    return plan ? Error{ErrorKind::BadInput, "no schedule meets these settings"} : plan.error();
  }

  /// A face of two vectors per lane, as square as memory's two directions make useful.
  [[nodiscard]] Candidate elementwise() const {
    const Axis along = facts_.result.axis;
    const Axis across = otherRows(along);
    const auto turns = [&](const Transfer& read) {
      const IndexForm& offset = read.access.offset;
      return offset.uses(across) &&
             typicalStride(offset, across, 1) < typicalStride(offset, along, 1);
    };
    Candidate candidate{
        {.stages = 1, .vectorBytes = base_.vectorBytes, .addressBits = base_.addressBits}};
    Schedule& schedule = candidate.schedule;
    schedule.promoteResult = std::ranges::any_of(facts_.problem.epilogue.reads, turns);
    schedule.waves.m = 4;
    const int points = 4 * facts_.architecture.waveSize * 2 * std::min(facts_.result.span, 8);
    const auto covering = [&](Axis axis) {
      return std::bit_ceil<uint64_t>(std::min<int64_t>(extents_[axis], 2048));
    };
    const int fewest = std::max<int>(schedule.promoteResult ? 64 : 128, points / covering(across));
    schedule.tile[along] = std::min<int>(covering(along), fewest);
    schedule.tile[across] = std::min<int>(covering(across), points / schedule.tile[along]);
    for (const Axis axis : kRowAxes)
      schedule.padded[axis] = needsPadding(facts_.problem, schedule, axis);
    candidate.estimate = estimate(facts_, schedule, candidate.plan);
    return candidate;
  }

 private:
  /// A loader that goes on to the next tile fills its ring while this one is stored. Where several
  /// workgroups share a unit, they cover for one another instead.
  Obstacle plan(Candidate& candidate) const {
    Schedule& schedule = candidate.schedule;
    if (constraints_[Field::Persistent]) return makePlan(facts_, schedule, candidate.plan);
    schedule.persistent = 0;
    const Obstacle obstacle = makePlan(facts_, schedule, candidate.plan);
    if (obstacle != Obstacle::None || !schedule.uses(Path::Tensor) || schedule.splitK > 1 ||
        candidate.plan.workgroupsPerUnit > 1 || facts_.problem.skipsBatches ||
        Grid(facts_, schedule, candidate.plan).workgroups <= facts_.chip.units)
      return obstacle;
    schedule.persistent = 1;
    if (makePlan(facts_, schedule, candidate.plan) == Obstacle::None) return Obstacle::None;
    schedule.persistent = 0;
    return makePlan(facts_, schedule, candidate.plan);
  }

  /// Whether each part of the rhs has too few elements for a lane to load a whole vector of it,
  /// where the parts together would have enough. Twice the loads then go through the L1.
  [[nodiscard]] bool partsNarrowLoads(const Candidate& candidate) const {
    const Schedule& schedule = candidate.schedule;
    const int span = candidate.plan.operands.n.span;
    const int threads = schedule.waveCount() * facts_.architecture.waveSize;
    return facts_.problem.parts > 1 && schedule.rhsPath != Path::Registers &&
           schedule.rhsPath != Path::Tensor && span < facts_.operands.n.span &&
           powerOfTwoFactor(schedule.tile.n) * powerOfTwoFactor(schedule.tile.k) > span * threads;
  }

  /// Whether a large tile leaves a lane less than a word of the codes that it could load.
  [[nodiscard]] bool splitsWords(const Candidate& candidate) const {
    const Schedule& schedule = candidate.schedule;
    if (!facts_.problem.multiplies() || schedule.rhsPath != Path::Lds) return false;
    const auto& codes = facts_.problem.operand(Axis::N).codes;
    const int span = candidate.plan.operands.n.span;
    return codes && oddPart(schedule.tile.n) > 1 && span < facts_.operands.n.span &&
           span * bitsOf(codes->decoding.codes) < 8 * kRegisterBytes;
  }

  /// Whether slices that end with each small group make a lane load its packed codes in pieces,
  /// where it could scale the elements instead. Each piece then touches all the lines.
  [[nodiscard]] bool cutsPackedRuns(const Candidate& candidate) const {
    const TensorOrder& stream = facts_.operands.n;
    return candidate.plan.addsScaledSums() && scalings_.size() > 1 && stream.packed &&
           candidate.schedule.rhsPath == Path::Registers &&
           candidate.plan.operands.n.span < stream.span;
  }

  [[nodiscard]] Values paths(const Candidate& candidate, Axis rows) const {
    const Schedule& schedule = candidate.schedule;
    const TensorOrder& stream = facts_.operands[rows];
    const bool oneReader = schedule.waves[otherRows(rows)] == 1 && stream.axis == Axis::K;
    const bool direct = oneReader || stream.packed || extents_[rows] <= 16;
    Values found = {static_cast<int>(Path::Lds)};
    if (facts_.architecture.narrowestAsyncCopy > 0) found.push_back(static_cast<int>(Path::Async));
    if (candidate.plan.readsLds()) {
      if (stream.isTensor) found.push_back(static_cast<int>(Path::Tensor));
    } else if (direct) {
      found.push_back(static_cast<int>(Path::Registers));
    }
    return options(constraints_, rows == Axis::M ? Field::LhsPath : Field::RhsPath, found);
  }

  /// Copies in lane order share their counter with loads, so a wait for one waits for the others.
  [[nodiscard]] bool isWorthTrying(const Schedule& schedule) const {
    return !facts_.architecture.copiesInLaneOrder ||
           (schedule.lhsPath == Path::Async) == (schedule.rhsPath == Path::Async) ||
           constraints_[Field::LhsPath] || constraints_[Field::RhsPath];
  }

  void forEachPath(Candidate& candidate, Breadth breadth, const Visitor& visit) {
    Schedule& schedule = candidate.schedule;
    const Values lhsPaths = paths(candidate, Axis::M);
    const Values rhsPaths = paths(candidate, Axis::N);
    for (const int lhs : lhsPaths) {
      for (const int rhs : rhsPaths) {
        schedule.lhsPath = static_cast<Path>(lhs);
        schedule.rhsPath = static_cast<Path>(rhs);
        if (isWorthTrying(schedule)) forEachBuffering(candidate, breadth, visit);
      }
    }
  }

  /// For each number of stages the most ambitious come first, and the usual one is the first that
  /// fits.
  void forEachBuffering(Candidate& candidate, Breadth breadth, const Visitor& visit) {
    Schedule& schedule = candidate.schedule;
    const auto count = [&](Path path) {
      return int(schedule.lhsPath == path) + int(schedule.rhsPath == path);
    };
    const bool staged = count(Path::Registers) < 2 && constraints_[Field::Stages] != 1;
    const Values stages = count(Path::Async) + count(Path::Tensor) == 2 ? Values{2}
                          : count(Path::Registers) > 0                  ? Values{5, 3, 2}
                                                                        : Values{3, 2};
    Values buffers = !staged ? Values{1} : count(Path::Async) > 0 ? Values{3, 4, 2} : Values{2, 1};
    // A long ring of short steps covers latency best, where copies can be spread over a step.
    if (staged && count(Path::Async) > 0 && facts_.architecture.copiesInLaneOrder &&
        breadth == Breadth::All)
      buffers.push_back(6);
    if (staged && candidate.plan.readsLds())
      buffers = count(Path::Lds) == 2 ? Values{3, 2} : Values{8, 6, 5, 4, 3, 2};
    const Values prefetches = staged ? Values{1, 0} : Values{0};
    const Values promotions =
        schedule.waves.k > 1 || breadth == Breadth::Usual ? Values{0} : Values{0, 1};
    for (const int stageCount : options(constraints_, Field::Stages, stages)) {
      bool fitted = false;
      for (const int bufferCount : options(constraints_, Field::LdsBuffers, buffers)) {
        for (const int prefetch : options(constraints_, Field::PrefetchFragments, prefetches)) {
          for (const int promotion : options(constraints_, Field::PromoteResult, promotions)) {
            if (fitted) continue;
            schedule.stages = stageCount;
            schedule.ldsBuffers = bufferCount;
            schedule.prefetchFragments = prefetch != 0;
            schedule.promoteResult = promotion != 0;
            const Obstacle obstacle = complete(candidate);
            if (stopsEveryBuffering(obstacle)) return;
            if (obstacle != Obstacle::None) continue;
            visit(candidate);
            fitted = breadth == Breadth::Usual && !candidate.plan.maySpill;
          }
        }
      }
    }
  }

  Facts facts_;
  const Constraints& constraints_;
  const Terms& terms_;
  const PerAxis<int64_t>& extents_;
  Schedule base_;
  Values scalings_;
  Obstacle furthest_ = Obstacle::None;
  Schedule nearest_;
  int nearestNeed_ = 0;
  int64_t estimates_ = 0;
};

void keepBest(std::vector<Candidate>& best, const Candidate& candidate, size_t count) {
  if (best.size() == count && !isBetter(candidate, best.back())) return;
  best.insert(std::ranges::upper_bound(best, candidate, isBetter), candidate);
  if (best.size() > count) best.pop_back();
}

/// Static sizes settle whether 32 bits will do; dynamic ones are left to a guard.
Status settleAddresses(const Problem& problem, const Target& target, bool forced,
                       Schedule& schedule) {
  for (const Assumption& assumption : assumptionsOf(problem, target, schedule)) {
    const auto isTooFar = [&](const Polynomial& size) {
      return size.constant().value_or(0) >= assumption.limit;
    };
    if (assumption.kind != Assumption::Kind::NearOffsets ||
        !std::ranges::all_of(assumption.sizes, isTooFar))
      continue;
    if (forced) return badInput("a workgroup's offsets pass 2 GiB, so address_bits must be 64");
    schedule.addressBits = 64;
  }
  return {};
}

}  // namespace

std::vector<std::pair<const Instruction*, bool>> usableInstructions(
    const Problem& problem, const Target& target, const Constraints& constraints) {
  auto usable = instructionsFor(Facts(problem, target, 16), constraints);
  // Packing and decoding follow the fragments that lanes hold, and a wgmma has none of its own.
  if (constraints.instruction.empty())
    std::erase_if(usable, [](const auto& each) { return each.first->readsLds(); });
  return usable;
}

void forEachSchedule(const Problem& problem, const Target& target, const Constraints& constraints,
                     const Visitor& visit) {
  Enumerator enumerator(problem, target, constraints, fittedTerms());
  for (const Tiling& tiling : enumerator.tilings())
    enumerator.forEachPipeline(tiling, Breadth::All, visit);
}

Result<std::vector<Candidate>> rankSchedules(const Problem& problem, const Target& target,
                                             const Constraints& constraints, size_t count,
                                             Effort effort, const Terms& terms) {
  const int bits = constraints[Field::AddressBits].value_or(32);
  if ((bits != 32 && bits != 64) || !isPowerOfTwo(constraints[Field::VectorBytes].value_or(16))) {
    return badInput("address_bits must be 32 or 64, and vector_bytes a power of two");
  }
  Enumerator enumerator(problem, target, constraints, terms);
  std::vector<Candidate> best;
  if (problem.multiplies()) {
    const int64_t budget = effort == Effort::Quick ? kQuickEstimates : INT32_MAX;
    size_t tried = 0;
    for (const Tiling& tiling : enumerator.promisingTilings(budget)) {
      // A few pipelines of each, so that the runners-up differ in more than a detail.
      std::vector<Candidate> pipelines;
      enumerator.forEachPipeline(tiling, Breadth::All, [&](const Candidate& candidate) {
        keepBest(pipelines, candidate, 2);
      });
      for (Candidate& candidate : pipelines) {
        enumerator.considerDraining(candidate);
        enumerator.considerPersisting(candidate);
        keepBest(best, candidate, count);
      }
      if (!pipelines.empty() && ++tried >= std::max(kShortlist, count * 3 / 4)) break;
      if (tried > 0 && enumerator.estimates() > 2 * budget) break;
    }
    if (best.empty()) return tl::unexpected(enumerator.whyNone());
  } else {
    best.push_back(enumerator.elementwise());
  }
  for (Candidate& candidate : best) {
    LW_TRY(settleAddresses(problem, target, constraints[Field::AddressBits].has_value(),
                           candidate.schedule));
  }
  // Wider addresses take more registers, so a plan made for narrow ones no longer holds.
  if (best.front().schedule.addressBits != bits) {
    Constraints wide = constraints;
    wide[Field::AddressBits] = 64;
    return rankSchedules(problem, target, wide, count, effort, terms);
  }
  std::erase_if(best, [&](const Candidate& other) { return other.schedule.addressBits != bits; });
  return best;
}

}  // namespace lanewise::gemm

#include "kernels/attention/scheduler.h"

#include "index/mapped_tensor.h"
#include "support/arithmetic.h"

namespace lanewise::attention {
namespace {

/// A step is straight-line code, which LLVM is slow to compile past so many matrix instructions.
constexpr int64_t kMostInstructions = 2048;

/// The quickest instruction of each side that holds all three operands exactly. The weights take
/// its type too, so it has 16 bits at least.
std::map<int, const Instruction*> instructionsFor(const Problem& problem,
                                                  const Architecture& architecture) {
  const auto rateOf = [](const Instruction* row) {
    return 1.0 * row->m() * row->n() * row->k() / row->cycles;
  };
  std::map<int, const Instruction*> best;
  for (const Instruction& row : instructionsOf(architecture)) {
    const bool fits = bitsOf(row.lhs().type) >= 16 && row.lhs().type == row.rhs().type &&
                      row.caveat.empty() && row.partialSums() == 1 &&
                      accepts(row, problem.query.type, problem.key.type, ElementType::F32) &&
                      accepts(row, problem.value.type, problem.value.type, ElementType::F32);
    const std::optional<Orientation> way = fits ? orient(row) : std::nullopt;
    if (!way) continue;
    const Instruction*& known = best[way->queries() * (row.readsLds() ? kWarpgroupWaves : 1)];
    if (!known || rateOf(&row) > rateOf(known)) known = &row;
  }
  double fastest = 0;
  for (const auto& [side, row] : best) fastest = std::max(fastest, rateOf(row));
  std::erase_if(best, [&](const auto& entry) { return rateOf(entry.second) < fastest; });
  return best;
}

class Enumeration {
 public:
  /// If it `isLenient`, it also offers tiles that mostly hang over the queries, or that spill.
  Enumeration(const Problem& problem, const Target& target, const Constraints& constraints,
              const Terms& terms, bool isLenient)
      : problem_(problem),
        target_(target),
        constraints_(constraints),
        terms_(terms),
        isLenient_(isLenient) {}

  std::vector<Candidate> run() && {
    for (const auto& [side, row] : instructionsFor(problem_, *target_.architecture)) {
      if (constraints_[&Schedule::side].value_or(side) != side) continue;
      trial_ = {.instruction = row, .side = side};
      one_ = orient(*row).value();
      vary(&Schedule::wavesN, headWaves(), [&] { varyTiles(); });
    }
    return std::move(found_);
  }

 private:
  /// Calls `next` with the field at each of `offered`, or else at what the user has fixed.
  template <class Next>
  void vary(int Schedule::* field, std::vector<int> offered, Next next) {
    if (const std::optional<int> fixed = constraints_[field]) offered = {*fixed};
    offered.erase(std::ranges::unique(offered).begin(), offered.end());
    for (const int value : offered) {
      trial_.*field = value;
      next();
    }
  }

  /// To share a head costs two barriers in each step, which only a long one makes up for.
  [[nodiscard]] std::vector<int> headWaves() const {
    constexpr int kLeastPerWave = 128;
    std::vector<int> counts = {1};
    while (counts.back() < 8 &&
           problem_.depth + problem_.expected.n > 2 * counts.back() * kLeastPerWave)
      counts.push_back(2 * counts.back());
    return counts;
  }

  void varyTiles() {
    const int side = one_.queries(), fewestKeys = std::max(one_.columns(), one_.depth());
    const int unit = std::max(one_.columns(), 16) * trial_.wavesN;
    const auto columns = [&](int parts) {
      return static_cast<int>(roundUp(ceilDiv(problem_.expected.n, parts), unit));
    };
    // Each wave finds its own pages before its first keys, and two on a SIMD do so in turn.
    const auto keyWaves = problem_.key.looksUp ? std::vector{1, 2, 4} : std::vector{1, 2, 4, 8};
    vary(&Schedule::tileN, {columns(1), columns(2), columns(4), columns(8)}, [&] {
      vary(&Schedule::wavesM, {1, 2, 4, 8}, [&] {
        vary(&Schedule::wavesK, keyWaves, [&] {
          const int rows = side * trial_.wavesM, keys = fewestKeys * trial_.wavesK;
          vary(&Schedule::tileM, {rows, 2 * rows, 4 * rows}, [&] {
            vary(&Schedule::tileK, {keys, 2 * keys, 4 * keys, 8 * keys}, [&] {
              if (trial_.tileM >= rows && trial_.tileK >= keys && trial_.tileN % unit == 0 &&
                  isWorthTrying())
                varyPipeline();
            });
          });
        });
      });
    });
  }

  [[nodiscard]] bool isWorthTrying() const {
    // One or two warpgroups share the keys, and each has queries of its own.
    if (trial_.instruction->readsLds() &&
        (trial_.wavesK * trial_.wavesN > 1 ||
         (trial_.wavesM != kWarpgroupWaves && trial_.wavesM != 2 * kWarpgroupWaves)))
      return false;
    const int64_t instructions = int64_t{trial_.tileM} * trial_.tileK *
                                 (paddedDepth(problem_, one_, trial_.wavesN) + trial_.tileN) /
                                 trial_.waveCount() /
                                 (one_.queries() * one_.columns() * one_.depth());
    const bool hangsOver = trial_.tileM > trial_.side && trial_.tileM >= 2 * problem_.expected.m;
    const int mostWaves = isLenient_ || trial_.wavesN > 1 ? 16 : 8;
    return instructions <= kMostInstructions && trial_.waveCount() <= mostWaves &&
           (isLenient_ || !hangsOver);
  }

  void varyPipeline() {
    vary(&Schedule::path, {0, 1, 2, 3}, [&] {
      const auto path = static_cast<Path>(trial_.path);
      if (path == Path::Async && !(canCopy(problem_.key) && canCopy(problem_.value))) return;
      if (path == Path::Tensor && !(hasTensorMap(problem_.key) && hasTensorMap(problem_.value)))
        return;
      if (path == Path::Registers && trial_.wavesM > 1) return;
      const std::vector<int> early = path == Path::Registers ? std::vector{2, 3} : std::vector{2};
      vary(&Schedule::stages, early, [&] {
        const bool isRing = path != Path::Registers && trial_.stages > 1;
        const int fewest = path == Path::Tensor ? 2 : 1;
        vary(&Schedule::buffers, isRing ? std::vector{fewest, fewest + 1} : std::vector{1}, [&] {
          if (path == Path::Async && trial_.buffers < trial_.stages) return;
          if (!isRing && trial_.buffers > 1) return;
          vary(&Schedule::queriesInLds, {0, 1},
               [&] { vary(&Schedule::sumsApart, placesOfSums(), [&] { varySplit(); }); });
        });
      });
    });
  }

  /// Past the general registers, LLVM moves pages that are on their way to others, and so waits for
  /// them. A few queries have no arithmetic to hide that behind.
  [[nodiscard]] std::vector<int> placesOfSums() const {
    const bool isFew = problem_.expected.m <= trial_.side && trial_.tileN <= 256;
    return problem_.key.looksUp && isFew && !isLenient_ ? std::vector{0} : std::vector{0, 1};
  }

  [[nodiscard]] bool isAsStored(const Input& input) const {
    return input.reads.size() == 1 && input.arithmetic == 0 && !input.looksUp &&
           input.reads[0].type == trial_.instruction->lhs().type;
  }

  /// A copy straight into LDS changes nothing on the way, and each lane takes whole 16 bytes.
  [[nodiscard]] bool canCopy(const Input& input) const {
    const Architecture& architecture = *target_.architecture;
    if (architecture.narrowestAsyncCopy == 0 || !isAsStored(input) || problem_.addressBits != 32)
      return false;
    const bool isKey = &input == &problem_.key;
    const auto [axis, run] = runOf(problem_, input, Axis::N, architecture);
    const int64_t width =
        powerOfTwoFactor(isKey ? paddedDepth(problem_, one_, trial_.wavesN) : trial_.tileN);
    return axis == (isKey ? Axis::K : Axis::N) && run.repeat == 1 &&
           run.length * bytesOf(input.type) == 16 &&
           !run.straddles(isKey ? problem_.depth : problem_.extents.n) &&
           width * trial_.tileK >= int64_t{run.length} * architecture.waveSize * trial_.waveCount();
  }

  [[nodiscard]] bool hasTensorMap(const Input& input) const {
    if (!trial_.instruction->readsLds() || !isAsStored(input) || problem_.vectorBytes != 16)
      return false;
    const PerAxis<Polynomial> ofKeys = {.n = problem_.extents.k, .k = problem_.depth};
    return mappedTensorOf(input.reads[0], Axis::N,
                          &input == &problem_.key ? ofKeys : problem_.extents)
        .has_value();
  }

  /// Tries as many slices as fill the units once, twice and so on.
  void varySplit() {
    constexpr int64_t kMostSlices = 256;
    const Demand demand(problem_, *target_.architecture, one_, trial_);
    const std::optional<int> resident = demand.resident(isLenient_ ? 1.5 : 1);
    if (!resident) return;
    const auto registers = static_cast<int>(demand.registers());
    const int64_t tiles = tilesOf(problem_, trial_);
    const int64_t steps = ceilDiv(static_cast<int64_t>(problem_.seen.longest), trial_.tileK);
    std::vector<int> splits = {1};
    if (!problem_.seen.isKnown && steps > 1) splits.push_back(2);
    for (const double filled : {0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0}) {
      const int64_t slices = std::min(
          {static_cast<int64_t>(filled * target_.chip->units) / tiles, steps, kMostSlices});
      if (slices > 1) splits.push_back(static_cast<int>(ceilDiv(steps, ceilDiv(steps, slices))));
    }
    vary(&Schedule::split, splits, [&] {
      found_.push_back(
          {trial_, estimate(demand, *target_.chip, *resident, terms_), registers, *resident});
    });
  }

  const Problem& problem_;
  const Target& target_;
  const Constraints& constraints_;
  const Terms& terms_;
  bool isLenient_;
  Schedule trial_;
  Orientation one_;
  std::vector<Candidate> found_;
};

}  // namespace

Result<std::vector<Candidate>> rankSchedules(const Problem& problem, const Target& target,
                                             const Constraints& constraints, const Terms& fitted) {
  const Terms& terms = target.architecture->isReassembled ? kNvidiaTerms : fitted;
  std::vector<Candidate> found = Enumeration(problem, target, constraints, terms, false).run();
  if (found.empty()) found = Enumeration(problem, target, constraints, terms, true).run();
  if (found.empty()) {
    return badInput("no schedule of attention with heads of {} and {} fits {}{}{}", problem.depth,
                    problem.expected.n, target.architecture->name,
                    constraints.text().empty() ? "" : " and ", constraints.text())
        .note("`lanewise explain` with no --set shows one that does, and its runners-up");
  }
  std::ranges::sort(found, {}, [](const Candidate& each) {
    return std::pair(each.estimate.seconds, each.registers);
  });
  return found;
}

std::vector<Candidate> variedBest(std::span<const Candidate> ranked, size_t count) {
  constexpr int kMostPipelines = 3;
  std::map<std::array<int, 4>, int> taken;
  std::vector<Candidate> best;
  for (const Candidate& each : ranked) {
    if (best.size() == count) break;
    const Schedule& own = each.schedule;
    if (++taken[{own.side, own.tileM, own.wavesM, own.wavesN}] <= kMostPipelines)
      best.push_back(each);
  }
  return best;
}

}  // namespace lanewise::attention

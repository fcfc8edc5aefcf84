#include "kernels/rows/scheduler.h"

#include "kernels/rows/blocks/search.h"
#include "support/arithmetic.h"

namespace lanewise::rows {
namespace {

constexpr int kMostPointsInLane = 128;
constexpr int kMostSlices = 1024;
/// When slices meet, a lane loads no more of their results than this.
constexpr int kMostSlicesInLane = 32;

std::vector<int> powersOfTwo(int most) {
  std::vector<int> powers;
  for (int power = 1; power <= most; power *= 2) powers.push_back(power);
  return powers;
}

/// Tries every value of each field in turn, or only the one that it is fixed at.
class Search {
 public:
  Search(const Problem& problem, const Target& target, const Constraints& constraints)
      : problem_(problem),
        architecture_(*target.architecture),
        constraints_(constraints),
        costs_(problem, target) {}

  std::vector<Candidate> run() {
    vary(&Schedule::alongM, {0, 1}, [&] {
      const int span = spanAlong(problem_, trial_.alongM ? Axis::M : Axis::K, architecture_);
      vary(&Schedule::vector, powersOfTwo(span), [&] { varyThreads(); });
    });
    return std::move(found_);
  }

 private:
  template <class Then>
  void vary(int Schedule::* field, const std::vector<int>& values, Then then) {
    const std::optional<int> fixed = constraints_[field];
    for (const int value : fixed ? std::vector{*fixed} : values) {
      trial_.*field = value;
      then();
    }
  }

  void varyThreads() {
    if (!problem_.sliced) {
      // The points are taken one by one, whatever is asked for.
      trial_ = {.alongM = 1, .vector = trial_.alongM ? trial_.vector : 1, .loops = 1};
      vary(&Schedule::wavesM, {1, 4}, [&] { consider(); });
      return;
    }
    vary(&Schedule::lanesK, powersOfTwo(architecture_.waveSize), [&] {
      // Lanes meet more cheaply than waves, so a contiguous row takes all of a wave's first.
      const bool hasIdleLanes = !trial_.alongM && trial_.lanesK < architecture_.waveSize;
      vary(&Schedule::wavesK, powersOfTwo(hasIdleLanes ? 1 : 16), [&] {
        const int toFour = 4 / trial_.wavesK;
        vary(&Schedule::wavesM, toFour > 1 ? std::vector{1, toFour} : std::vector{1},
             [&] { varyDepth(); });
      });
    });
  }

  void varyDepth() {
    trial_.depth = 1;
    const int64_t whole = ceilDiv(problem_.expected.k, trial_.tileK());
    std::vector<int> depths = {1, 2, 4, 8};
    std::erase_if(depths, [&](int depth) { return depth >= whole; });
    if (whole <= kMostPointsInLane) depths.push_back(static_cast<int>(whole));
    vary(&Schedule::depth, depths, [&] {
      const int64_t tiles = ceilDiv(problem_.expected.k, trial_.tileK());
      vary(&Schedule::loops, {0, 1}, [&] {
        const int most = static_cast<int>(std::min<int64_t>(tiles, kMostSlices));
        vary(&Schedule::split,
             trial_.loops ? powersOfTwo(std::max(most / 2, 1)) : std::vector{most},
             [&] { consider(); });
      });
    });
  }

  void consider() {
    const Schedule& trial = trial_;
    const bool coversRow =
        problem_.isBounded && int64_t{trial.tileK()} * trial.split >= problem_.expected.k;
    if (trial.lanesK > architecture_.waveSize ||
        trial.waveCount() * architecture_.waveSize > kMostThreads ||
        trial.vector * trial.depth > kMostPointsInLane || (!trial.loops && !coversRow) ||
        trial.tileK() % problem_.segment != 0 ||
        trial.split > kMostSlicesInLane * trial.lanesK * trial.wavesK)
      return;
    found_.push_back(costs_.of(trial));
  }

  const Problem& problem_;
  const Architecture& architecture_;
  const Constraints& constraints_;
  Costs costs_;
  Schedule trial_;
  std::vector<Candidate> found_;
};

}  // namespace

int spanAlong(const Problem& problem, Axis axis, const Architecture& architecture) {
  const VectorRules rules{architecture.maxLoadBits / 8, architecture.unalignedGlobalAccess};
  int span = 1;
  for (const auto* transfers : {&problem.reads, &problem.writes}) {
    for (const Transfer& transfer : *transfers) {
      const Run run = runAlong(transfer, axis, problem.extents[axis], rules);
      if (run.length > 1)
        span = std::max(span, static_cast<int>(std::min<int64_t>(run.span(), 16)));
    }
  }
  return span;
}

Result<std::vector<Candidate>> rankSchedules(const Problem& problem, const Target& target,
                                             const Constraints& constraints, size_t count) {
  std::vector<Candidate> ranked;
  if (problem.nest && !constraints.forbidsBlocks())
    ranked = blockSchedules(problem, target, constraints);
  if (!problem.nest || !constraints.needsBlocks()) {
    std::ranges::move(Search(problem, target, constraints).run(), std::back_inserter(ranked));
  } else if (ranked.empty()) {
    return badInput("no schedule with blocks of rows has {}", constraints.text())
        .note("try a smaller block, with no other field of rows but rows_waves_m");
  }
  if (ranked.empty()) {
    return badInput("no schedule for rows of {} has {}",
                    problem.isBounded ? std::to_string(problem.expected.k) : "any length",
                    constraints.text())
        .note(
            "a workgroup has at most {} lanes, a lane at most {} points or {} slices, and with "
            "rows_loop=off the tiles must cover a row",
            kMostThreads, kMostPointsInLane, kMostSlicesInLane);
  }
  std::ranges::sort(ranked, {}, [](const Candidate& each) {
    return std::pair(each.estimate.seconds, each.schedule);
  });
  const auto repeats = std::ranges::unique(ranked, {}, &Candidate::schedule);
  ranked.erase(repeats.begin(), repeats.end());
  ranked.resize(std::min(count, ranked.size()));
  return ranked;
}

std::vector<Assumption> assumptionsOf(const Problem& problem, const Architecture& architecture,
                                      const Schedule& schedule) {
  const Addressing addressing{architecture,
                              problem.extents,
                              {1, schedule.tileM(architecture.waveSize), 1, schedule.tileK()},
                              schedule.vectorBytes,
                              schedule.addressBits};
  std::vector<Assumption> assumptions;
  for (const auto* transfers : {&problem.reads, &problem.writes}) {
    for (Transfer transfer : *transfers) {
      // As with any bound, a block's offsets count from the buffer's start, and no vector overruns.
      if (schedule.blocks) transfer.access.bounds.push_back({{}, 1});
      addressing.addAssumptions(transfer, transfers == &problem.reads, assumptions);
    }
  }
  // The slices' results have up to 8 bytes each, and are reached by the same kind of offset.
  if (schedule.split > 1 && schedule.addressBits == 32) {
    assumptions.push_back(
        {Assumption::Kind::NearOffsets, {problem.extents.m * schedule.split}, int64_t{1} << 27});
  }
  return assumptions;
}

}  // namespace lanewise::rows

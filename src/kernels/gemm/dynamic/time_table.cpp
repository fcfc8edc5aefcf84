#include "kernels/gemm/dynamic/time_table.h"

#include <map>

#include "kernels/gemm/scheduling/grid.h"
#include "kernels/gemm/scheduling/work_map.h"
#include "support/arithmetic.h"

namespace lanewise::gemm {
namespace {

constexpr size_t kSchedulesPerAnchor = 8;
/// More slices than this are added up in groups.
constexpr int kMostInOneGroup = 8;
constexpr int kMostSlices = 256, kMostPerUnit = 2;
/// Where a schedule is so many times slower than the best, no split of it is worth estimating.
constexpr double kHopeless = 2;

class TableMaker {
 public:
  TableMaker(Problem problem, const Target& target, const Constraints& constraints,
             const SizeGrid& grid)
      : problem_(std::move(problem)),
        target_(target),
        constraints_(constraints),
        facts_(problem_, target, constraints[Field::VectorBytes].value_or(16)),
        least_(grid.cells(), std::numeric_limits<float>::max()) {
    for (size_t cell = 0; cell < grid.cells(); ++cell) samples_.push_back(grid.sampleOf(cell));
  }

  Status addBestAt(size_t cell) {
    problem_.expected = samples_[cell];
    std::vector<Candidate> ranked =
        LW_TRY(rankSchedules(problem_, target_, constraints_, kSchedulesPerAnchor));
    for (Candidate& candidate : ranked) {
      // The order of tiles matters only where they are many.
      problem_.expected = samples_.back();
      if (!constraints_[Field::GroupM])
        candidate.schedule.groupM = Grid(facts_, candidate.schedule, candidate.plan).bestGroup();
      if (isNew(candidate.schedule, ranked_)) addRow(candidate);
    }
    return {};
  }

  /// A schedule's own split suits the size that it was ranked for, and no other.
  void addTails() {
    if (constraints_[Field::SplitK] || constraints_[Field::SplitTail] ||
        constraints_[Field::SplitGroups] || constraints_[Field::Drain] == 1 ||
        constraints_[Field::Persistent] > 0)
      return;
    std::vector<Schedule> done;
    // The rows are copied, since more are added meanwhile.
    for (TimeRow& row : std::vector(rows_)) {
      Candidate& whole = row.candidate;
      const int ownSplit = whole.schedule.splitK;
      whole.schedule = withSlices(whole.schedule, 1);
      whole.schedule.drain = false;
      whole.schedule.persistent = 0;
      if (!isNew(whole.schedule, done)) continue;
      known_.assign(samples_.size(), {});
      for (int perUnit = 1; perUnit <= std::min(whole.plan.workgroupsPerUnit, kMostPerUnit);
           ++perUnit) {
        for (int most = 2; most <= std::clamp(4 * ownSplit, 4, kMostSlices); most *= 2)
          addTail(whole, perUnit, most);
      }
    }
  }

  std::vector<TimeRow> finish() && {
    for (TimeRow& row : rows_) {
      for (size_t cell = 0; cell < least_.size(); ++cell) row.ratios[cell] /= least_[cell];
    }
    return std::move(rows_);
  }

 private:
  static bool isNew(const Schedule& schedule, std::vector<Schedule>& seen) {
    if (std::ranges::count(seen, schedule) > 0) return false;
    seen.push_back(schedule);
    return true;
  }

  void addTail(Candidate candidate, int perUnit, int most) {
    Schedule& schedule = candidate.schedule;
    schedule.splitTail = perUnit;
    schedule.splitK = most;
    schedule.splitGroups = most > kMostInOneGroup ? 1 << log2Of(most) / 2 : 1;
    schedule.padded.k |= needsPadding(problem_, schedule, Axis::K);
    if (!constraints_[Field::PadK].value_or(1) && schedule.padded.k) return;
    if (makePlan(facts_, schedule, candidate.plan) == Obstacle::None) addRow(candidate);
  }

  void addRow(const Candidate& candidate) {
    TimeRow& row = rows_.emplace_back(candidate);
    for (size_t cell = 0; cell < samples_.size(); ++cell) {
      problem_.expected = samples_[cell];
      row.ratios.push_back(secondsAt(cell, candidate));
      least_[cell] = std::min(least_[cell], row.ratios.back());
    }
  }

  float secondsAt(size_t cell, const Candidate& candidate) {
    const Schedule& schedule = candidate.schedule;
    const auto estimated = [&] {
      const double bound = matrixSeconds(candidate);
      return static_cast<float>(bound > kHopeless * least_[cell]
                                    ? bound
                                    : estimate(facts_, schedule, candidate.plan).seconds);
    };
    if (!schedule.splitsTail() || known_.empty()) return estimated();
    // The forms of one schedule often come to the same map.
    const WorkMap<int64_t> map = workMapOf(problem_, schedule, *target_.chip);
    const Schedule cut = withSlices(schedule, map.cut > 0 ? map.slices : 1);
    const auto [entry, isFirst] = known_[cell].try_emplace({map.cut, cut.splitK, cut.splitGroups});
    if (isFirst) entry->second = estimated();
    return entry->second;
  }

  /// With every matrix pipe of the chip busy, padding included.
  [[nodiscard]] double matrixSeconds(const Candidate& candidate) const {
    const Instruction& instruction = *candidate.plan.instruction;
    double work = static_cast<double>(problem_.expected.batch);
    for (const Axis axis : kTileAxes)
      work *= static_cast<double>(roundUp(problem_.expected[axis], candidate.schedule.tile[axis]));
    return work * instruction.cycles / (instruction.m() * instruction.n() * instruction.k()) /
           (facts_.architecture.simdsPerUnit * facts_.chip.units * facts_.chip.peakHertz);
  }

  Problem problem_;  ///< Its expected extents are those of the cell in hand.
  const Target& target_;
  const Constraints& constraints_;
  Facts facts_;
  std::vector<PerAxis<int64_t>> samples_;
  std::vector<float> least_;
  std::vector<Schedule> ranked_;
  std::vector<TimeRow> rows_;  ///< They hold seconds until they are finished.
  std::vector<std::map<std::array<int64_t, 3>, float>> known_;
};

}  // namespace

Result<std::vector<TimeRow>> timeTable(const Problem& problem, const Target& target,
                                       const Constraints& constraints, const SizeGrid& grid,
                                       int anchors) {
  TableMaker maker(problem, target, constraints, grid);
  for (const size_t cell : grid.spread(anchors)) LW_TRY(maker.addBestAt(cell));
  maker.addTails();
  return std::move(maker).finish();
}

}  // namespace lanewise::gemm

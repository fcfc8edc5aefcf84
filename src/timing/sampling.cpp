#include "timing/sampling.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <ranges>

namespace lanewise::timing {
namespace {

/// How many workgroups are counted, as far as a budget of vector instructions for them all allows.
struct Effort {
  int64_t fewest, most;
  double budget;
};
constexpr Effort kUsualEffort{2, 13, 1e6}, kUnequalEffort{8, 55, 2e7};
/// Workgroups whose instructions are within this share of the most are taken to do equal work.
constexpr double kEqualWithin = 0.1;
constexpr int64_t kMostPredictedLoads = 1 << 20;
constexpr int kMostIdleTrips = 1024;
constexpr int kCountedTrips = 2;
constexpr int kReplayedTrips = 20, kEssentialTrips = 8;
constexpr int64_t kLongestFinisherPeriod = 1024;

class Glimpser final : public WorkgroupTracer {
 public:
  Glimpser(const Subject& subject, int lineBytes, Glimpse& glimpse,
           std::vector<DeviceAddress>& counters)
      : subject_(subject), lineBytes_(lineBytes), glimpse_(glimpse), counters_(counters) {}

  ~Glimpser() override {
    std::vector<uint64_t>& lines = glimpse_.lines;
    std::ranges::sort(lines);
    lines.erase(std::ranges::unique(lines).begin(), lines.end());
  }

  Tracing record(const TraceEvent& event) override {
    if (event.wave != 0) return Tracing::Stop;
    const InstructionInfo& instruction = *event.instruction;
    switch (instruction.kind) {
      case InstructionClass::GlobalLoad:
        appendBlocks(event, instruction.bytesPerLane, lineBytes_, glimpse_.lines);
        lastLoad_ = instruction.index;
        [[fallthrough]];
      case InstructionClass::Barrier: glimpse_.idle = false; return Tracing::Full;
      case InstructionClass::Branch:
        if (event.next > instruction.index) return Tracing::Full;
        glimpse_.idle = false;
        if (lastLoad_ < event.next && ++idleTrips_ < kMostIdleTrips) return Tracing::Full;
        break;
      case InstructionClass::GlobalAtomic: appendCounters(event, counters_); [[fallthrough]];
      case InstructionClass::GlobalStore:
        // A store may come first, to clear a result.
        glimpse_.idle = false;
        if (!hasMultiplied_ || subject_.bufferOf(event) == subject_.buffers.size())
          return Tracing::Full;
        break;
      case InstructionClass::Matrix: hasMultiplied_ = true; return Tracing::Full;
      default: return Tracing::Full;
    }
    return Tracing::Stop;
  }

 private:
  const Subject& subject_;
  int lineBytes_;
  Glimpse& glimpse_;
  std::vector<DeviceAddress>& counters_;
  int lastLoad_ = -1;
  int idleTrips_ = 0;  ///< Of loops that load nothing.
  bool hasMultiplied_ = false;
};

/// None if the kernel's first wave cannot run without the others.
Result<std::vector<Glimpse>> takeGlimpses(const Subject& subject, const SamplingPlan& plan) {
  std::vector<Glimpse> glimpses(plan.glimpses);
  if (glimpses.empty()) return glimpses;
  std::vector<uint64_t> workgroups(plan.glimpses);
  std::iota(workgroups.begin(), workgroups.end(), 0);
  std::vector<DeviceAddress> counters;
  const Status ran = subject.run(workgroups, [&](uint64_t workgroup) {
    return std::make_unique<Glimpser>(subject, plan.lineBytes, glimpses[workgroup], counters);
  });
  LW_TRY(subject.restore(counters));
  if (!ran || std::ranges::all_of(glimpses, &Glimpse::idle)) glimpses.clear();
  return glimpses;
}

/// Steps of the golden ratio fall evenly on every stride of a grid, where even steps might meet
/// only one row of it.
std::vector<uint64_t> spreadOver(int64_t total, int64_t count) {
  std::vector<uint64_t> chosen(std::min(total, count));
  for (size_t i = 0; i < chosen.size(); ++i) {
    const double fraction = std::fmod(static_cast<double>(i) * std::numbers::phi, 1.0);
    chosen[i] = total <= count ? i : static_cast<uint64_t>(fraction * static_cast<double>(total));
  }
  return chosen;
}

void addTallies(std::vector<InstructionTally>& sum, const Recording& recording, double weight) {
  sum.resize(recording.tallies.size());
  for (size_t i = 0; i < sum.size(); ++i) sum[i].add(recording.tallies[i], weight);
}

/// An edge tile runs much the same instructions as a whole one, but moves fewer bytes.
double loadOf(const Recording& recording) {
  double load = 0;
  for (const InstructionTally& tally : recording.tallies)
    load += tally.executions + tally.bytes / 64;
  return load;
}

class Sampler {
 public:
  Sampler(const Subject& subject, const LaunchRecord& launch, const SamplingPlan& plan)
      : subject_(subject), launch_(launch), plan_(plan) {
    if (plan.exhaustive) return;
    counting_ = {.trips = kCountedTrips};
    replaying_ = {.trips = kReplayedTrips, .essentialTrips = kEssentialTrips};
  }

  Result<Sample> take() && {
    sample_.glimpses = LW_TRY(takeGlimpses(subject_, plan_));
    findWorking();
    sample_.usual = LW_TRY(recordAsFirst(workgroupAt(0), counting_));
    counting_.repeats = sample_.usual.repeats;
    RecordingPlan plan = plan_.lineBytes > 0 ? replaying_ : counting_;
    plan.lineBytes = plan_.lineBytes;
    plan.repeats = counting_.repeats;
    sample_.usual = LW_TRY(recordAsFirst(workgroupAt(0), plan));
    counted_.emplace(workgroupAt(0), sample_.usual);
    LW_TRY(count(kUsualEffort));
    if (isUnequal()) LW_TRY(count(kUnequalEffort));

    const uint64_t heaviest = LW_TRY(withMostLines(heaviestCounted()));
    if (plan_.lineBytes > 0 && isUnequal()) {
      plan.repeats = counted_[lightestCounted()].repeats;
      sample_.lightest = LW_TRY(recordAsFirst(lightestCounted(), plan));
      predictAllLoads();
    }
    plan.repeats = counted_[heaviest].repeats;
    sample_.usualWorkgroup = heaviest;
    if (heaviest != workgroupAt(0)) sample_.usual = LW_TRY(recordAsFirst(heaviest, plan));
    if (!sample_.usual.counters.empty()) LW_TRY(findFinisher(heaviest, plan));
    return std::move(sample_);
  }

 private:
  void findWorking() {
    const auto total = static_cast<int64_t>(launch_.workgroups());
    if (std::ssize(sample_.glimpses) == total) {
      for (int64_t i = 0; i < total; ++i) {
        if (!sample_.glimpses[i].idle) working_.push_back(i);
      }
    }
    sample_.workgroups = working_.empty() ? total : std::ssize(working_);
  }

  [[nodiscard]] uint64_t workgroupAt(uint64_t position) const {
    return working_.empty() ? position : working_[position];
  }

  /// As if no other workgroup had run yet.
  Result<Recording> recordAsFirst(uint64_t workgroup, const RecordingPlan& plan) const {
    Recording recording = LW_TRY(record(subject_, launch_, workgroup, plan));
    LW_TRY(subject_.restore(recording.counters));
    return recording;
  }

  /// Vector arithmetic runs even in the trips that are cut, and so sets what a workgroup costs.
  [[nodiscard]] int64_t affordableWorkgroups(const Effort& effort) const {
    if (plan_.exhaustive) return sample_.workgroups;
    double cost = 1;
    for (const InstructionInfo& instruction : launch_.kernel->instructions) {
      if (instruction.kind != InstructionClass::Vector) continue;
      cost += counted_.at(heaviestCounted()).tallies[instruction.index].executions;
    }
    return std::clamp<int64_t>(std::llround(effort.budget / cost), effort.fewest, effort.most);
  }

  /// The last workgroup is counted too, since work often grows or shrinks along the grid. It is no
  /// fair sample, so it stays out of the tallies.
  Status count(const Effort& effort) {
    std::vector<uint64_t> positions = spreadOver(sample_.workgroups, affordableWorkgroups(effort));
    const size_t fair = positions.size();
    positions.push_back(sample_.workgroups - 1);
    sample_.tallies.clear();
    int spare = 0;
    bool multiplies = false;
    for (size_t i = 0; i < positions.size(); ++i) {
      const uint64_t workgroup = workgroupAt(positions[i]);
      if (!counted_.contains(workgroup))
        counted_.emplace(workgroup, LW_TRY(recordAsFirst(workgroup, counting_)));
      if (i == fair) continue;
      addTallies(sample_.tallies, counted_[workgroup], 1.0 * sample_.workgroups / fair);
      const Recording& one = counted_[workgroup];
      multiplies |= runs(one, InstructionClass::Matrix);
      spare += runs(one, InstructionClass::GlobalLoad) && !runs(one, InstructionClass::Matrix);
    }
    sample_.multiplyingShare = multiplies ? 1 - 1.0 * spare / fair : 1;
    return {};
  }

  [[nodiscard]] bool runs(const Recording& recording, InstructionClass kind) const {
    return std::ranges::any_of(launch_.kernel->instructions, [&](const InstructionInfo& each) {
      return each.kind == kind && recording.tallies[each.index].executions > 0;
    });
  }

  /// The first, unless another is clearly heavier.
  [[nodiscard]] uint64_t heaviestCounted() const {
    std::pair heaviest(0.0, uint64_t{0});
    for (const auto& [workgroup, recording] : counted_) {
      if (loadOf(recording) > 1.01 * heaviest.first) heaviest = {loadOf(recording), workgroup};
    }
    return heaviest.second;
  }

  /// Of the workgroups that do as much as `heaviest`, one that loads the most lines. Where tiles do
  /// not end with lines, the first is aligned and so flatters the others.
  Result<uint64_t> withMostLines(uint64_t heaviest) {
    const std::vector<Glimpse>& glimpses = sample_.glimpses;
    if (heaviest >= glimpses.size()) return heaviest;
    const auto most = std::ranges::max_element(
        glimpses, {}, [](const Glimpse& each) { return each.lines.size(); });
    if (most->lines.size() == glimpses[heaviest].lines.size()) return heaviest;
    const uint64_t other = most - glimpses.begin();
    if (!counted_.contains(other)) counted_.emplace(other, LW_TRY(recordAsFirst(other, counting_)));
    return 1.01 * loadOf(counted_.at(other)) >= loadOf(counted_.at(heaviest)) ? other : heaviest;
  }

  [[nodiscard]] uint64_t lightestCounted() const {
    return std::ranges::min_element(counted_, {},
                                    [](const auto& each) { return each.second.instructions(); })
        ->first;
  }

  [[nodiscard]] bool isUnequal() const {
    return counted_.at(lightestCounted()).instructions() <
           (1 - kEqualWithin) * counted_.at(heaviestCounted()).instructions();
  }

  void predictAllLoads() {
    std::vector<WorkgroupLoad> known;
    known.reserve(counted_.size());
    for (const auto& [workgroup, recording] : counted_) {
      known.push_back({workgroup, recording.instructions()});
    }
    // Of a very large grid, a part stands for the whole.
    const int64_t count = std::min(sample_.workgroups, kMostPredictedLoads);
    std::vector<uint64_t> workgroups(count);
    for (int64_t i = 0; i < count; ++i) {
      workgroups[i] = workgroupAt(std::llround(1.0 * i * sample_.workgroups / count));
    }
    sample_.loads = predictLoads(known, workgroups, launch_.geometry.grid);
  }

  Result<std::vector<uint32_t>> valuesOf(std::span<const DeviceAddress> counters) const {
    std::vector<uint32_t> values(counters.size());
    for (size_t i = 0; i < values.size(); ++i) {
      // Those of the loader, such as printf's, end with each launch.
      const size_t index = subject_.bufferAt(counters[i]);
      if (index == subject_.buffers.size()) continue;
      const Buffer& buffer = subject_.buffers[index];
      const size_t bytes = std::min(sizeof(uint32_t), buffer.address + buffer.bytes - counters[i]);
      LW_TRY(subject_.emulator.download(
          std::as_writable_bytes(std::span(&values[i], 1)).first(bytes), counters[i]));
    }
    return values;
  }

  /// Which workgroups share a counter need not be known: one that is run again and again stands in
  /// for them all, until it finds itself last and resets the counter.
  Status findFinisher(uint64_t workgroup, const RecordingPlan& plan) {
    std::vector<DeviceAddress> counters = sample_.usual.counters;
    std::vector<uint32_t> valuesBeforeLongest;
    double longest = sample_.usual.instructions();
    for (int64_t run = 1; run <= std::min(sample_.workgroups, kLongestFinisherPeriod); ++run) {
      std::vector<uint32_t> values = LW_TRY(valuesOf(counters));
      if (run > 1 && std::ranges::count(values, 0) == std::ssize(values)) break;
      const Recording again = LW_TRY(record(subject_, launch_, workgroup, counting_));
      for (const DeviceAddress counter : again.counters) {
        if (std::ranges::count(counters, counter) == 0) counters.push_back(counter);
      }
      if (again.instructions() > longest + 0.5) {
        longest = again.instructions();
        valuesBeforeLongest = std::move(values);
        sample_.finisherPeriod = run;
      }
    }
    LW_TRY(subject_.restore(counters));
    if (valuesBeforeLongest.empty()) return {};

    for (size_t i = 0; i < valuesBeforeLongest.size(); ++i) {
      LW_TRY(subject_.emulator.upload(counters[i],
                                      std::as_bytes(std::span(&valuesBeforeLongest[i], 1))));
    }
    sample_.finisher = LW_TRY(record(subject_, launch_, workgroup, plan));
    const double finishers = 1.0 * sample_.workgroups / sample_.finisherPeriod;
    addTallies(sample_.tallies, *sample_.finisher, finishers);
    addTallies(sample_.tallies, sample_.usual, -finishers);
    return subject_.restore(counters);
  }

  const Subject& subject_;
  const LaunchRecord& launch_;
  const SamplingPlan& plan_;
  RecordingPlan counting_, replaying_;
  std::vector<uint64_t> working_;  ///< The workgroups that are not idle, if all were glimpsed.
  std::map<uint64_t, Recording> counted_;  ///< By workgroup.
  Sample sample_;
};

}  // namespace

Result<Sample> takeSample(const Subject& subject, const LaunchRecord& launch,
                          const SamplingPlan& plan) {
  return Sampler(subject, launch, plan).take();
}

}  // namespace lanewise::timing

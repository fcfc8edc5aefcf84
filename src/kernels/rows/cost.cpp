// A kernel of rows takes the longest of: moving its bytes, issuing its vector instructions, passing
// its accesses through the L1s, and the waits of the workgroups that follow one another on a unit.
// Nothing hides the last workgroup's own waits, nor about half of the last round's arithmetic.
#include "kernels/rows/cost.h"

#include "support/arithmetic.h"

namespace lanewise::rows {
namespace {

/// In vector instructions: to start a wave, to address an access, to test one of its bounds, to
/// take k apart into a window's loops, and to exchange a value with one other lane.
constexpr double kStart = 30, kAddress = 2, kBound = 1, kDivision = 10, kExchange = 3;
/// Two barriers, and a trip through LDS.
constexpr double kCyclesToMeetWaves = 400;
/// The last slice to arrive has waited for its stores, for the counter, and for the others'
/// results.
constexpr double kTripsToMeetSlices = 3;
/// For addresses, and for the work on one point.
constexpr int kFixedRegisters = 12;
/// An L1 takes the addresses of so many lanes in a cycle.
constexpr int kLanesPerCycle = 16;

}  // namespace

Costs::Costs(const Problem& problem, const Target& target)
    : problem_(problem), architecture_(*target.architecture), chip_(*target.chip) {
  double largest = 0;
  for (const auto* transfers : {&problem.reads, &problem.writes}) {
    for (const Transfer& transfer : *transfers) {
      const Access& access = transfer.access;
      const double bytes = problem.bytesOf(transfer);
      (transfers == &problem.reads ? readBytes_ : writtenBytes_) += bytes;
      if (bytes <= largest) continue;
      largest = bytes;
      elementBytes_ = bytesOf(transfer.type);
      const auto stride = [&](Axis axis) {
        return access.offset.uses(axis) ? typicalStride(access.offset, axis, 1) : INT64_MAX;
      };
      contiguous_ = stride(Axis::M) < stride(Axis::K) ? Axis::M : Axis::K;
    }
  }
}

void Costs::add(const Transfer& transfer, const Schedule& schedule, Traffics& traffics) const {
  static const std::vector<int64_t> sizes(64, 1021);
  const Access& access = transfer.access;
  const Axis along = schedule.alongM ? Axis::M : Axis::K;
  const Run run = runAlong(transfer, along, problem_.extents[along],
                           {architecture_.maxLoadBits / 8, architecture_.unalignedGlobalAccess});
  const int64_t span = std::min<int64_t>(run.span(), schedule.vector);
  const int64_t bytes = std::max<int64_t>(span / run.repeat, 1) * bytesOf(transfer.type);

  // A lane's access goes to the L1 in pieces of half a line, which neighbouring lanes may share.
  const int64_t piece = architecture_.cacheBytesPerCycle;
  const LinearLayout layout = schedule.layout(architecture_.waveSize).linear;
  std::set<int64_t> pieces;
  for (int lane = 0; lane < architecture_.waveSize; ++lane) {
    const Point point = layout({Dim::Lane, lane});
    const PerAxis<int64_t> at = {0, std::min<int64_t>(point[Axis::M], problem_.expected.m - 1), 0,
                                 std::min<int64_t>(point[Axis::K], problem_.expected.k - 1)};
    pieces.insert(access.offset.at(at, sizes) * bytesOf(transfer.type) / piece);
  }
  const double count = static_cast<double>(schedule.vector) / static_cast<double>(span);
  const double cycles = std::max<double>(static_cast<double>(pieces.size()),
                                         architecture_.waveSize / double{kLanesPerCycle});
  Traffic& traffic = access.uses(Axis::K) ? traffics.points : traffics.rows;
  traffic.accesses += count * (kAddress + kBound * static_cast<double>(access.bounds.size()));
  const bool dividesK = std::ranges::any_of(access.offset.terms(), [](const auto& term) {
    return term.first.axis == Axis::K && term.first.divisor != Polynomial(1);
  });
  traffic.divisions += dividesK ? count * kDivision : 0;
  traffic.cacheCycles += count * cycles;
  traffic.bytes += count * static_cast<double>(std::max<int64_t>(bytes, 4));
}

const Costs::Traffics& Costs::trafficOf(const Schedule& schedule) {
  const auto [found, isNew] =
      traffics_.try_emplace({schedule.alongM, schedule.vector, schedule.lanesK});
  if (!isNew) return found->second;
  for (const auto* transfers : {&problem_.reads, &problem_.writes}) {
    for (const Transfer& transfer : *transfers) add(transfer, schedule, found->second);
  }
  return found->second;
}

double Costs::memorySeconds(const Schedule& schedule, double workgroupsAtOnce) const {
  const Effort& effort = schedule.split > 1 ? *problem_.sliced : problem_.whole;
  const auto rate = [&](double heldBytes) {
    if (heldBytes <= static_cast<double>(chip_.l2BytesPerDie) * chip_.dies / 2)
      return chip_.l2BytesPerSecond;
    return heldBytes <= static_cast<double>(chip_.lastLevelBytes) / 2
               ? chip_.lastLevelBytesPerSecond
               : chip_.memoryBytesPerSecond;
  };
  // A tile that is narrower than a cache line takes the whole line all the same.
  const int tileM = schedule.tileM(architecture_.waveSize);
  const int width = contiguous_ == Axis::M ? tileM : schedule.tileK();
  const double waste =
      width >= problem_.expected[contiguous_] || (contiguous_ == Axis::K && schedule.loops)
          ? 1
          : std::max(1.0, double(architecture_.cacheLineBytes) / (width * elementBytes_));
  const double workgroups =
      static_cast<double>(ceilDiv(problem_.expected.m, tileM)) * schedule.split;
  const int againInLaunch = schedule.loops ? effort.passes - effort.launches : 0;
  return (readBytes_ * waste + writtenBytes_) / chip_.memoryBytesPerSecond +
         readBytes_ * (effort.launches - 1) / rate(readBytes_) +
         readBytes_ * againInLaunch / rate(readBytes_ * workgroupsAtOnce / workgroups);
}

Candidate Costs::of(const Schedule& schedule) {
  const Effort& effort = schedule.split > 1 ? *problem_.sliced : problem_.whole;
  const auto& [points, rows] = trafficOf(schedule);
  const double hertz = chip_.peakHertz;
  const int waves = schedule.waveCount(), simds = architecture_.simdsPerUnit;
  const int64_t workgroups =
      ceilDiv(problem_.expected.m, schedule.tileM(architecture_.waveSize)) * schedule.split;
  const auto steps =
      static_cast<double>(ceilDiv(ceilDiv(problem_.expected.k, schedule.tileK()), schedule.split));
  const int inLane = schedule.vector * schedule.depth;
  const int rowsInLane = schedule.alongM ? schedule.vector : 1;
  const int sweeps = schedule.loops ? effort.passes : effort.launches;

  // What one wave does, in all launches together.
  const double meeting = kExchange * (log2Of(schedule.lanesK) + (schedule.wavesK - 1) / 2.0);
  const double slices = schedule.split == 1 ? 0 : ceilDiv(schedule.split, schedule.lanesK) * 2.0;
  // Where one lane holds a whole row, each of its points has a constant k.
  const bool knowsK = steps == 1 && schedule.split * schedule.lanesK * schedule.wavesK == 1;
  const double addressing = points.accesses + (knowsK ? 0 : points.divisions);
  const double merging = rowsInLane * effort.folds * slices;
  // A segment that spans several lanes takes an exchange for each of their bits.
  const int lanesInSegment = std::max(problem_.segment / (schedule.vector / rowsInLane), 1);
  const double segments =
      effort.perSegment + kExchange * log2Of(lanesInSegment) +
      (lanesInSegment > schedule.lanesK ? kCyclesToMeetWaves / architecture_.issueCycles : 0);
  const double instructions =
      steps * schedule.depth * rowsInLane * segments + kStart * effort.launches + rows.accesses +
      merging * (effort.launches - 1) + rowsInLane * (effort.perRow + effort.folds * meeting) +
      steps * (inLane * (effort.perPoint + sweeps) + sweeps * schedule.depth * addressing);
  const double cacheCycles =
      rows.cacheCycles + steps * sweeps * schedule.depth * points.cacheCycles;

  const int keptBytes = !schedule.loops && effort.passes > 1 ? problem_.keptBytes : 0;
  const double registers =
      kFixedRegisters + 2 * rowsInLane * effort.folds +
      (schedule.depth * points.bytes * (schedule.loops ? 2 : 1) + inLane * keptBytes) / 4;
  const int wavesPerSimd = std::min(architecture_.maxWavesPerSimd,
                                    static_cast<int>(architecture_.registersPerSimd / registers));
  const int resident = std::max(wavesPerSimd * simds / waves, 1);
  const bool fits = registers <= architecture_.generalRegisters && wavesPerSimd * simds >= waves;
  const int64_t perUnit = ceilDiv(workgroups, chip_.units);

  Estimate estimate{.workgroups = workgroups,
                    .rounds = static_cast<double>(workgroups) / (resident * chip_.units)};
  const double waveSeconds = instructions * architecture_.issueCycles / hertz;
  estimate.vectorSeconds = static_cast<double>(ceilDiv(perUnit * waves, simds)) * waveSeconds;
  estimate.cacheSeconds = static_cast<double>(perUnit) * waves * cacheCycles /
                          architecture_.computeUnitsPerUnit / hertz;
  estimate.memorySeconds = memorySeconds(
      schedule, std::min<double>(static_cast<double>(workgroups), resident * chip_.units));
  const double meetsWaves = schedule.wavesK > 1 ? effort.folds * kCyclesToMeetWaves / hertz : 0;
  const double oneWorkgroup =
      steps * sweeps * chip_.memoryLatencySeconds + meetsWaves + waveSeconds;
  const double rounds = std::max(estimate.rounds, 1.0);
  estimate.latencySeconds = rounds * oneWorkgroup;

  const double busy = std::max(estimate.vectorSeconds, estimate.cacheSeconds);
  const double unhidden = std::min(estimate.memorySeconds, estimate.vectorSeconds) / rounds / 2;
  const double work = blend(estimate.memorySeconds, busy, 4) + unhidden + oneWorkgroup;
  const double meetings =
      schedule.split == 1 ? 0 : effort.launches - 1 + (effort.meetsAtEnd ? kTripsToMeetSlices : 0);
  // Only the last slice to arrive merges them at the end.
  const double lastMerge = effort.meetsAtEnd ? merging * architecture_.issueCycles / hertz : 0;
  estimate.seconds = std::max(work, estimate.latencySeconds) + lastMerge +
                     effort.launches * chip_.launchSeconds + meetings * chip_.memoryLatencySeconds;
  if (!fits) estimate.seconds *= kSpillingSlowdown;
  return {schedule, estimate, static_cast<int>(registers), resident};
}

}  // namespace lanewise::rows

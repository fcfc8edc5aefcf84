// A K step takes as long as the slowest of the matrix cores, the issue slots, shared memory and the
// way from the L2, or as its share of a load's latency. Unlike AMD's, an L1 is no limit: copies
// pass it by, and it has room for all the loads that registers can wait for.
#include "kernels/gemm/scheduling/nvidia_cost.h"

#include "kernels/gemm/scheduling/cost.h"
#include "kernels/gemm/scheduling/grid.h"
#include "kernels/gemm/scheduling/step_cost.h"
#include "kernels/gemm/scheduling/warpgroups.h"
#include "kernels/gemm/scheduling/work_map.h"
#include "support/arithmetic.h"
#include "target/rates.h"
#include "target/warpgroup.h"

namespace lanewise::gemm {
namespace {

constexpr int kSectorBytes = 32;
/// Per cycle and unit: of shared memory, from the L2, and to it.
constexpr double kLdsBytes = 128, kLoadedBytes = 64, kStoredBytes = 32;
/// For a barrier, and for the last `wgmma` of a run to give its sums and the next to get going.
constexpr double kBarrierCycles = 50, kDrainCycles = 120;
/// To find a tile and its addresses, and for a loader to set up its ring and fetch its maps.
constexpr double kStartCycles = 400, kLoaderStartCycles = 500;
/// Issue slots for a load or a copy with its 64-bit address, and for a step's counting.
constexpr double kSlotsPerLoad = 4, kSlotsPerStep = 16;
/// How much longer than on an idle chip a load takes on a busy one.
constexpr double kBusyLatency = 1.5;
/// The power that `blend` takes for two limits that overlap well.
constexpr double kOverlap = 6;

class NvidiaEstimator {
 public:
  NvidiaEstimator(const Facts& facts, const Schedule& schedule, const Plan& plan)
      : facts_(facts),
        schedule_(schedule),
        plan_(plan),
        chip_(facts.chip),
        extents_(facts.problem.expected),
        grid_(facts, schedule, plan),
        step_(stepCostOf(facts, schedule, plan, grid_.resident, fittedTerms())),
        steps_(ceilDiv(grid_.tiles.k, schedule.splitK)),
        hertz_(chip_.peakHertz),
        latency_(chip_.memoryLatencySeconds * hertz_) {
    for (const Axis rows : kRowAxes) stepBytes_ += bytesFromL2(rows);
  }

  /// For the units to get through so many workgroups.
  [[nodiscard]] double cyclesFor(int64_t workgroups) const {
    const double rounds = std::ceil(ceilDiv(workgroups, chip_.units) / grid_.resident);
    const double left = workgroups - (rounds - 1) * grid_.resident * chip_.units;
    const double resident = std::ceil(left / chip_.units);
    const double last =
        startCycles() + steps_ * stepCycles(resident, left) + endCycles(resident, true);
    if (rounds == 1) return last;
    // A loader hides the start of the next tile, and workgroups on one unit hide each other's ends.
    const double loop = steps_ * stepCycles(grid_.resident, grid_.resident * chip_.units);
    const bool loadsAhead = schedule_.persistent > 0 && plan_.loaderWaves > 0;
    const double ends = (loadsAhead ? 0 : startCycles()) + endCycles(grid_.resident, false);
    return last + (rounds - 1) * std::lerp(blend(loop, ends, 2), loop + ends, 1 / grid_.resident);
  }

  [[nodiscard]] Estimate finish(double cycles, int64_t workgroups) const {
    const double perStep = grid_.perUnit * steps_ / hertz_;
    const double points = double(extents_.batch) * extents_.m * extents_.n;
    const double allSteps = double(grid_.tiles.k) * grid_.workgroups / schedule_.splitK;
    Estimate result{
        .matrixSeconds = matrixCycles(grid_.resident) / grid_.resident * perStep,
        .ldsSeconds = ldsCycles() * perStep,
        .cacheSeconds = stepBytes_ * allSteps / chip_.l2BytesPerSecond,
        .memorySeconds = (grid_.reads().fromMemory + points * facts_.result.bytesPerPoint) /
                         chip_.memoryBytesPerSecond,
        .latencySeconds = latency_ / depth() * perStep / grid_.resident,
        .workgroups = workgroups,
        .rounds = double(grid_.workgroups) / (chip_.units * plan_.workgroupsPerUnit)};
    for (const Axis axis : kTileAxes) {
      result.usefulShare *=
          double(extents_[axis]) / double(grid_.tiles[axis] * schedule_.tile[axis]);
    }
    // With all its matrix cores busy, the chip runs at its sustained clock.
    const double powered = step_.products * plan_.instruction->cycles * schedule_.waveCount() /
                           facts_.architecture.simdsPerUnit * allSteps / chip_.units /
                           chip_.sustainedHertz;
    result.seconds =
        chip_.launchSeconds + blend(blend(cycles / hertz_, powered, kOverlap),
                                    result.memorySeconds + chip_.memoryLatencySeconds, kOverlap);
    return result;
  }

  [[nodiscard]] int64_t workgroups() const { return grid_.workgroups; }

 private:
  /// In one step of one workgroup. On the registers path each wave asks for its own.
  [[nodiscard]] double bytesFromL2(Axis rows) const {
    const TensorOrder& traffic = facts_.operands[rows];
    const double used =
        double(extents_[rows]) / grid_.tiles[rows] * schedule_.tile.k * traffic.bytesPerPoint;
    const double run =
        std::max(1.0, std::min<double>(schedule_.tile[traffic.axis], extents_[traffic.axis]) *
                          traffic.mainBytesPerPoint);
    // The L2 looks up whole lines, and sends whole sectors of them.
    const int line = facts_.architecture.cacheLineBytes;
    const double sent = std::max(traffic.blocksOf(run, kSectorBytes) * kSectorBytes,
                                 traffic.blocksOf(run, line) * line * 0.75);
    const int readers =
        schedule_.path(rows) == Path::Registers ? schedule_.waves[otherRows(rows)] : 1;
    return used * (traffic.packed ? 1 : sent / run) * readers;
  }

  [[nodiscard]] double wavesPerSimd(double resident) const {
    return std::ceil(resident * schedule_.waveCount() / facts_.architecture.simdsPerUnit);
  }

  [[nodiscard]] double matrixCycles(double resident) const {
    return wavesPerSimd(resident) * step_.products * sustainedCycles(*plan_.instruction);
  }

  /// Of one workgroup's step. Each `wgmma` reads its 64 rows and all of its other operand.
  [[nodiscard]] double ldsCycles() const {
    double cycles = step_.ldsReadCycles + step_.ldsWriteCycles;
    if (!plan_.readsLds()) return std::max(cycles, step_.passingCycles / 2);
    const Axis stacked = stackedAxis(schedule_.swapOperands), shared = otherRows(stacked);
    const int widest = addsApart(plan_) ? kWidestShortSum : kWidestWarpgroupProduct;
    const double blocks =
        double(schedule_.tile[stacked]) / (kWarpgroupWaves * plan_.instruction->m());
    cycles +=
        (plan_.operands[stacked].ldsBytes * std::ceil(double(schedule_.tile[shared]) / widest) +
         plan_.operands[shared].ldsBytes * blocks) /
        kLdsBytes;
    for (const Axis rows : kRowAxes) {
      if (schedule_.path(rows) == Path::Tensor)
        cycles += plan_.operands[rows].ldsBytes / kLdsBytes / 2;
    }
    return cycles;
  }

  /// The steps whose loads are in flight.
  [[nodiscard]] double depth() const {
    if (schedule_.stages == 1) return 0.5;
    double steps = schedule_.ldsBuffers + schedule_.stages;
    for (const Axis rows : kRowAxes) {
      const Path path = schedule_.path(rows);
      steps = std::min<double>(steps, path == Path::Tensor  ? schedule_.ldsBuffers - 1
                                      : path == Path::Async ? plan_.copyStage
                                                            : schedule_.stages - 1);
    }
    return steps;
  }

  /// For which one workgroup's matrix cores stand still in each step.
  [[nodiscard]] double stallCycles() const {
    const bool hasBarriers = schedule_.uses(Path::Lds) || schedule_.uses(Path::Async);
    const double barriers = hasBarriers ? (schedule_.ldsBuffers == 1 ? 2 : 1) * kBarrierCycles : 0;
    if (!plan_.readsLds()) return barriers * (schedule_.prefetchFragments ? 1 : 2);
    if (schedule_.prefetchFragments) return barriers / 2;
    // Two warpgroups that no barrier keeps in step take turns.
    const double alone =
        kDrainCycles * plan_.slices + step_.arithmetic + kSlotsPerLoad * step_.loads;
    const bool takeTurns = !hasBarriers && schedule_.waveCount() > kWarpgroupWaves;
    return barriers + (takeTurns ? std::max(alone / 4, alone - matrixCycles(1) / 2) : alone);
  }

  /// While the chip runs `all` workgroups, `resident` of them on the busiest unit.
  [[nodiscard]] double stepCycles(double resident, double all) const {
    const double slots = step_.arithmetic + step_.ldsAccesses + kSlotsPerLoad * step_.loads +
                         kSlotsPerStep + (plan_.readsLds() ? 0 : step_.products);
    // A wave alone cannot issue in every cycle, as it waits for its own results.
    const double issue = (wavesPerSimd(resident) + 1) * slots;
    const double compute = blend(blend(matrixCycles(resident), issue, kOverlap / 2),
                                 resident * ldsCycles(), kOverlap) +
                           stallCycles() / resident;
    const double supply = std::max(resident * stepBytes_ / kLoadedBytes,
                                   all * stepBytes_ / chip_.l2BytesPerSecond * hertz_);
    // A step can start only when its last byte has come.
    const double flight =
        (kBusyLatency * latency_ + stepBytes_ / kLoadedBytes) / std::min(depth(), steps_ * 4);
    return blend(blend(compute, supply, kOverlap), flight, kOverlap);
  }

  [[nodiscard]] double startCycles() const {
    return kStartCycles + (plan_.loaderWaves > 0 ? kLoaderStartCycles : 0) + latency_ +
           stepBytes_ / kLoadedBytes;
  }

  [[nodiscard]] double tilePoints() const {
    return std::min<double>(schedule_.tile.m, extents_.m) *
           std::min<double>(schedule_.tile.n, extents_.n);
  }

  /// For a tile to go into LDS and come out again.
  [[nodiscard]] double exchangeCycles(double resident, double bytesPerPoint) const {
    const double bands = schedule_.tile[otherRows(facts_.result.axis)] / double(plan_.bandRows);
    return 3 * bands * kBarrierCycles +
           2 * resident * bytesPerPoint * schedule_.tile.m * schedule_.tile.n / kLdsBytes;
  }

  [[nodiscard]] double epilogueCycles(double resident) const {
    const TensorOrder& result = facts_.result;
    const ScalarProgram& epilogue = facts_.problem.epilogue;
    const double piece =
        std::max(plan_.storeSpan * plan_.storeLanes * result.mainBytesPerPoint, 1.0);
    const double waste =
        result.packed ? 1 : result.blocksOf(piece, kSectorBytes) * kSectorBytes / piece;
    const double perLane = double(schedule_.tile.m) * schedule_.tile.n / schedule_.waveCount() /
                           facts_.architecture.waveSize;
    const double issue = (wavesPerSimd(resident) + 1) * perLane *
                         (epilogue.arithmetic + kSlotsPerLoad / plan_.storeSpan);
    return blend(resident * tilePoints() * result.bytesPerPoint * waste / kStoredBytes, issue, 2) +
           (schedule_.promoteResult ? exchangeCycles(resident, result.bytesPerPoint) : 0) +
           (epilogue.reads.empty() ? 0 : latency_);
  }

  [[nodiscard]] double endCycles(double resident, bool isLast) const {
    const double sumBytes = bitsOf(facts_.problem.accumulator) / 8.0;
    const double waves =
        schedule_.waves.k > 1 ? exchangeCycles(resident, schedule_.waves.k * sumBytes) : 0;
    if (schedule_.splitK == 1) return waves + epilogueCycles(resident);
    // A meeting is stores, a fence, a counter and another fence, each a trip to the L2.
    const double trip = chip_.l2LatencySeconds * hertz_, bytes = tilePoints() * sumBytes;
    const auto arriving = [&](double count) { return count * bytes / kStoredBytes + 4 * trip; };
    const auto adding = [&](int count) {
      return ceilDiv(count, plan_.partialsAtOnce) * trip + count * bytes / kLoadedBytes;
    };
    const int groups = schedule_.splitGroups;
    const double summing = adding(schedule_.splitK / groups) + epilogueCycles(1) +
                           (groups > 1 ? arriving(1) + adding(groups) : 0);
    return waves + arriving(resident) + summing / (isLast ? 1 : schedule_.splitK);
  }

  const Facts& facts_;
  const Schedule& schedule_;
  const Plan& plan_;
  const Chip& chip_;
  const PerAxis<int64_t>& extents_;
  Grid grid_;
  StepCost step_;
  double steps_;
  double hertz_, latency_;
  double stepBytes_ = 0;  ///< From the L2 to one workgroup.
};

}  // namespace

Estimate estimateForNvidia(const Facts& facts, const Schedule& schedule, const Plan& plan) {
  const WorkMap<int64_t> map = workMapOf(facts.problem, schedule, facts.chip);
  const Schedule whole = withSlices(schedule, 1), cut = withSlices(schedule, map.slices);
  const NvidiaEstimator first(facts, map.whole > 0 ? whole : cut, plan);
  if (map.whole == 0 || map.cut == 0)
    return first.finish(first.cyclesFor(first.workgroups()), first.workgroups());
  const double tail = NvidiaEstimator(facts, cut, plan).cyclesFor(map.cut * map.slices);
  return first.finish(first.cyclesFor(map.whole) + tail, map.workgroups());
}

}  // namespace lanewise::gemm

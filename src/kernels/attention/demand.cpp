#include "kernels/attention/demand.h"

#include "support/arithmetic.h"
#include "target/warpgroup.h"

namespace lanewise::attention {
namespace {

/// Addresses, the band, and a row's state.
constexpr int kFixedRegisters = 28;

/// ptxas reads fragments far ahead, keeps a 64-bit address and a size for each of a step's loads,
/// converts all the tiles in flight at once, by way of f32, and runs a long program on all the
/// scores at once.
double reassemblyRegisters(const Demand& of) {
  constexpr double kFragments = 24, kPerLoad = 3, kShortScore = 4;
  const Schedule& schedule = of.schedule;
  if (!of.architecture.isReassembled || of.path == Path::Tensor) return 0;
  const double keys =
      schedule.tileK / of.lanes /
      (of.path == Path::Registers ? schedule.wavesK * schedule.wavesN : schedule.waveCount());
  const double converted =
      of.storedBytes() < (of.problem.depth + schedule.tileN) * of.bytes ? keys * of.width : 0;
  const double inFlight = of.path == Path::Async ? 1 : std::max(schedule.stages - 1, 1);
  const double scores =
      of.problem.score.arithmetic > kShortScore ? of.rows * of.keys / of.lanes : 0;
  const double places = of.looksUp() ? kFragments : 0;
  return places + (of.readsLds() ? 0 : kFragments + scores) +
         inFlight * (kPerLoad * keys * of.storedBytes() / 16 + converted);
}

}  // namespace

Demand::Demand(const Problem& problem, const Architecture& architecture, const Orientation& one,
               const Schedule& schedule)
    : problem(problem),
      architecture(architecture),
      one(one),
      schedule(schedule),
      path(static_cast<Path>(schedule.path)),
      bytes(bytesOf(schedule.instruction->lhs().type)),
      lanes(architecture.waveSize),
      depth(paddedDepth(problem, one, schedule.wavesN)),
      rows(1.0 * schedule.tileM / schedule.wavesM),
      keys(1.0 * schedule.tileK / schedule.wavesK),
      width(depth + schedule.tileN),
      part(1.0 / schedule.wavesN) {}

double Demand::copiesOfWeights() const {
  return one.lhs.size(Dim::Register) * lanes / (one.queries() * one.depth());
}

double Demand::fragmentBytes() const {
  // A warpgroup reads them once for every 64 queries.
  const double copies = readsLds()
                            ? rows / schedule.side
                            : one.rhs.size(Dim::Register) * lanes / (one.columns() * one.depth());
  return keys * width * part * bytes * copies;
}

double Demand::queryBytes() const { return rows * depth * part * bytes * copiesOfWeights(); }

double Demand::sharedScoreBytes() const { return schedule.wavesN > 1 ? rows * keys * 4 : 0; }

double Demand::storedBytes() const {
  const auto sizeOf = [](const Input& input) {
    const Transfer* main = input.main();
    return main ? bytesOf(main->type) : 0;
  };
  return problem.depth * sizeOf(problem.key) + schedule.tileN * sizeOf(problem.value);
}

double Demand::scoreBytes() const {
  double all = 0;
  for (const Transfer& read : problem.score.reads)
    all += read.access.uses(Axis::K) ? bytesOf(read.type) : 0;
  return all;
}

double Demand::ldsBytes() const {
  const double ring = path == Path::Registers ? 0 : schedule.buffers * schedule.tileK * width;
  const double queries = schedule.queriesInLds ? schedule.tileM * depth : 0;
  const double meeting = schedule.wavesK > 1 ? schedule.wavesK * schedule.tileM *
                                                   powerOfTwoFactor(schedule.tileN) * 4.0
                                             : 0;
  // A ring's mbarriers, and the start of each of its tiles, are aligned for their swizzle.
  const double gaps =
      readsLds() ? (1 + (schedule.tileK < 32 ? 2 * schedule.buffers : 0)) * kSwizzleAlignment : 0;
  return std::max({(ring + queries) * bytes + gaps + schedule.waveCount() * sharedScoreBytes(),
                   std::min<double>(meeting, architecture.ldsBytesPerWorkgroup), 1.0});
}

double Demand::sumRegisters() const { return rows * (schedule.tileN * part + keys) / lanes; }

double Demand::registers() const {
  const double inFlight = std::max(schedule.stages - 1, 1);
  double held = rows * keys * (bytes * copiesOfWeights() + scoreBytes());
  held += schedule.sumsApart ? rows * keys * 4 : 0;
  held += schedule.wavesN > 1 ? schedule.wavesN * sharedScoreBytes() / 2 : 0;
  // Queries in LDS are read ahead: far ahead, in a loop that is not woven.
  const double queries = !schedule.queriesInLds    ? 1
                         : readsLds()              ? 0
                         : path == Path::Registers ? 0.6
                                                   : 0.25;
  held += queries * queryBytes();
  // Four fragments are on their way from LDS at any time, or are being turned.
  if (!readsLds()) held += 4 * lanes * std::max<double>(one.rhs.size(Dim::Register) * bytes, 16);
  if (path == Path::Registers) held += inFlight * fragmentBytes() * storedBytes() / (width * bytes);
  if (path == Path::Lds)
    held += (inFlight + 0.5) * schedule.tileK * storedBytes() / schedule.waveCount();
  // Pages on their way, and the 64-bit addresses that they become.
  const double places = looksUp() ? kFixedRegisters / 2.0 + keys / schedule.wavesM : 0;
  return kFixedRegisters + places + sumRegisters() + held / 4 / lanes + reassemblyRegisters(*this);
}

std::optional<int> Demand::resident(double leeway) const {
  const int needed = static_cast<int>(registers()), waves = schedule.waveCount();
  const int simds = architecture.simdsPerUnit;
  const double general = needed - (schedule.sumsApart ? sumRegisters() : 0), lds = ldsBytes();
  // Sums that are apart reserve all the AGPRs, which leaves room for one wave on a SIMD.
  const int apart =
      waves > simds ? 0 : architecture.registersPerWave - architecture.generalRegisters;
  if (lds > architecture.ldsBytesPerWorkgroup || general > leeway * architecture.generalRegisters ||
      needed * ceilDiv(waves, simds) > leeway * architecture.registersPerSimd ||
      (schedule.sumsApart && sumRegisters() > apart))
    return std::nullopt;
  // A loader may take a part of the registers, and leave no room for a second workgroup.
  const LoaderShare loader = path == Path::Tensor ? loaderBeside(waves) : LoaderShare{0};
  if (loader.ownRegisters > 0)
    return needed > leeway * loader.otherRegisters ? std::nullopt : std::optional(1);
  const int perSimd =
      std::min<int>(architecture.maxWavesPerSimd,
                    architecture.registersPerSimd / roundUp(needed, architecture.registerGranule));
  return std::clamp(static_cast<int>(architecture.ldsBytesPerUnit / lds), 1,
                    std::max(perSimd * simds / (waves + loader.waves), 1));
}

}  // namespace lanewise::attention

#include "kernels/gemm/scheduling/retreat.h"

#include <algorithm>

namespace lanewise::gemm {
namespace {

/// With this many, the estimate of registers is far off, and so are those of similar schedules.
constexpr int kManySpills = 32;

/// The best schedules whose tile is about half as large along one axis that the user left free.
/// Where they can, they keep the waves and drop deep stages, so that each lane has less to hold.
std::vector<Candidate> withHalfTheTile(const Problem& problem, const Target& target,
                                       const Constraints& given, const Schedule& spilled) {
  std::vector<Candidate> found;
  for (const Field halved : {Field::TileM, Field::TileN, Field::TileK}) {
    // A shorter step saves the fewest registers, so it is the last resort.
    if (given[halved] || get(spilled, halved) == 1 || (halved == Field::TileK && !found.empty()))
      continue;
    Constraints smaller = given;
    for (const Field field : {Field::TileM, Field::TileN, Field::TileK})
      smaller[field] = get(spilled, field);
    smaller[halved] = static_cast<int>(std::bit_floor<unsigned>(get(spilled, halved) * 2 / 3));
    smaller[Field::Stages] = given[Field::Stages].value_or(2);
    Constraints sameWaves = smaller;
    for (const Field field : {Field::WavesM, Field::WavesN, Field::WavesK})
      sameWaves[field] = get(spilled, field);
    auto ranked = rankSchedules(problem, target, sameWaves, kReserve);
    if (!ranked) ranked = rankSchedules(problem, target, smaller, kReserve);
    if (ranked) found.insert(found.end(), ranked->begin(), ranked->end());
  }
  std::ranges::sort(found, {}, [](const Candidate& each) { return each.estimate.seconds; });
  return found;
}

}  // namespace

std::optional<int> spilledBefore(std::span<const Spill> spills, const Schedule& schedule) {
  const auto holdings = [](const Schedule& of) {
    return std::tie(of.instruction, of.tile, of.waves, of.stages, of.ldsBuffers,
                    of.prefetchFragments, of.lhsPath, of.rhsPath, of.scaleSums);
  };
  for (const Spill& spill : spills) {
    if (holdings(spill.schedule) == holdings(schedule)) return spill.registers;
  }
  return std::nullopt;
}

std::vector<Candidate> Retreat::from(std::vector<Candidate> ranked, int spills) {
  Plan& plan = spilled_.emplace_back(ranked.front()).plan;
  plan.registers -= std::min(spills / 2, plan.registers / 4);
  if (!problem_.multiplies()) return {};
  const bool hurries = isDynamic_ && (spills >= kManySpills || spilled_.size() > 1);
  std::vector<Candidate> rest = hurries ? smaller() : std::vector<Candidate>();
  if (rest.empty()) rest = promising(std::move(ranked));
  if (rest.empty()) {
    // The best few may all be the one large tile.
    rest = promising(
        rankSchedules(problem_, target_, constraints_, kReserve * kReserve).value_or(rest));
  }
  return rest.empty() && !hurries ? smaller() : rest;
}

// One with as many waves as another that spilled must need fewer registers by about as many as that
// one lacked.
std::vector<Candidate> Retreat::promising(std::vector<Candidate> candidates) const {
  for (const Candidate& other : spilled_) {
    std::erase_if(candidates, [&](const Candidate& candidate) {
      return candidate.schedule.waveCount() == other.schedule.waveCount() &&
             candidate.plan.registers >= other.plan.registers;
    });
  }
  return candidates;
}

std::vector<Candidate> Retreat::smaller() const {
  std::vector<Candidate> all =
      withHalfTheTile(problem_, target_, constraints_, spilled_.back().schedule);
  for (const Candidate& other : spilled_)
    std::erase_if(all, [&](const Candidate& each) { return each.schedule == other.schedule; });
  const std::vector<Candidate> likely = promising(all);
  return likely.empty() ? all : likely;
}

}  // namespace lanewise::gemm

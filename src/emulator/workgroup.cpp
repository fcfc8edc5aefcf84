#include "emulator/workgroup.h"

#include <algorithm>

#include "emulator/wave.h"

namespace lanewise::emulator {

Workgroup::Workgroup(LaunchContext& context, const Dispatch& dispatch)
    : options(context.options),
      launch(context.launch),
      memory(context.memory),
      releases(context.releases),
      ldsBanks(context.architecture),
      lds(launch.ldsBytes()),
      globalRaces(releases),
      failed_(context.failed) {
  if (options.sanitize) {
    ldsUndefined.resize(lds.size());
    ldsRaces.emplace(lds.size());
  }
  for (int i = 0; i < launch.wavesPerWorkgroup(); ++i)
    waves_.push_back(dispatch.makeWave(*this, i));
}

Workgroup::~Workgroup() = default;

std::array<uint32_t, 3> Workgroup::idOf(uint64_t workgroupNumber) const {
  const auto& grid = launch.geometry.grid;
  return {static_cast<uint32_t>(workgroupNumber % grid[0]),
          static_cast<uint32_t>(workgroupNumber / grid[0] % grid[1]),
          static_cast<uint32_t>(workgroupNumber / grid[0] / grid[1])};
}

void Workgroup::run(uint64_t workgroupNumber) {
  // Short enough for a wave that spins on another to let it run.
  constexpr uint64_t kSlice = 1 << 14;

  number = workgroupNumber;
  id = idOf(number);
  ++counters.workgroups;
  std::ranges::fill(lds, static_cast<uint8_t>(kPoison));
  std::ranges::fill(ldsUndefined, 0xff);
  if (ldsRaces) ldsRaces->clear();
  globalRaces.start(number);
  if (options.trace) tracer = options.trace(launch, number);
  for (const auto& wave : waves_) wave->restart();

  uint64_t executed = 0;
  for (bool running = true; !failed_ && (running || openBarrier());) {
    running = false;
    for (const auto& wave : waves_) {
      if (!status || wave->state() != Wave::State::Running) continue;
      executed += wave->runFor(std::min(kSlice, options.instructionBudget - executed) + 1);
      running |= wave->state() == Wave::State::Running;
      if (executed > options.instructionBudget) {
        wave->fail(
            fault("a workgroup is still running after {} instructions, so it seems to loop "
                  "for ever",
                  options.instructionBudget));
      }
    }
    if (!status) failed_ = true;
  }
  for (const auto& wave : waves_) wave->reportUnswappedSeeds();
  for (const std::string& text : std::exchange(complaints, {})) print(text);
  tracer.reset();
}

void Workgroup::print(std::string_view text) const {
  if (options.print) options.print(text);
}

void Workgroup::complain(std::string_view text) { complaints.emplace_back(text); }

// AMD's hardware does not wait for waves that have ended, so neither does this.
bool Workgroup::openBarrier() {
  const auto inState = [&](Wave::State state) {
    return std::ranges::find_if(waves_, [&](const auto& wave) { return wave->state() == state; });
  };
  const auto waiting = inState(Wave::State::AtBarrier);
  if (waiting == waves_.end()) return false;
  if (const auto ended = inState(Wave::State::Ended);
      options.sanitize && !cutShort && ended != waves_.end()) {
    (*waiting)->report(FindingKind::DivergentBarrier, {}, {},
                       "wave {} ended without reaching this barrier", (*ended)->index());
  }
  if (ldsRaces) ldsRaces->clear();
  globalRaces.orderWaves();
  for (const auto& wave : waves_) {
    if (wave->state() == Wave::State::AtBarrier) wave->leaveBarrier();
  }
  return true;
}

}  // namespace lanewise::emulator

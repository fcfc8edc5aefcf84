#include "timing/profile.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "timing/launch_model.h"
#include "timing/loaded_call.h"
#include "timing/parameters.h"

namespace lanewise {
namespace {

using namespace timing;

Counted countOf(const KernelInfo& kernel, std::span<const InstructionTally> tallies, int first,
                int last, const Target& target) {
  Counted counted;
  for (int index = first; index <= last; ++index) {
    const InstructionInfo& instruction = kernel.instructions[index];
    const InstructionTally& tally = tallies[index];
    counted.instructionsByClass[static_cast<size_t>(instruction.kind)] += tally.executions;
    counted.scratchBytes += tally.scratchBytes;
    counted.ldsCycles += tally.ldsCycles;
    counted.ldsConflictCycles += tally.conflictCycles;
    switch (instruction.kind) {
      using enum InstructionClass;
      case Matrix:
        counted.matrixMultiplyAdds += tally.executions * instruction.matrix.multiplyAdds();
        if (!isModelled(target)) break;
        counted.matrixCycles +=
            tally.executions * matrixCycles(instruction, target.architecture->family);
        break;
      case GlobalLoad:
        counted.globalBytesRead += tally.bytes;
        if (instruction.loadsIntoLds) counted.ldsBytesWritten += tally.bytes;
        break;
      case GlobalStore:
      case GlobalAtomic: counted.globalBytesWritten += tally.bytes; break;
      case LdsRead: counted.ldsBytesRead += tally.bytes; break;
      case LdsWrite: counted.ldsBytesWritten += tally.bytes; break;
      default: break;
    }
  }
  return counted;
}

/// The one that does the most multiply-adds or, if none does any, runs most often.
const InstructionInfo& hottestInstruction(const LaunchProfile& launch) {
  return *std::ranges::max_element(
      launch.kernel->instructions, {}, [&](const InstructionInfo& instruction) {
        const double executions = launch.executions[instruction.index];
        return std::pair(executions * instruction.matrix.multiplyAdds(), executions);
      });
}

std::optional<MainLoop> mainLoopOf(const LaunchProfile& launch,
                                   std::span<const InstructionTally> tallies,
                                   const Target& target) {
  const std::vector<int> ends = loopEnds(*launch.kernel);
  const int hottest = hottestInstruction(launch).index;
  for (int first = hottest; first >= 0; --first) {
    if (ends[first] < hottest) continue;
    return MainLoop{first, ends[first],
                    countOf(*launch.kernel, tallies, first, ends[first], target)};
  }
  return std::nullopt;
}

LaunchProfile profileOf(const LaunchRecord& launch, const Observation& observation,
                        const Target& target, const ProfileOptions& options) {
  LaunchProfile profile{.kernel = launch.kernel,
                        .geometry = launch.geometry,
                        .workgroups = static_cast<int64_t>(launch.workgroups()),
                        .wavesPerWorkgroup = launch.wavesPerWorkgroup(),
                        .ldsBytes = static_cast<int64_t>(launch.ldsBytes()),
                        .occupancy = occupancyOf(launch, *target.architecture)};
  const std::vector<InstructionTally>& tallies = observation.sample.tallies;
  for (const InstructionTally& tally : tallies) {
    profile.executions.push_back(tally.executions);
    profile.conflictCycles.push_back(tally.conflictCycles);
  }
  const int last = static_cast<int>(tallies.size()) - 1;
  profile.counted = countOf(*launch.kernel, tallies, 0, last, target);
  profile.mainLoop = mainLoopOf(profile, tallies, target);
  if (isModelled(target)) profile.modelled = modelLaunch(observation, target, options);
  return profile;
}

/// With all of the roofline but its arithmetic. The subjects share their buffers.
Result<Profile> profileAll(std::span<const Subject> subjects, std::span<const Buffer> buffers,
                           const Target& target, const ProfileOptions& options) {
  Profile profile{.chip = target.chip};
  std::vector<double> touched(buffers.size());
  double seconds = 0;
  for (const Subject& subject : subjects) {
    const LaunchRecord record = LW_TRY(subject.describe());
    const Observation observation = LW_TRY(observe(subject, record, target, options.exhaustive));
    const LaunchProfile& launch =
        profile.launches.emplace_back(profileOf(record, observation, target, options));
    profile.counted += launch.counted;
    if (subject.makesTables) {
      LW_TRY(subject.kernel.launch(subject.geometry, subject.arguments, nullptr));
      subject.emulator.takeLaunches();
    }
    if (!launch.modelled) continue;
    seconds += launch.modelled->seconds;
    std::ranges::transform(touched, observation.traffic.touchedBytes, touched.begin(), std::plus());
  }
  if (!isModelled(target)) return profile;

  profile.modelledSeconds = seconds;
  profile.launchSeconds = 1e-6 * Calibration().launchMicroseconds;
  profile.knownError = knownErrorOf(*target.chip);
  Roofline& roofline = profile.roofline.emplace();
  for (size_t i = 0; i < buffers.size(); ++i) {
    roofline.memorySeconds += std::min(touched[i], static_cast<double>(buffers[i].bytes)) /
                              target.chip->memoryBytesPerSecond;
  }
  return profile;
}

/// At the rate of the chip's best instruction for operands that are stored in those types. The
/// kernel's own instruction counts too, for it may round them to a quicker type first.
double computeSeconds(const LaunchProfile& launch, double multiplyAdds,
                      std::span<const ElementType> storedTypes, const Target& target) {
  const Family family = target.architecture->family;
  const InstructionInfo& hottest = hottestInstruction(launch);
  const bool usesF64 = std::ranges::any_of(launch.kernel->instructions, [](const auto& each) {
    return each.mnemonic.starts_with("v_fma") && each.mnemonic.ends_with("f64");
  });
  int rate = hottest.kind == InstructionClass::Matrix ? peakMatrixRate(hottest, family)
                                                      : peakVectorRate(usesF64 ? 64 : 32, family);
  const auto rateOf = [&](ElementType type) { return peakMatrixRate(type, family); };
  if (!storedTypes.empty())
    rate = std::max(rate, rateOf(std::ranges::min(storedTypes, {}, rateOf)));
  return multiplyAdds / (1.0 * rate * kSimds * target.chip->units * target.chip->peakHertz);
}

}  // namespace

double Counted::instructions() const {
  return std::accumulate(instructionsByClass.begin(), instructionsByClass.end(), 0.0);
}

Counted& Counted::operator+=(const Counted& other) {
  std::ranges::transform(instructionsByClass, other.instructionsByClass,
                         instructionsByClass.begin(), std::plus());
  for (const auto field :
       {&Counted::matrixMultiplyAdds, &Counted::matrixCycles, &Counted::globalBytesRead,
        &Counted::globalBytesWritten, &Counted::scratchBytes, &Counted::ldsBytesRead,
        &Counted::ldsBytesWritten, &Counted::ldsCycles, &Counted::ldsConflictCycles}) {
    this->*field += other.*field;
  }
  return *this;
}

std::optional<double> MainLoop::overhead() const {
  using enum InstructionClass;
  if (counted.matrixMultiplyAdds == 0) return std::nullopt;
  const double others = counted.instructions() - counted[Matrix] - counted[Wait] -
                        counted[Barrier] - counted[Branch] - counted[Other];
  return others * 0x1p20 / counted.matrixMultiplyAdds;
}

std::string_view nameOf(Resource resource) {
  constexpr std::array<std::string_view, kResources> kNames = {
      "matrix", "vector", "lds", "l1", "l2", "last_level", "memory"};
  return kNames[static_cast<size_t>(resource)];
}

std::string_view nameOf(Stall stall) {
  constexpr std::array<std::string_view, kStalls> kNames = {
      "issue",        "matrix_pipe", "vector_pipe", "lds_queue",
      "memory_queue", "lds_wait",    "memory_wait", "barrier"};
  return kNames[static_cast<size_t>(stall)];
}

Result<Profile> profileBundle(const Bundle& bundle, Sizes sizes, const Target& target,
                              const ProfileOptions& options) {
  const LoadedCall call = LW_TRY(loadCall(bundle, sizes, target, options.arguments));
  Profile profile = LW_TRY(profileAll(call.subjects, call.buffers, target, options));
  profile.usefulMultiplyAdds = 0;
  for (size_t i = 0; i < call.launches.size(); ++i) {
    const Launch& launch = *call.launches[i];
    const auto work = static_cast<double>(launch.multiplyAdds.evaluate(sizes).value_or(0));
    *profile.usefulMultiplyAdds += work;
    if (!profile.roofline) continue;
    profile.roofline->computeSeconds +=
        computeSeconds(profile.launches[i], work, launch.operandTypes, target);
  }
  return profile;
}

Result<Profile> profileKernel(const LoneLaunch& call, const Target& target,
                              const ProfileOptions& options) {
  const std::unique_ptr<Emulator> emulator = LW_TRY(makeEmulator(target));
  const std::unique_ptr<DeviceModule> module = LW_TRY(emulator->load(call.image));
  const std::unique_ptr<DeviceKernel> kernel = LW_TRY(module->kernel(call.kernel));
  std::vector<Buffer> buffers;
  std::vector<std::byte> arguments = call.arguments;
  for (const LoneLaunch::Memory& memory : call.buffers) {
    const DeviceAddress address = LW_TRY(emulator->allocate(memory.bytes, "an argument"));
    if (!memory.contents.empty()) LW_TRY(emulator->upload(address, memory.contents));
    buffers.push_back({.address = address, .bytes = memory.bytes, .contents = memory.contents});
  }
  for (const LoneLaunch::Pointer& pointer : call.pointers) {
    const DeviceAddress address = buffers[pointer.buffer].address + pointer.start;
    std::memcpy(&arguments[pointer.offset], &address, sizeof address);
  }
  const Subject subject{*emulator, *kernel, call.geometry, std::move(arguments), buffers};
  Profile profile = LW_TRY(profileAll({&subject, 1}, buffers, target, options));
  if (profile.roofline) {
    profile.roofline->computeSeconds =
        computeSeconds(profile.launches.front(), profile.counted.matrixMultiplyAdds, {}, target);
  }
  return profile;
}

}  // namespace lanewise

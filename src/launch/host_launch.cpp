#include "launch/host_launch.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "launch/arguments.h"
#include "timing/profile_json.h"

namespace lanewise {
namespace {

/// The launch with its scalars in place, and a list of where its pointers go.
Result<LoneLaunch> layOut(const HostLaunch& launch, const KernelInfo& kernel) {
  LoneLaunch call{launch.image, kernel.name, launch.geometry};
  for (const HostBuffer& buffer : launch.buffers) {
    call.buffers.push_back(
        {buffer.bytes.size(), buffer.isInput ? buffer.bytes : std::span<std::byte>()});
  }
  LW_TRY(placeArguments(launch.arguments, kernel, call));
  return call;
}

/// Gives the buffers' addresses.
Result<std::vector<DeviceAddress>> run(Emulator& emulator, const LoneLaunch& call,
                                       std::span<const HostBuffer> buffers) {
  const std::unique_ptr<DeviceModule> module = LW_TRY(emulator.load(call.image));
  const std::unique_ptr<DeviceKernel> kernel = LW_TRY(module->kernel(call.kernel));
  std::vector<DeviceAddress> addresses;
  for (const HostBuffer& buffer : buffers) {
    addresses.push_back(LW_TRY(emulator.allocate(buffer.bytes.size(), buffer.name)));
    if (buffer.isInput) LW_TRY(emulator.upload(addresses.back(), buffer.bytes));
  }
  std::vector<std::byte> arguments = call.arguments;
  for (const LoneLaunch::Pointer& pointer : call.pointers) {
    const DeviceAddress address = addresses[pointer.buffer] + pointer.start;
    std::memcpy(&arguments[pointer.offset], &address, sizeof address);
  }
  LW_TRY(kernel->launch(call.geometry, arguments, nullptr));
  return addresses;
}

/// Host memory that the kernel left alone is not written, as it may be a mapping of a file.
Status copyBack(Emulator& emulator, const HostBuffer& buffer, DeviceAddress address) {
  std::vector<std::byte> after(buffer.bytes.size());
  LW_TRY(emulator.download(after, address));
  if (std::ranges::equal(after, buffer.bytes)) return {};
  if (buffer.isReadOnly)
    return badInput("the kernel writes to '{}', which is read-only", buffer.name);
  std::ranges::copy(after, buffer.bytes.begin());
  return {};
}

}  // namespace

Result<std::shared_ptr<const KernelInfo>> findKernel(Emulator& emulator,
                                                     std::span<const std::byte> image,
                                                     std::string_view name) {
  const auto kernels = LW_TRY(emulator.inspect(image, name));
  if (kernels.size() == 1) return kernels.front();
  std::vector<std::string> names(kernels.size());
  std::ranges::transform(kernels, names.begin(), &KernelInfo::name);
  return badInput("choose a kernel with --kernel (in Python, kernel=)")
      .note("the kernels are: {}", fmt::join(names, ", "));
}

Result<LaunchOutcome> launchOnHost(const HostLaunch& launch, const Target& target) {
  const std::unique_ptr<Emulator> emulator = LW_TRY(makeEmulator(target, launch.options));
  LaunchOutcome outcome{
      {LW_TRY(findKernel(*emulator, launch.image, launch.kernel)), launch.geometry}};
  const LoneLaunch call = LW_TRY(layOut(launch, *outcome.record.kernel));
  std::vector<DeviceAddress> addresses;
  if (launch.runs) {
    addresses = LW_TRY(run(*emulator, call, launch.buffers));
    outcome.record = emulator->takeLaunches().back();
  }
  if (launch.profile) {  // While the host still has the inputs.
    Result<Profile> profile = profileKernel(call, target, *launch.profile);
    if (profile || emulator->verdict()) outcome.profile = LW_TRY(std::move(profile));
  }
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (launch.buffers[i].isOutput) LW_TRY(copyBack(*emulator, launch.buffers[i], addresses[i]));
  }
  outcome.findings = emulator->findings();
  return outcome;
}

nlohmann::ordered_json jsonOf(const Finding& finding) {
  nlohmann::ordered_json json = {{"kind", nameOf(finding.kind)},
                                 {"warning", finding.isWarning()},
                                 {"message", finding.message},
                                 {"occurrences", finding.occurrences}};
  if (finding.address) json["address"] = *finding.address;
  if (const std::optional<Site>& site = finding.site) {
    json.update({{"kernel", site->kernel},
                 {"instruction", site->instruction},
                 {"offset", site->offset},
                 {"workgroup", site->workgroup},
                 {"wave", site->wave}});
    json.update(jsonOf(site->source));
    if (site->lane) json["lane"] = *site->lane;
  }
  return json;
}

nlohmann::ordered_json jsonOf(const LaunchOutcome& outcome, const Target& target) {
  nlohmann::ordered_json json =
      outcome.profile ? jsonOf(*outcome.profile) : nlohmann::ordered_json::object();
  json.update({{"kernel", outcome.record.kernel->name}, {"target", target.id()}});
  const Counters& counters = outcome.record.counters;
  if (counters.workgroups == 0) return json;
  json.update({{"workgroups", counters.workgroups},
               {"instructions", counters.instructions()},
               {"matrix_instructions", counters[InstructionClass::Matrix]},
               {"lds_conflict_cycles", counters.ldsConflictCycles}});
  return json;
}

}  // namespace lanewise

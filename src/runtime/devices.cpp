#include "runtime/devices.h"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <mutex>

#include "runtime/driver.h"

namespace lanewise {
namespace {

std::mutex registryMutex;

/// In a function, so that a static initialiser may register.
EmulatorFactory& emulatorFactory() {
  static EmulatorFactory factory;
  return factory;
}

/// 90 for "sm_90". Zero for any other name, and for "sm_90a", which runs only on sm_90.
int computeCapability(std::string_view name) {
  if (!name.starts_with("sm_")) return 0;
  int capability = 0;
  const char* end = name.data() + name.size();
  return std::from_chars(name.data() + 3, end, capability).ptr == end ? capability : 0;
}

Result<std::unique_ptr<Driver>> openDriver(std::string_view kind, int ordinal) {
  if (kind == "hip") return openHip(ordinal);
  if (kind == "cuda") return openCuda(ordinal);
  return badInput("unknown device '{}'", kind).note("the devices are auto, emulator, hip and cuda");
}

Result<OpenedDevice> openGpu(std::unique_ptr<Driver> driver, std::string_view target) {
  std::string description =
      fmt::format("{} device {} ({})", driver->kind, driver->ordinal, driver->facts.architecture);
  std::unique_ptr<Device> device = makeDevice(std::move(driver));
  LW_TRY(checkRunsOn(target, *device));
  return OpenedDevice{std::move(device), std::move(description)};
}

/// What suggests that the user expects a GPU of this kind, though its driver did not open. Empty if
/// nothing does.
std::string signOfGpu(std::string_view kind) {
  const bool isHip = kind == "hip";
  const char* variable = isHip ? "LANEWISE_HIP_LIBRARY" : "LANEWISE_CUDA_LIBRARY";
  if (const char* library = std::getenv(variable); library != nullptr && *library != 0)
    return fmt::format("{} is set", variable);
  // The kernel's driver makes this file, whether or not a runtime is installed.
  const char* node = isHip ? "/dev/kfd" : "/dev/nvidiactl";
  if (access(node, F_OK) != 0) return "";
  return fmt::format("{} shows that there is an {} GPU", node, isHip ? "AMD" : "NVIDIA");
}

Result<OpenedDevice> openGpuOrEmulator(std::string_view target, int ordinal,
                                       const EmulatorFactory& emulator) {
  const std::string_view kind = target.starts_with("sm_") ? "cuda" : "hip";
  Result<std::unique_ptr<Driver>> driver = openDriver(kind, ordinal);
  const std::string sign = driver ? "" : signOfGpu(kind);
  Result<OpenedDevice> gpu =
      driver ? openGpu(*std::move(driver), target) : tl::unexpected(driver.error());
  if (gpu || !emulator) return gpu;

  OpenedDevice opened = {LW_TRY(emulator(target)), "the emulator, as " + gpu.error().message};
  if (sign.empty()) return opened;
  opened.description += ", though " + sign;
  opened.warning = "running on " + opened.description;
  for (const std::string& note : gpu.error().notes) opened.warning += "\nnote: " + note;
  return opened;
}

EmulatorFactory registeredEmulator() {
  const std::scoped_lock lock(registryMutex);
  return emulatorFactory();
}

}  // namespace

void registerEmulator(EmulatorFactory factory) {
  const std::scoped_lock lock(registryMutex);
  emulatorFactory() = std::move(factory);
}

bool runsOn(std::string_view target, std::string_view device) {
  // The emulator says sm_90a where it was made for that, and a GPU never does.
  if (device.starts_with("sm_") && device.ends_with('a')) device.remove_suffix(1);
  if (const int needed = computeCapability(target)) return computeCapability(device) >= needed;
  if (target.starts_with("sm_") && target.ends_with('a')) target.remove_suffix(1);
  if (target.substr(0, target.find(':')) != device.substr(0, device.find(':'))) return false;
  for (size_t colon = target.find(':'); colon != std::string_view::npos;) {
    const size_t next = target.find(':', colon + 1);
    std::string opposite(target.substr(colon, next - colon));
    opposite.back() = opposite.back() == '+' ? '-' : '+';
    if (device.find(opposite) != std::string_view::npos) return false;
    colon = next;
  }
  return true;
}

Status checkRunsOn(std::string_view target, const Device& device) {
  const std::string architecture = device.architecture();
  if (runsOn(target, architecture)) return {};
  return badInput("the code is for {}, but the {} device is {}", target, device.kind(),
                  architecture)
      .note("compile it for {}", architecture);
}

Result<OpenedDevice> openDevice(std::string_view kind, std::string_view target, int ordinal) {
  if (kind != "auto" && kind != "emulator")
    return openGpu(LW_TRY(openDriver(kind, ordinal)), target);
  const EmulatorFactory emulator = registeredEmulator();
  if (kind == "auto") return openGpuOrEmulator(target, ordinal, emulator);
  if (!emulator) {
    return badInput("this program has no emulator")
        .note("link liblanewise, not liblanewise_runtime");
  }
  return OpenedDevice{LW_TRY(emulator(target)), "the emulator"};
}

Result<GpuFacts> detectGpu(std::string_view kind, int ordinal) {
  if (kind != "auto" && kind != "emulator") return LW_TRY(openDriver(kind, ordinal))->facts;
  if (kind == "emulator") {
    return badInput("the emulator needs a target").note("name one, such as mi300x");
  }
  Error error = {ErrorKind::BadInput, "no target was given, and there is no GPU to take it from"};
  for (const std::string_view vendor : {"hip", "cuda"}) {
    const Result<std::unique_ptr<Driver>> driver = openDriver(vendor, ordinal);
    if (driver) return (*driver)->facts;
    const std::string sign = signOfGpu(vendor);
    error.notes.push_back(driver.error().message + (sign.empty() ? "" : ", though " + sign));
  }
  return Failure(std::move(error)).note("name a target, such as mi300x");
}

}  // namespace lanewise

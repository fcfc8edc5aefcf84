#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "timing/profile.h"

/// One launch of anyone's kernel on the emulator, with its buffers in host memory. It is all of
/// `lanewise launch` but the files, and all of `lw.launch` but the arrays.
///
/// Two views of one array are one buffer with two pointers into it, so they alias as they would on
/// a GPU, and an access is out of bounds only if it leaves the buffer.
namespace lanewise {

struct HostBuffer {
  std::string name;  ///< For findings.
  std::span<std::byte> bytes;
  bool isInput = true;      ///< Otherwise it starts unwritten.
  bool isOutput = true;     ///< Whether it is checked by the sanitizer, and copied back.
  bool isReadOnly = false;  ///< An output that the kernel must not change.
};

/// A scalar, a pointer into a buffer, or a null pointer.
struct HostArgument {
  std::string name;                   ///< For errors.
  std::span<const std::byte> scalar;  ///< Empty for a pointer.
  std::optional<size_t> buffer;       ///< An index into `HostLaunch::buffers`.
  uint64_t start = 0;                 ///< The byte of that buffer that it points to.
};

struct HostLaunch {
  std::span<const std::byte> image;  ///< A code object, or PTX text.
  std::string kernel;                ///< May be empty if the image has only one.
  LaunchGeometry geometry;
  std::vector<HostBuffer> buffers;
  std::vector<HostArgument> arguments;
  EmulatorOptions options;
  bool runs = true;  ///< If not, it is only profiled, and no buffer changes.
  std::optional<ProfileOptions> profile;
};

struct LaunchOutcome {
  LaunchRecord record;
  std::vector<Finding> findings;
  std::optional<Profile> profile;  ///< Also absent if a fault that was found prevents it.
};

/// `name` may be empty if the image has only one kernel.
Result<std::shared_ptr<const KernelInfo>> findKernel(Emulator& emulator,
                                                     std::span<const std::byte> image,
                                                     std::string_view name);

/// Findings are part of the outcome, and no error.
Result<LaunchOutcome> launchOnHost(const HostLaunch& launch, const Target& target);

nlohmann::ordered_json jsonOf(const Finding& finding);
/// The profile's keys, if there is one, and the run's own exact counts. Without the findings.
nlohmann::ordered_json jsonOf(const LaunchOutcome& outcome, const Target& target);

}  // namespace lanewise

#include "runtime/host_run.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "runtime/packing.h"
#include "runtime/stored_type.h"
#include "support/arithmetic.h"
#include "support/memory.h"

namespace lanewise {
namespace {

/// The bytes that fill buffers before successive runs. All ones is a NaN in most float types. They
/// differ so that an element which is never written shows, even if one of them is its right value.
constexpr std::array kPoisons = {std::byte{0xff}, std::byte{0x7e}, std::byte{0xc5}};
constexpr uint64_t kPoisonChunkBytes = uint64_t{16} << 20;

/// Caches are made cold by overwriting 1/32 of the free memory, up to 640 MiB. Every chip that we
/// know has over 200 times as much memory as cache, and the largest cache is the MI300X's 288 MiB.
constexpr uint64_t kFlushDivisor = 32;
constexpr uint64_t kMostFlushBytes = uint64_t{640} << 20;
/// A flush takes 100 microseconds or more, in which the host can enqueue this many launches.
constexpr int64_t kLaunchesPerFlush = 16;

uint64_t saturatingAdd(uint64_t a, uint64_t b) {
  return a + std::min(b, std::numeric_limits<uint64_t>::max() - a);
}

Result<uint64_t> totalBytes(std::span<const TensorSpec> specs, Sizes sizes) {
  uint64_t total = 0;
  for (const TensorSpec& spec : specs) total = saturatingAdd(total, LW_TRY(bytesOf(spec, sizes)));
  return total;
}

Status checkArgument(const TensorSpec& spec, const TensorView& tensor, size_t index) {
  LW_TRY(checkType(tensor, spec, index));
  if (tensor.packed == nullptr) return {};
  if (!spec.packed) {
    return badInput("argument {} is packed, but the kernel reads it in a plain layout", index)
        .note("give the plain tensor, or compile with --packed-like");
  }
  Status same = checkSameLayout(*spec.packed, *tensor.packed);
  if (!same) same.error().message = fmt::format("argument {}: {}", index, same.error().message);
  return same;
}

/// A call's buffers. Each scratch buffer stands alone, so that the emulator sees its true bounds.
class Staging {
 public:
  explicit Staging(Device& device) : device_(device) {}

  std::vector<DeviceAddress> arguments, results, scratch;
  std::vector<uint64_t> resultSizes, scratchSizes;

  Status addArgument(const TensorSpec& spec, Sizes sizes, const TensorView& tensor) {
    if (spec.packed && tensor.packed == nullptr) {
      return addArgument(spec, sizes, LW_TRY(pack(tensor, *spec.packed)));
    }
    const uint64_t bytes = LW_TRY(bytesOf(spec, sizes));
    if (tensor.data.size() != bytes) {
      return badInput("argument {} has {} bytes, but must have {}", arguments.size(),
                      tensor.data.size(), bytes);
    }
    arguments.push_back(keep(LW_TRY(DeviceBuffer::copyOf(device_, tensor.data, spec.name))));
    return {};
  }

  Status addResult(const TensorSpec& spec, Sizes sizes) {
    const uint64_t bytes = LW_TRY(bytesOf(spec, sizes));
    results.push_back(keep(LW_TRY(DeviceBuffer::allocate(device_, bytes, spec.name))));
    resultSizes.push_back(bytes);
    return {};
  }

  Status addScratch(const Variant& variant, Sizes sizes) {
    scratchSizes.resize(variant.scratch.size());
    LW_TRY(scratchBytes(variant, sizes, scratchSizes));
    for (const Scratch& buffer : variant.scratch) {
      const uint64_t bytes = scratchSizes[scratch.size()];
      scratch.push_back(keep(LW_TRY(DeviceBuffer::allocate(device_, bytes, buffer.name))));
      if (buffer.zeroed && bytes > 0) LW_TRY(device_.zero(scratch.back(), bytes, nullptr));
    }
    return {};
  }

  /// Before the run numbered `run`, so that it cannot pass on what an earlier one left behind.
  Status poison(const Variant& variant, int run) {
    std::vector<std::byte> chunk;
    const auto fill = [&](DeviceAddress address, uint64_t bytes) -> Status {
      for (uint64_t done = 0; done < bytes; done += chunk.size()) {
        chunk.resize(std::min(kPoisonChunkBytes, bytes - done), kPoisons[run % kPoisons.size()]);
        LW_TRY(device_.upload(address + done, chunk));
      }
      return {};
    };
    for (size_t i = 0; i < results.size(); ++i) LW_TRY(fill(results[i], resultSizes[i]));
    for (size_t i = 0; i < scratch.size(); ++i) {
      if (!variant.scratch[i].zeroed) LW_TRY(fill(scratch[i], scratchSizes[i]));
    }
    return {};
  }

  /// `buffer` is a result or scratch.
  Result<Temporary> read(const KernelArgument& buffer, Sizes sizes) {
    const bool isResult = buffer.kind == KernelArgument::Kind::Result;
    Temporary temporary{buffer.holds};
    const uint64_t whole = (isResult ? resultSizes : scratchSizes)[buffer.index];
    const uint64_t held = buffer.heldBytes.evaluate(sizes).value_or(0);
    temporary.data.resize(held == 0 ? whole : std::min(held, whole));
    if (!temporary.data.empty()) {
      LW_TRY(device_.download(temporary.data, (isResult ? results : scratch)[buffer.index]));
    }
    return temporary;
  }

  Status checkLeftZero(const Variant& variant) {
    for (size_t i = 0; i < scratch.size(); ++i) {
      if (!variant.scratch[i].zeroed || scratchSizes[i] == 0) continue;
      std::vector<std::byte> bytes(scratchSizes[i]);
      LW_TRY(device_.download(bytes, scratch[i]));
      if (std::ranges::any_of(bytes, [](std::byte byte) { return byte != std::byte{0}; })) {
        return fault("the kernels did not leave the scratch buffer {} zero",
                     variant.scratch[i].name);
      }
    }
    return {};
  }

  Status release() {
    for (DeviceBuffer& buffer : buffers_) LW_TRY(buffer.release());
    return {};
  }

 private:
  DeviceAddress keep(DeviceBuffer buffer) {
    return buffers_.emplace_back(std::move(buffer)).address();
  }

  Device& device_;
  std::vector<DeviceBuffer> buffers_;
};

Result<Tensor> download(Device& device, const TensorSpec& spec, Sizes sizes,
                        DeviceAddress address) {
  Tensor tensor = {.type = spec.type, .shape = LW_TRY(shapeOf(spec, sizes)), .packed = spec.packed};
  tensor.data.resize(LW_TRY(bytesOf(spec, sizes)));
  if (!tensor.data.empty()) LW_TRY(device.download(tensor.data, address));
  if (spec.packed) return unpack(tensor);
  return tensor;
}

/// The results of the call that was just enqueued.
Result<std::vector<Tensor>> collect(const Executable& executable, const Call& call,
                                    const Variant& variant, Staging& staging) {
  LW_TRY(executable.device().synchronize(call.stream));
  LW_TRY(staging.checkLeftZero(variant));
  std::vector<Tensor> results;
  for (const TensorSpec& spec : executable.bundle().results) {
    results.push_back(
        LW_TRY(download(executable.device(), spec, call.sizes, call.results[results.size()])));
  }
  return results;
}

/// Makes the call one launch at a time, since a later launch may reuse a temporary's buffer.
Result<std::vector<Temporary>> launchKeepingTemporaries(const Executable& executable, Call call,
                                                        const Variant& variant, Staging& staging) {
  const std::vector<const Launch*> launches = LW_TRY(launchesFor(executable.bundle(), call.sizes));
  std::map<std::string_view, const KernelArgument*> lastClaims;
  for (const Launch* launch : launches) {
    for (const KernelArgument& argument : launch->arguments) {
      const bool written = argument.kind == KernelArgument::Kind::Scratch ||
                           argument.kind == KernelArgument::Kind::Result;
      if (written && !argument.holds.empty()) lastClaims[argument.holds] = &argument;
    }
  }
  std::vector<Temporary> temporaries;
  if (lastClaims.empty()) {
    LW_TRY(executable.launch(call));
    return temporaries;
  }
  for (const Launch* launch : launches) {
    call.onlyLaunch = launch - variant.launches.data();
    LW_TRY(executable.launch(call));
    LW_TRY(executable.device().synchronize(call.stream));
    for (const KernelArgument& argument : launch->arguments) {
      const auto claim = lastClaims.find(argument.holds);
      if (claim != lastClaims.end() && claim->second == &argument) {
        temporaries.push_back(LW_TRY(staging.read(argument, call.sizes)));
      }
    }
  }
  return temporaries;
}

Status checkSameBits(std::span<const Tensor> first, std::span<const Tensor> again, int run) {
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].data == again[i].data) continue;
    const auto byte = std::ranges::mismatch(first[i].data, again[i].data).in1;
    const int64_t element = (byte - first[i].data.begin()) / bytesOf(first[i].type);
    return fault("the same call gave other bits when it was repeated")
        .note("element {} of result {} was {} in run 1, and {} in run {}", element, i,
              first[i].at(element), again[i].at(element), run + 1)
        .note(
            "a kernel has a race, or leaves an element unwritten, or reads scratch before it is "
            "written");
  }
  return {};
}

/// The flush is not waited for. The first event and the launches queue up behind it while it runs,
/// which keeps the host's own delays out of the timed span.
Result<std::optional<double>> medianColdSeconds(const Executable& executable, const Call& call,
                                                int runs) {
  if (runs == 0) return std::nullopt;
  Device& device = executable.device();
  const uint64_t flushBytes =
      std::min(LW_TRY(device.freeBytes()).value_or(0) / kFlushDivisor, kMostFlushBytes);
  DeviceBuffer flush = LW_TRY(DeviceBuffer::allocate(device, flushBytes, "flush"));
  const int64_t launches =
      call.onlyLaunch ? 1 : std::ssize(LW_TRY(launchesFor(executable.bundle(), call.sizes)));
  const int64_t flushes = flushBytes > 0 ? ceilDiv(launches, kLaunchesPerFlush) : 0;
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    for (int64_t i = 0; i < flushes; ++i)
      LW_TRY(device.zero(flush.address(), flushBytes, call.stream));
    const auto seconds = LW_TRY(device.time(call.stream, [&] { return executable.launch(call); }));
    if (seconds) times.push_back(*seconds);
  }
  LW_TRY(flush.release());
  if (times.empty()) return std::nullopt;
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

Result<std::vector<int64_t>> bindArguments(const Bundle& bundle,
                                           std::span<const TensorView> arguments) {
  std::vector<Shape> shapes;
  shapes.reserve(arguments.size());
  for (const TensorView& tensor : arguments) shapes.push_back(tensor.shape);
  std::vector<int64_t> sizes = LW_TRY(bindSizes(bundle, shapes));
  for (size_t i = 0; i < arguments.size(); ++i) {
    LW_TRY(checkArgument(bundle.arguments[i], arguments[i], i));
  }
  return sizes;
}

Status checkMemory(const Bundle& bundle, Sizes sizes, const Device& device) {
  const Workspace scratch = LW_TRY(workspaceNeeded(bundle, sizes));
  const uint64_t tensors = saturatingAdd(LW_TRY(totalBytes(bundle.arguments, sizes)),
                                         LW_TRY(totalBytes(bundle.results, sizes)));
  const uint64_t onDevice = saturatingAdd(tensors, scratch.plainBytes + scratch.zeroedBytes);
  const std::optional<uint64_t> free = LW_TRY(device.freeBytes());
  if (free && onDevice > *free) {
    return badInput("the problem needs {} MiB of device memory, but {} MiB is free", onDevice >> 20,
                    *free >> 20);
  }
  return checkHostMemory(saturatingAdd(tensors, free ? 0 : onDevice), "the problem");
}

Result<std::vector<Tensor>> randomArguments(const Bundle& bundle, Sizes sizes, uint64_t seed) {
  LW_TRY(checkSizes(bundle, sizes));
  LW_TRY(checkHostMemory(saturatingAdd(LW_TRY(totalBytes(bundle.arguments, sizes)),
                                       LW_TRY(totalBytes(bundle.results, sizes))),
                         "the problem"));
  std::vector<Tensor> tensors;
  for (const TensorSpec& spec : bundle.arguments) {
    const uint64_t own = seed * 256 + tensors.size();
    tensors.push_back(LW_TRY(randomTensor(spec.type, LW_TRY(shapeOf(spec, sizes)), own)));
    if (!spec.randomBytes.empty()) LW_TRY(drawBytes(tensors.back(), spec.randomBytes, own));
    if (spec.indexBelow)
      drawIndices(tensors.back(), spec.indexBelow->evaluate(sizes).value_or(0), own);
  }
  return tensors;
}

Result<HostRun> runOnHost(const Executable& executable, std::span<const TensorView> arguments,
                          const HostRunOptions& options) {
  const Bundle& bundle = executable.bundle();
  Device& device = executable.device();
  const std::vector<int64_t> sizes = LW_TRY(bindArguments(bundle, arguments));
  LW_TRY(checkMemory(bundle, sizes, device));
  const Variant& variant = *LW_TRY(selectVariant(bundle, sizes));

  Staging staging(device);
  for (size_t i = 0; i < arguments.size(); ++i) {
    LW_TRY(staging.addArgument(bundle.arguments[i], sizes, arguments[i]));
  }
  for (const TensorSpec& spec : bundle.results) LW_TRY(staging.addResult(spec, sizes));
  LW_TRY(staging.addScratch(variant, sizes));

  Call call = {.sizes = sizes,
               .arguments = staging.arguments,
               .results = staging.results,
               .scratch = staging.scratch};
  HostRun run;
  if (options.repeats > 0) LW_TRY(staging.poison(variant, 0));
  if (options.keepTemporaries) {
    run.temporaries = LW_TRY(launchKeepingTemporaries(executable, call, variant, staging));
  } else {
    LW_TRY(executable.launch(call));
  }
  run.results = LW_TRY(collect(executable, call, variant, staging));
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    LW_TRY(staging.poison(variant, repeat));
    LW_TRY(executable.launch(call));
    const std::vector<Tensor> again = LW_TRY(collect(executable, call, variant, staging));
    LW_TRY(checkSameBits(run.results, again, repeat));
  }
  call.onlyLaunch = options.timedLaunch;
  run.measuredSeconds = LW_TRY(medianColdSeconds(executable, call, options.timedRuns));
  LW_TRY(staging.release());
  return run;
}

Result<HostRun> runOnHost(Device& device, const Bundle& bundle, std::span<const Tensor> arguments,
                          const HostRunOptions& options) {
  const auto executable = LW_TRY(Executable::load(device, bundle));
  return runOnHost(*executable, std::vector<TensorView>(arguments.begin(), arguments.end()),
                   options);
}

}  // namespace lanewise

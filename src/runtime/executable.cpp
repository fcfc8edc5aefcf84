#include "runtime/executable.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <limits>
#include <map>
#include <mutex>
#include <thread>

#include "runtime/devices.h"
#include "runtime/driver_api.h"
#include "runtime/gpu.h"
#include "runtime/tensor_maps.h"
#include "support/arithmetic.h"
#include "support/files.h"

namespace lanewise {
namespace {

constexpr int64_t kScratchAlignment = 256;
/// Small enough that a sum of all a variant's buffers cannot overflow.
constexpr int64_t kLargestScratch = int64_t{1} << 52;
constexpr uint32_t kLargestGridYOrZ = 65535;

using ScratchArray = std::array<uint64_t, kMaxScratchBuffers>;

using StreamKey = std::pair<uintptr_t, std::thread::id>;

StreamKey keyOf(Stream stream) {
  const auto handle = reinterpret_cast<uintptr_t>(stream);
  return {handle,
          handle == driver::kPerThreadStream ? std::this_thread::get_id() : std::thread::id()};
}

/// One stream's scratch.
struct Reservation {
  /// Held while enqueueing, so that two threads' launches on one stream do not interleave.
  std::mutex mutex;
  Workspace workspace;
  std::vector<DeviceBuffer> buffers;
  /// Whether a call failed part-way, and so may have left the zeroed part otherwise.
  bool dirty = false;
};

/// Lays the buffers out from the workspace's two addresses, and gives the bytes used of each part.
Result<Workspace> placeScratch(const Variant& variant, Sizes sizes, const Workspace& in,
                               ScratchArray& addresses) {
  LW_TRY(scratchBytes(variant, sizes, addresses));
  Workspace used;
  for (size_t i = 0; i < variant.scratch.size(); ++i) {
    const bool zeroed = variant.scratch[i].zeroed;
    uint64_t& offset = zeroed ? used.zeroedBytes : used.plainBytes;
    const uint64_t bytes = std::exchange(addresses[i], (zeroed ? in.zeroed : in.plain) + offset);
    offset += roundUp(static_cast<int64_t>(bytes), kScratchAlignment);
  }
  return used;
}

Status checkWorkspace(const Workspace& given, const Workspace& needed) {
  if (given.plainBytes < needed.plainBytes || given.zeroedBytes < needed.zeroedBytes) {
    return badInput(
               "the call needs {} bytes of scratch and {} of zeroed scratch, but has {} and {}",
               needed.plainBytes, needed.zeroedBytes, given.plainBytes, given.zeroedBytes)
        .note(
            "a launch never allocates: reserve scratch for these sizes and this stream, or pass "
            "your own");
  }
  const auto usable = [](DeviceAddress address, uint64_t bytes) {
    return bytes == 0 || (address != 0 && address % kScratchAlignment == 0);
  };
  if (!usable(given.plain, needed.plainBytes) || !usable(given.zeroed, needed.zeroedBytes)) {
    return badInput("scratch must be aligned to {} bytes, and not null", kScratchAlignment);
  }
  return {};
}

Status checkBuffers(const Bundle& bundle, const Call& call) {
  const size_t arguments = bundle.arguments.size();
  if (call.arguments.size() != arguments || call.results.size() != bundle.results.size()) {
    return badInput("the function has {} arguments and {} results, but was given {} and {}",
                    arguments, bundle.results.size(), call.arguments.size(), call.results.size());
  }
  struct Range {
    DeviceAddress begin, end;
  };
  std::array<Range, kMaxTensors> ranges;
  const auto label = [&](size_t i) {
    return i < arguments ? fmt::format("argument {}", i) : fmt::format("result {}", i - arguments);
  };
  for (size_t i = 0; i < arguments + call.results.size(); ++i) {
    const bool isResult = i >= arguments;
    const TensorSpec& spec = isResult ? bundle.results[i - arguments] : bundle.arguments[i];
    const DeviceAddress address = isResult ? call.results[i - arguments] : call.arguments[i];
    const uint64_t bytes = LW_TRY(bytesOf(spec, call.sizes));
    ranges[i] = bytes == 0 ? Range{0, 0} : Range{address, address + bytes};
    if (bytes == 0) continue;
    if (address == 0) return badInput("{} is a null pointer", label(i));
    if (address % spec.alignment != 0) {
      return badInput("{} is at {:#x}, but must be aligned to {} bytes", label(i), address,
                      spec.alignment);
    }
    for (size_t other = 0; isResult && other < i; ++other) {
      const bool inPlace =
          spec.mayAlias == static_cast<int>(other) && ranges[other].begin == address;
      if (!inPlace && address < ranges[other].end && ranges[other].begin < ranges[i].end) {
        return badInput("{} overlaps {}", label(i), label(other));
      }
    }
  }
  return {};
}

/// CUDA counts a grid in workgroups. An AMD dispatch counts it in work-items, in 32 bits per axis.
Status checkGrid(const Bundle& bundle, const Launch& launch, const std::array<uint32_t, 3>& grid) {
  const bool isCuda = bundle.target.starts_with("sm_");
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    uint32_t most = axis == 0 ? std::numeric_limits<int32_t>::max() : kLargestGridYOrZ;
    if (!isCuda) most = std::min(most, std::numeric_limits<uint32_t>::max() / launch.block[axis]);
    if (grid[axis] <= most) continue;
    return badInput("{} needs {} workgroups of {} work-items along {}, but {} launches at most {}",
                    launch.symbol, grid[axis], launch.block[axis], "xyz"[axis],
                    isCuda ? "CUDA" : "HIP", most)
        .note("divide the batch or the rows between several calls");
  }
  return {};
}

/// PTX loads on any later architecture, but that may have less shared memory: sm_80 has 163 KiB for
/// a workgroup, and sm_86 only 99.
Status checkLds(const Launch& launch, const GpuFacts& gpu) {
  if (launch.ldsBytes <= gpu.ldsBytes) return {};
  return badInput("{} needs {} bytes of shared memory, but this {} has {} for a workgroup",
                  launch.symbol, launch.ldsBytes, gpu.architecture, gpu.ldsBytes)
      .note("compile it for this GPU, by giving no target");
}

/// Refuses what a driver would refuse, before any launch of the call is made. `gpu` may be null.
Status checkLaunches(const Bundle& bundle, const Variant& variant, Sizes sizes, const Gpu* gpu) {
  for (const Launch& launch : variant.launches) {
    const auto grid = LW_TRY(gridOf(launch, sizes));
    if (!grid) continue;
    LW_TRY(checkGrid(bundle, launch, *grid));
    if (gpu != nullptr) LW_TRY(checkLds(launch, gpu->facts()));
  }
  return {};
}

}  // namespace

DeviceBuffer& DeviceBuffer::operator=(DeviceBuffer&& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(address_, other.address_);
  return *this;
}

DeviceBuffer::~DeviceBuffer() { (void)release(); }

Status DeviceBuffer::release() {
  if (address_ == 0) return {};
  return device_->release(std::exchange(address_, 0));
}

Result<DeviceBuffer> DeviceBuffer::allocate(Device& device, uint64_t bytes,
                                            std::string_view label) {
  DeviceBuffer buffer;
  buffer.device_ = &device;
  if (bytes > 0) buffer.address_ = LW_TRY(device.allocate(bytes, label));
  return buffer;
}

Result<DeviceBuffer> DeviceBuffer::copyOf(Device& device, std::span<const std::byte> data,
                                          std::string_view label) {
  DeviceBuffer buffer = LW_TRY(allocate(device, data.size(), label));
  if (!data.empty()) LW_TRY(device.upload(buffer.address(), data));
  return buffer;
}

Status scratchBytes(const Variant& variant, Sizes sizes, std::span<uint64_t> bytes) {
  if (variant.scratch.empty()) return {};
  std::bitset<kMaxScratchBuffers> used;
  for (const Launch& launch : variant.launches) {
    if (!LW_TRY(gridOf(launch, sizes))) continue;
    for (const KernelArgument& argument : launch.arguments) {
      if (argument.kind == KernelArgument::Kind::Scratch) used.set(argument.index);
    }
  }
  for (size_t i = 0; i < variant.scratch.size(); ++i) {
    const int64_t value = used[i] ? variant.scratch[i].bytes.evaluate(sizes).value_or(-1) : 0;
    if (value < 0 || value > kLargestScratch) {
      return badInput("no memory can hold the scratch buffer {}", variant.scratch[i].name);
    }
    bytes[i] = value;
  }
  return {};
}

Result<Workspace> workspaceNeeded(const Bundle& bundle, Sizes sizes) {
  LW_TRY(checkSizes(bundle, sizes));
  const Variant& variant = *LW_TRY(selectVariant(bundle, sizes));
  LW_TRY(checkLaunches(bundle, variant, sizes, nullptr));
  ScratchArray unused;
  return placeScratch(variant, sizes, {}, unused);
}

struct Executable::State {
  std::vector<std::unique_ptr<DeviceModule>> modules;
  std::vector<std::vector<std::unique_ptr<DeviceKernel>>> kernels;  ///< By variant, then launch.
  std::vector<DeviceBuffer> constants;

  std::mutex mutex;
  std::map<StreamKey, Reservation> reservations;

  Reservation* find(Stream stream) {
    const std::scoped_lock lock(mutex);
    const auto found = reservations.find(keyOf(stream));
    return found == reservations.end() ? nullptr : &found->second;
  }
};

Executable::Executable(Device& device, const Bundle& bundle)
    : device_(device), bundle_(bundle), state_(std::make_unique<State>()) {}

Executable::~Executable() = default;

Result<std::unique_ptr<Executable>> Executable::load(Device& device, const Bundle& bundle) {
  LW_TRY(validate(bundle));
  LW_TRY(checkRunsOn(bundle.target, device));
  // With dynamic sizes, the kernels that do fit may be all that the caller needs.
  if (const Gpu* gpu = Gpu::from(device); gpu != nullptr && bundle.sizes.empty())
    LW_TRY(checkLaunches(bundle, *LW_TRY(selectVariant(bundle, {})), {}, gpu));
  std::unique_ptr<Executable> executable(new Executable(device, bundle));
  State& state = *executable->state_;
  for (const Blob& module : bundle.modules) {
    state.modules.push_back(LW_TRY(device.load(asBytes(module.data))));
  }
  for (const Variant& variant : bundle.variants) {
    auto& kernels = state.kernels.emplace_back();
    for (const Launch& launch : variant.launches) {
      kernels.push_back(LW_TRY(state.modules[launch.module]->kernel(launch.symbol)));
    }
  }
  for (const Blob& constant : bundle.constants) {
    state.constants.push_back(
        LW_TRY(DeviceBuffer::copyOf(device, asBytes(constant.data), constant.name)));
  }
  return executable;
}

Status Executable::reserve(Sizes sizes, Stream stream) {
  const Workspace needed = LW_TRY(workspaceNeeded(bundle_, sizes));
  if (needed.plainBytes == 0 && needed.zeroedBytes == 0) return {};
  std::unique_lock tableLock(state_->mutex);
  Reservation& reservation = state_->reservations[keyOf(stream)];
  tableLock.unlock();

  const std::scoped_lock lock(reservation.mutex);
  const auto grow = [&](DeviceAddress& address, uint64_t& bytes, uint64_t least,
                        bool zeroed) -> Status {
    if (bytes >= least) return {};
    // The zeroing would go into the graph, and leave calls outside it with scratch that is not
    // zero.
    if (LW_TRY(isCapturing(device_, stream))) {
      return badInput("cannot reserve more scratch while a graph is being captured from the stream")
          .note("reserve it for this stream before the capture begins, or pass your own");
    }
    // Doubling bounds all that is outgrown by what is in use.
    const uint64_t grown = std::max(least, 2 * bytes);
    DeviceBuffer buffer = LW_TRY(DeviceBuffer::allocate(device_, grown, "scratch"));
    if (zeroed) LW_TRY(device_.zero(buffer.address(), grown, stream));
    address = reservation.buffers.emplace_back(std::move(buffer)).address();
    bytes = grown;
    return {};
  };
  Workspace& workspace = reservation.workspace;
  LW_TRY(grow(workspace.plain, workspace.plainBytes, needed.plainBytes, false));
  return grow(workspace.zeroed, workspace.zeroedBytes, needed.zeroedBytes, true);
}

Status Executable::launch(const Call& call) const {
  LW_TRY(checkSizes(bundle_, call.sizes));
  LW_TRY(checkBuffers(bundle_, call));
  const Variant& variant = *LW_TRY(selectVariant(bundle_, call.sizes));
  LW_TRY(checkLaunches(bundle_, variant, call.sizes, Gpu::from(device_)));
  if (call.scratch.size() == variant.scratch.size()) return enqueue(variant, call, call.scratch);

  Reservation* reservation = call.workspace ? nullptr : state_->find(call.stream);
  std::unique_lock<std::mutex> lock;
  if (reservation != nullptr) lock = std::unique_lock(reservation->mutex);
  const Workspace workspace =
      reservation != nullptr ? reservation->workspace : call.workspace.value_or(Workspace{});
  ScratchArray scratch;
  LW_TRY(checkWorkspace(workspace, LW_TRY(placeScratch(variant, call.sizes, workspace, scratch))));
  if (reservation == nullptr) return enqueue(variant, call, scratch);

  if (reservation->dirty) {
    LW_TRY(device_.zero(workspace.zeroed, workspace.zeroedBytes, call.stream));
    // Under capture, nothing is zeroed until a replay.
    reservation->dirty = LW_TRY(isCapturing(device_, call.stream));
  }
  Status status = enqueue(variant, call, scratch);
  reservation->dirty |= !status && workspace.zeroedBytes > 0;
  return status;
}

Status Executable::enqueue(const Variant& variant, const Call& call,
                           std::span<const DeviceAddress> scratch) const {
  const auto valueOf = [&](const KernelArgument& argument) -> std::optional<uint64_t> {
    switch (argument.kind) {
      case KernelArgument::Kind::Argument: return call.arguments[argument.index];
      case KernelArgument::Kind::Result: return call.results[argument.index];
      case KernelArgument::Kind::Constant: return state_->constants[argument.index].address();
      case KernelArgument::Kind::Scratch: return scratch[argument.index];
      case KernelArgument::Kind::Scalar: break;
    }
    return argument.value.evaluate(call.sizes);
  };
  const auto& kernels = state_->kernels[&variant - bundle_.variants.data()];
  for (size_t i = 0; i < variant.launches.size(); ++i) {
    if (call.onlyLaunch.value_or(i) != i) continue;
    const Launch& launch = variant.launches[i];
    const auto grid = LW_TRY(gridOf(launch, call.sizes));
    if (!grid) continue;
    std::array<uint64_t, kMaxKernelArguments> words;
    size_t count = 0;
    for (const KernelArgument& argument : launch.arguments) {
      const std::optional<uint64_t> value = valueOf(argument);
      if (!value) return badInput("the sizes overflow an argument of {}", launch.symbol);
      words[count++] = *value;
    }
    std::array<TensorMapRequest, kMaxTensorMaps> maps;
    for (size_t map = 0; map < launch.tensorMaps.size(); ++map) {
      const TensorMapSpec& spec = launch.tensorMaps[map];
      maps[map] = LW_TRY(requestFor(spec, words[spec.argument], call.sizes));
    }
    LW_TRY(launchKernel(*kernels[i], {*grid, launch.block, launch.dynamicLdsBytes},
                        std::span(words).first(count),
                        std::span(maps).first(launch.tensorMaps.size()), call.stream));
  }
  return {};
}

}  // namespace lanewise

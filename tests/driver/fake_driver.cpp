// A stand-in for libamdhip64 and libcuda, whose GPUs are emulators. Its environment:
//
//   LANEWISE_FAKE_GPUS  their targets, such as "gfx942:xnack-,gfx1100" or "mi300a-cpx"
//   LANEWISE_FAKE_FAIL  the call to fail, by our name for it: "launch", or "allocate:2"
//   LANEWISE_FAKE_IDLE  if set, no call does any work, so that a benchmark times only the caller
//
// It refuses what the real ones refuse. HIP's rules are those of clr's hip_module.cpp,
// hip_memory.cpp and hip_stream.cpp, and CUDA's those of cuda.h. fake_controls.cpp has what only
// tests call.

#include <elf.h>

#include <cstring>
#include <limits>

#include "emulator/tensor_map.h"
#include "fake_machine.h"

namespace {

using namespace lanewise;
using namespace lanewise::fake;

constexpr float kMillisecondsPerLaunch = 0.25;
constexpr int kCudaDefaultSharedBytes = 48 * 1024;
constexpr uint32_t kLargestGridYOrZ = 65535;

struct Function {
  int gpu = 0;
  std::shared_ptr<DeviceKernel> kernel;
  std::vector<KernelParameter> parameters;
  int allowedLds = kCudaDefaultSharedBytes;
};

struct Module {
  std::unique_ptr<DeviceModule> module;
  std::string image;
  std::vector<std::unique_ptr<Function>> functions;
};

thread_local int captureMode = 0;

/// For a call that a capture allows only on a thread in the relaxed mode.
bool isUnsafeNow() {
  return captureMode != driver::kRelaxedCaptureMode && machine().breaksCapture();
}

/// HIP's device, or CUDA's context: one more than an ordinal, and 0 for none.
thread_local intptr_t selection = 0;

int ordinal() { return static_cast<int>(std::max<intptr_t>(selection - 1, 0)); }
Emulator& gpu() { return *machine().gpus.at(ordinal()); }

template <class T>
int codeOf(const Result<T>& result) {
  if (!result) fmt::print(stderr, "fake driver: {}\n", result.error().text());
  return result ? kSuccess : kInvalidValue;
}

template <class Body>
int call(std::string_view name, Body body) {
  Machine& state = machine();
  const std::scoped_lock lock(state.mutex);
  if (state.idle) return body();
  state.log.append(name) += ' ';
  const std::string numbered = fmt::format("{}:{}", name, ++state.calls[name]);
  if (state.failing == name || state.failing == numbered) return kUnknown;
  return state.gpus.empty() ? kNoDevice : body();
}

/// A call that acts on the thread's GPU.
template <class Body>
int work(std::string_view name, Body body) {
  if (machine().idle) return kSuccess;
  return call(
      name, [&]() -> int { return machine().isCuda && selection == 0 ? kInvalidContext : body(); });
}

template <class T, class Value>
int give(T* to, Value value) {
  *to = value;
  return kSuccess;
}

int ldsBytesOf(int device) {
  return machine().targets.at(device).architecture->ldsBytesPerWorkgroup;
}

/// A partition has its whole chip's name.
std::string productOf(int device) {
  const std::string_view chip = machine().targets.at(device).chip->name;
  return fmt::format("Stand-in {}", chip.substr(0, chip.find('-')));
}

int checkGeometry(const LaunchGeometry& geometry, const Function& function) {
  const auto& [grid, block, lds] = geometry;
  if (grid[0] > uint32_t{std::numeric_limits<int32_t>::max()} || grid[1] > kLargestGridYOrZ ||
      grid[2] > kLargestGridYOrZ ||
      std::cmp_greater(lds, machine().isCuda ? function.allowedLds : ldsBytesOf(function.gpu))) {
    return kInvalidValue;
  }
  const bool overflows = uint64_t{grid[0]} * block[0] > std::numeric_limits<uint32_t>::max();
  return overflows && !machine().isCuda ? kInvalidConfiguration : kSuccess;
}

/// A copy that comes after the default stream's work, and that the caller waits for.
template <class Copy>
int blockingCopy(std::string_view name, Copy copy) {
  return work(name, [&]() -> int {
    if (machine().breaksCapture()) return kCaptureUnsupported;
    const int earlier = machine().finish(nullptr);
    return earlier != kSuccess ? earlier : codeOf(copy());
  });
}

/// A copy of a launch's arguments, which come one by one or as one buffer. A buffer cannot hold
/// tensor maps, as only the driver knows where ptxas has put them.
std::optional<std::vector<std::byte>> argumentsOf(const Function& function, void** parameters,
                                                  void** extra) {
  if ((parameters == nullptr) == (extra == nullptr)) return std::nullopt;
  if (parameters != nullptr) {
    std::vector<std::byte> bytes;
    for (const KernelParameter& parameter : function.parameters) {
      bytes.resize(parameter.offset + parameter.bytes);
      std::memcpy(&bytes[parameter.offset], *parameters++, parameter.bytes);
    }
    return bytes;
  }
  const auto marker = [&](int index) { return reinterpret_cast<uintptr_t>(extra[index]); };
  if (marker(0) != driver::kLaunchBufferPointer || marker(2) != driver::kLaunchBufferSize ||
      marker(4) != (machine().isCuda ? driver::kCudaLaunchEnd : driver::kHipLaunchEnd) ||
      std::ranges::any_of(function.parameters, &KernelParameter::isTensorMap))
    return std::nullopt;
  const auto* first = static_cast<const std::byte*>(extra[1]);
  return std::vector(first, first + *static_cast<size_t*>(extra[3]));
}

size_t lengthOf(const void* image) {
  if (std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) != 0) {
    return std::strlen(static_cast<const char*>(image));
  }
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
}

}  // namespace

extern "C" {

#define LANEWISE_ALIAS(name, hip, cuda, parameters)         \
  int hip parameters __attribute__((alias("fake_" #name))); \
  int cuda parameters __attribute__((alias("fake_" #name)));
LANEWISE_SHARED_CALLS(LANEWISE_ALIAS)

int fake_init(unsigned /*flags*/) {
  return call("init", [] { return kSuccess; });
}
int fake_deviceCount(int* count) {
  return call("deviceCount", [&] { return give(count, machine().gpus.size()); });
}
int fake_errorName(int code, const char** name) {
  return give(name, code == kUnknown ? "FakeUnknown" : "FakeError");
}
int fake_errorText(int code, const char** text) {
  return give(text, code == kUnknown ? "injected" : "refused");
}

int fake_memoryInfo(size_t* free, size_t* total) {
  *free = *total = size_t{1} << 30;
  return work("memoryInfo", [] { return kSuccess; });
}

int fake_allocate(uint64_t* address, size_t bytes) {
  if (machine().idle) return give(address, machine().idleAddress += uint64_t{1} << 32);
  return work("allocate", [&]() -> int {
    if (isUnsafeNow()) return kCaptureUnsupported;
    const Result<DeviceAddress> allocated = gpu().allocate(bytes, "buffer");
    *address = allocated.value_or(0);
    return codeOf(allocated);
  });
}

int fake_release(uint64_t address) {
  return work("release", [&]() -> int {
    if (isUnsafeNow()) return kCaptureUnsupported;
    // hipFree waits for every stream. cuMemFree only may.
    const int earlier = machine().isCuda ? kSuccess : machine().finishAll();
    return std::max(earlier, codeOf(gpu().release(address)));
  });
}

int fake_upload(uint64_t to, const void* from, size_t bytes) {
  return blockingCopy(
      "upload", [&] { return gpu().upload(to, {static_cast<const std::byte*>(from), bytes}); });
}

int fake_download(void* to, uint64_t from, size_t bytes) {
  return blockingCopy("download",
                      [&] { return gpu().download({static_cast<std::byte*>(to), bytes}, from); });
}

int fake_enqueueUpload(uint64_t to, const void* from, size_t bytes, void* stream) {
  return work("enqueueUpload", [&] {
    const std::span source(static_cast<const std::byte*>(from), bytes);
    Emulator* device = &gpu();
    // A graph reads the host's memory when it is replayed, and a stream takes a copy now.
    if (machine().isCapturing(stream))
      return machine().enqueue(stream, [=] { return codeOf(device->upload(to, source)); });
    return machine().enqueue(stream, [=, staged = std::vector(source.begin(), source.end())] {
      return codeOf(device->upload(to, staged));
    });
  });
}

int fake_fill(uint64_t address, unsigned char value, size_t bytes, void* stream) {
  return work("fill", [&] {
    return machine().enqueue(stream, [=, device = &gpu()] {
      return codeOf(device->upload(address, std::vector(bytes, std::byte{value})));
    });
  });
}

int fake_loadModule(void** handle, const void* image) {
  return work("loadModule", [&] {
    const std::string bytes(static_cast<const char*>(image), lengthOf(image));
    auto loaded = gpu().load(std::as_bytes(std::span(bytes)));
    return loaded ? give(handle, new Module{*std::move(loaded), bytes}) : codeOf(loaded);
  });
}

int fake_unloadModule(void* handle) {
  return work("unloadModule", [&] {
    delete static_cast<Module*>(handle);
    return kSuccess;
  });
}

int fake_getFunction(void** function, void* handle, const char* symbol) {
  return work("getFunction", [&] {
    auto& [module, image, functions] = *static_cast<Module*>(handle);
    auto kernel = module->kernel(symbol);
    if (!kernel) return codeOf(kernel);
    functions.push_back(std::make_unique<Function>(Function{ordinal(), *std::move(kernel)}));
    if (machine().isCuda) {
      const auto found = gpu().inspect(std::as_bytes(std::span(image)), symbol);
      functions.back()->parameters = found.value().at(0)->parameters.value();
    }
    return give(function, functions.back().get());
  });
}

int fake_launch(void* handle, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                unsigned blockY, unsigned blockZ, unsigned lds, void* stream, void** parameters,
                void** extra) {
  if (machine().idle) return give(&machine().lastLaunch, std::chrono::steady_clock::now());
  return work("launch", [&]() -> int {
    const Function& function = *static_cast<Function*>(handle);
    if (function.gpu != ordinal()) return kInvalidContext;
    const auto given = argumentsOf(function, parameters, extra);
    if (!given) return kInvalidValue;
    const LaunchGeometry geometry = {{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, lds};
    if (const int code = checkGeometry(geometry, function)) return code;
    ++machine().launches;
    machine().log += fmt::format("stream={} ", reinterpret_cast<uintptr_t>(stream));
    return machine().enqueue(
        stream, [=, arguments = *given, code = std::weak_ptr(function.kernel)]() -> int {
          const std::shared_ptr<DeviceKernel> kernel = code.lock();
          return kernel ? codeOf(kernel->launch(geometry, arguments, stream)) : kInvalidHandle;
        });
  });
}

int fake_synchronize(void* stream) {
  return work("synchronize", [&]() -> int {
    if (machine().isCapturing(stream) ? machine().breaksCapture() : isUnsafeNow())
      return kCaptureUnsupported;
    return machine().finish(stream);
  });
}

int fake_synchronizeAll() {
  return work("synchronizeAll", []() -> int {
    return machine().breaksCapture() ? kCaptureUnsupported : machine().finishAll();
  });
}

// These two only read or set a word, and so are left out of the log.
int fake_captureStatus(void* stream, int* status) {
  const std::scoped_lock lock(machine().mutex);
  return give(status, machine().isCapturing(stream) ? 1 : driver::kNotCapturing);
}

int fake_exchangeCaptureMode(int* mode) {
  std::swap(*mode, captureMode);
  return kSuccess;
}

// An event holds the number of launches before it.
int fake_createEvent(void** event, unsigned /*flags*/) {
  return work("createEvent", [&] { return give(event, new int); });
}

int fake_destroyEvent(void* event) {
  delete static_cast<int*>(event);
  return work("destroyEvent", [] { return kSuccess; });
}

int fake_recordEvent(void* event, void* /*stream*/) {
  return work("recordEvent", [&] { return give(static_cast<int*>(event), machine().launches); });
}

int fake_waitForEvent(void* /*event*/) {
  return work("waitForEvent",
              []() -> int { return isUnsafeNow() ? kCaptureUnsupported : machine().finishAll(); });
}

int fake_elapsedMilliseconds(float* milliseconds, void* start, void* stop) {
  return work("elapsedMilliseconds", [&] {
    return give(milliseconds,
                kMillisecondsPerLaunch * (*static_cast<int*>(stop) - *static_cast<int*>(start)));
  });
}

int hipGetDevice(int* device) { return give(device, ordinal()); }
int hipSetDevice(int device) {
  return call("select", [&] { return give(&selection, device + 1); });
}

int hipGetDevicePropertiesR0600(void* properties, int device) {
  return call("properties", [&] {
    auto& filled = *static_cast<driver::HipDeviceProperties*>(properties);
    filled = {.sharedMemPerBlock = static_cast<size_t>(ldsBytesOf(device)),
              .multiProcessorCount = machine().targets.at(device).chip->units};
    std::ranges::copy(productOf(device), filled.name.begin());
    std::ranges::copy(machine().targets.at(device).id(), filled.gcnArchName.begin());
    return kSuccess;
  });
}

int cuDeviceGet(int* device, int index) { return give(device, index); }
int cuDevicePrimaryCtxRetain(void** context, int device) {
  return give(context, std::bit_cast<void*>(intptr_t{device} + 1));
}
int cuDevicePrimaryCtxRelease_v2(int /*device*/) { return kSuccess; }
int cuCtxGetCurrent(void** context) { return give(context, std::bit_cast<void*>(selection)); }
int cuCtxGetDevice(int* device) { return give(device, ordinal()); }
int cuCtxSetCurrent(void* context) {
  return call("select", [&] { return give(&selection, std::bit_cast<intptr_t>(context)); });
}

int cuDeviceGetName(char* name, int length, int device) {
  name[productOf(device).copy(name, length - 1)] = 0;
  return kSuccess;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call("properties", [&]() -> int {
    const Target& target = machine().targets.at(device);
    const int capability = std::stoi(target.id().substr(3));
    switch (attribute) {
      case driver::kCudaComputeCapabilityMajor: return give(value, capability / 10);
      case driver::kCudaComputeCapabilityMinor: return give(value, capability % 10);
      case driver::kCudaMultiprocessorCount: return give(value, target.chip->units);
      case driver::kCudaMaxSharedBytesPerBlock: return give(value, ldsBytesOf(device));
      default: return kInvalidValue;
    }
  });
}

int cuFuncSetAttribute(void* handle, int attribute, int value) {
  return work("setAttribute", [&]() -> int {
    Function& function = *static_cast<Function*>(handle);
    if (attribute != driver::kCudaMaxDynamicSharedBytes || value > ldsBytesOf(function.gpu))
      return kInvalidValue;
    return give(&function.allowedLds, value);
  });
}

int cuTensorMapEncodeTiled(void* map, int type, uint32_t rank, void* address, const uint64_t* sizes,
                           const uint64_t* strides, const uint32_t* box, const uint32_t* steps,
                           int interleave, int swizzle, int promotion, int fill) {
  return work("encodeTensorMap", [&]() -> int {
    if (reinterpret_cast<uintptr_t>(map) % 64 != 0 || rank == 0 || rank > kMostTensorDimensions)
      return kInvalidValue;
    TensorMapArguments arguments{.type = uint64_t(type),
                                 .rank = rank,
                                 .address = reinterpret_cast<uintptr_t>(address),
                                 .interleave = uint64_t(interleave),
                                 .swizzle = uint64_t(swizzle),
                                 .l2Promotion = uint64_t(promotion),
                                 .fill = uint64_t(fill)};
    std::copy_n(sizes, rank, arguments.sizes.begin());
    std::copy_n(strides, rank - 1, arguments.strides.begin());
    std::copy_n(box, rank, arguments.box.begin());
    std::copy_n(steps, rank, arguments.steps.begin());
    const Result<TensorMap> encoded = encodeTensorMap(arguments);
    return encoded ? give(static_cast<TensorMap*>(map), *encoded) : codeOf(encoded);
  });
}

}  // extern "C"

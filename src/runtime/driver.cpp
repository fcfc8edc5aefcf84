#include "runtime/driver.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "runtime/gpu.h"
#include "support/files.h"

namespace lanewise {
namespace {

/// Runs `body` with the driver's own device selected, and leaves the thread's selection as it was.
template <class Body>
Status onDevice(const Driver& driver, Body body) {
  const Driver::Selection before = LW_TRY(driver.selected());
  if (before == driver.own) return body();
  LW_TRY(driver.select(driver.own));
  Status status = body();
  Status restored = driver.select(before);
  return status ? restored : status;
}

template <class Signature, class... Args>
Status callOnDevice(const Driver& driver, const DriverCall<Signature>& callee, Args... args) {
  return onDevice(driver, [&] { return driver.call(callee, args...); });
}

/// For a call that drivers refuse while any thread captures a graph, lest its caller think that the
/// graph will repeat it. The capture would be invalidated too. No graph needs to repeat ours.
template <class Signature, class... Args>
Status callOutsideGraphs(const Driver& driver, const DriverCall<Signature>& callee, Args... args) {
  return onDevice(driver, [&]() -> Status {
    int mode = driver::kRelaxedCaptureMode;
    LW_TRY(driver.call(driver.exchangeCaptureMode, &mode));
    Status status = driver.call(callee, args...);
    Status restored = driver.call(driver.exchangeCaptureMode, &mode);
    return status ? restored : status;
  });
}

/// A module or an event, with the call that ends it.
struct Handle {
  const Driver& driver;
  const DriverCall<int(void*)>& destroy;
  void* value = nullptr;

  Handle(const Driver& owner, const DriverCall<int(void*)>& end) : driver(owner), destroy(end) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (value != nullptr) (void)callOnDevice(driver, destroy, value);
  }
};

struct LoadedImage {
  /// A copy, as PTX must end in a zero byte and HIP may read a code object after loading it.
  std::string image;
  Handle module;

  LoadedImage(const Driver& driver, std::string_view bytes)
      : image(bytes), module(driver, driver.unloadModule) {}
};

class GpuKernel final : public MappingKernel {
 public:
  GpuKernel(std::shared_ptr<LoadedImage> image, void* function)
      : image_(std::move(image)), function_(function) {}

  Status launch(const LaunchGeometry& geometry, std::span<const std::byte> arguments,
                Stream stream) override {
    const Driver& driver = image_->module.driver;
    size_t bytes = arguments.size();
    std::array<uintptr_t, 5> extra = {
        driver::kLaunchBufferPointer, reinterpret_cast<uintptr_t>(arguments.data()),
        driver::kLaunchBufferSize, reinterpret_cast<uintptr_t>(&bytes), driver.launchEnd};
    return onDevice(driver, [&] {
      return enqueue(geometry, stream, nullptr,
                     bytes == 0 ? nullptr : reinterpret_cast<void**>(extra.data()));
    });
  }

  /// Where a map lies among the arguments is for ptxas to say, so each is passed on its own.
  Status launchWithMaps(const LaunchGeometry& geometry, std::span<const uint64_t> words,
                        std::span<const TensorMapRequest> maps, Stream stream) override {
    const Driver& driver = image_->module.driver;
    std::array<driver::CudaTensorMap, kMaxTensorMaps> encoded;
    std::array<const void*, kMaxKernelArguments + kMaxTensorMaps> parameters;
    for (size_t i = 0; i < words.size(); ++i) parameters[i] = &words[i];
    return onDevice(driver, [&]() -> Status {
      for (size_t i = 0; i < maps.size(); ++i) {
        LW_TRY(driver.encode(maps[i], encoded[i]));
        parameters[words.size() + i] = &encoded[i];
      }
      return enqueue(geometry, stream, const_cast<void**>(parameters.data()), nullptr);
    });
  }

 private:
  Status enqueue(const LaunchGeometry& geometry, Stream stream, void** parameters, void** extra) {
    const Driver& driver = image_->module.driver;
    const auto& [grid, block, lds] = geometry;
    if (lds > allowedLds_) {
      const std::scoped_lock lock(mutex_);
      const uint32_t most = std::max<uint32_t>(lds, allowedLds_);
      LW_TRY(driver.allowDynamicLds(function_, most));
      allowedLds_ = most;
    }
    return driver.call(driver.launch, function_, grid[0], grid[1], grid[2], block[0], block[1],
                       block[2], lds, stream, parameters, extra);
  }

  std::shared_ptr<LoadedImage> image_;
  void* function_;
  std::mutex mutex_;
  std::atomic<uint32_t> allowedLds_ = 0;
};

class GpuModule final : public DeviceModule {
 public:
  explicit GpuModule(std::shared_ptr<LoadedImage> image) : image_(std::move(image)) {}

  Result<std::unique_ptr<DeviceKernel>> kernel(std::string_view symbol) override {
    const Handle& module = image_->module;
    void* function = nullptr;
    LW_TRY(callOnDevice(module.driver, module.driver.getFunction, &function, module.value,
                        std::string(symbol).c_str()));
    return std::make_unique<GpuKernel>(image_, function);
  }

 private:
  std::shared_ptr<LoadedImage> image_;
};

class DrivenGpu final : public Gpu {
 public:
  explicit DrivenGpu(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}

  [[nodiscard]] std::string_view kind() const override { return driver_->kind; }
  [[nodiscard]] std::string architecture() const override { return facts().architecture; }
  [[nodiscard]] const GpuFacts& facts() const override { return driver_->facts; }

  [[nodiscard]] Result<bool> isCapturing(Stream stream) const override {
    int status = driver::kNotCapturing;
    LW_TRY(callOnDevice(*driver_, driver_->captureStatus, stream, &status));
    return status != driver::kNotCapturing;
  }

  Result<DeviceAddress> allocate(uint64_t bytes, std::string_view /*label*/) override {
    DeviceAddress address = 0;
    LW_TRY(callOutsideGraphs(*driver_, driver_->allocate, &address, bytes));
    return address;
  }

  Status release(DeviceAddress address) override {
    return callOutsideGraphs(*driver_, driver_->release, address);
  }

  Status upload(DeviceAddress to, std::span<const std::byte> from) override {
    LW_TRY(callOnDevice(*driver_, driver_->upload, to, from.data(), from.size()));
    // A copy from pageable memory may return before it lands, and other streams would not wait.
    return synchronize(nullptr);
  }

  Status enqueueUpload(DeviceAddress to, std::span<const std::byte> from, Stream stream) override {
    return callOnDevice(*driver_, driver_->enqueueUpload, to, from.data(), from.size(), stream);
  }

  Status download(std::span<std::byte> to, DeviceAddress from) override {
    return callOnDevice(*driver_, driver_->download, to.data(), from, to.size());
  }

  Status zero(DeviceAddress address, uint64_t bytes, Stream stream) override {
    return callOnDevice(*driver_, driver_->fill, address, uint8_t{0}, bytes, stream);
  }

  Result<std::unique_ptr<DeviceModule>> load(std::span<const std::byte> image) override {
    auto loaded = std::make_shared<LoadedImage>(*driver_, asText(image));
    LW_TRY(
        callOnDevice(*driver_, driver_->loadModule, &loaded->module.value, loaded->image.c_str()));
    return std::make_unique<GpuModule>(std::move(loaded));
  }

  Status synchronizeAll() override { return callOnDevice(*driver_, driver_->synchronizeAll); }

  Status synchronize(Stream stream) override {
    if (LW_TRY(isCapturing(stream)))
      return badInput("cannot wait for a stream while a graph is being captured from it");
    return callOutsideGraphs(*driver_, driver_->synchronize, stream);
  }

  [[nodiscard]] Result<std::optional<uint64_t>> freeBytes() const override {
    size_t free = 0;
    size_t total = 0;
    LW_TRY(callOnDevice(*driver_, driver_->memoryInfo, &free, &total));
    return free;
  }

  Result<std::optional<double>> time(Stream stream,
                                     const std::function<Status()>& enqueue) override {
    const Driver& driver = *driver_;
    float milliseconds = 0;
    LW_TRY(onDevice(driver, [&]() -> Status {
      Handle start(driver, driver.destroyEvent);
      Handle stop(driver, driver.destroyEvent);
      LW_TRY(driver.call(driver.createEvent, &start.value, 0U));
      LW_TRY(driver.call(driver.createEvent, &stop.value, 0U));
      LW_TRY(driver.call(driver.recordEvent, start.value, stream));
      LW_TRY(enqueue());
      LW_TRY(driver.call(driver.recordEvent, stop.value, stream));
      LW_TRY(driver.call(driver.waitForEvent, stop.value));
      return driver.call(driver.elapsedMilliseconds, &milliseconds, start.value, stop.value);
    }));
    return milliseconds * 1e-3;
  }

 private:
  std::unique_ptr<Driver> driver_;
};

}  // namespace

// The library is never closed: drivers leave threads and exit handlers behind.
Status Driver::openLibrary(const char* variable, std::span<const std::string> candidates) {
  const char* chosen = std::getenv(variable);
  const std::string only = chosen != nullptr ? chosen : "";
  if (!only.empty()) candidates = {&only, 1};
  std::string cause;
  for (const std::string& name : candidates) {
    library_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    libraryName_ = name;
    if (library_ != nullptr) return {};
    // A path is of a file that is there, so its error says more than a bare name's does.
    const char* error = dlerror();
    if (error != nullptr && (cause.empty() || name.starts_with('/'))) cause = error;
  }
  return internalError("no {} library could be loaded", kind == "hip" ? "HIP" : "CUDA")
      .note("{}", cause)
      .note("install the driver, or set {} to its library", variable);
}

Result<void*> Driver::addressOf(const char* symbol) const {
  if (void* address = dlsym(library_, symbol)) return address;
  return internalError("{} lacks {}", libraryName_, symbol)
      .note("Lanewise needs ROCm 6 or 7, or a driver for CUDA 12.4 or later");
}

Failure Driver::failure(const char* symbol, int code) const {
  const char* name = nullptr;
  const char* text = nullptr;
  if (errorName.function(code, &name) != 0 || errorText.function(code, &text) != 0) {
    return internalError("{} failed with error {}", symbol, code);
  }
  return internalError("{} failed with {} ({})", symbol, name, text);
}

Status Driver::start(int wantedOrdinal) const {
  int count = 0;
  Status status = call(init, 0U);
  if (status) status = call(deviceCount, &count);
  if (!status || count == 0) {
    return internalError("{} finds no GPU{}", libraryName_,
                         status ? "" : ": " + status.error().message);
  }
  if (wantedOrdinal >= count) {
    return badInput("there is no {} device {}: the last is {}", kind, wantedOrdinal, count - 1);
  }
  return {};
}

std::unique_ptr<Device> makeDevice(std::unique_ptr<Driver> driver) {
  return std::make_unique<DrivenGpu>(std::move(driver));
}

}  // namespace lanewise

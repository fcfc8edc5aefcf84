#include "emulator/emulator.h"

#include <mutex>

#include "runtime/devices.h"
#include "runtime/tensor_maps.h"

namespace lanewise {
namespace {

/// A part of the emulator, which serves one thread at a time, with the lock that all its parts
/// share.
template <class Part>
class Locked {
 public:
  Locked(std::unique_ptr<Part> part, std::mutex& mutex) : part_(std::move(part)), mutex_(mutex) {}
  ~Locked() {
    const std::scoped_lock lock(mutex_);
    part_.reset();
  }

  template <class Method, class... Args>
  auto operator()(Method method, Args... args) const {
    const std::scoped_lock lock(mutex_);
    return std::invoke(method, *part_, args...);
  }

  [[nodiscard]] std::mutex& mutex() const { return mutex_; }

 private:
  std::unique_ptr<Part> part_;
  std::mutex& mutex_;
};

class SharedKernel final : public MappingKernel {
 public:
  SharedKernel(std::unique_ptr<DeviceKernel> kernel, std::mutex& mutex)
      : call_(std::move(kernel), mutex) {}

  Status launch(const LaunchGeometry& geometry, std::span<const std::byte> arguments,
                Stream stream) override {
    return call_(&DeviceKernel::launch, geometry, arguments, stream);
  }

  Status launchWithMaps(const LaunchGeometry& geometry, std::span<const uint64_t> words,
                        std::span<const TensorMapRequest> maps, Stream stream) override {
    return call_(&launchKernel, geometry, words, maps, stream);
  }

 private:
  Locked<DeviceKernel> call_;
};

class SharedModule final : public DeviceModule {
 public:
  SharedModule(std::unique_ptr<DeviceModule> module, std::mutex& mutex)
      : call_(std::move(module), mutex) {}

  Result<std::unique_ptr<DeviceKernel>> kernel(std::string_view symbol) override {
    return std::make_unique<SharedKernel>(LW_TRY(call_(&DeviceModule::kernel, symbol)),
                                          call_.mutex());
  }

 private:
  Locked<DeviceModule> call_;
};

/// An emulator that any number of threads may use, as they may a GPU.
class SharedEmulator final : public Device {
 public:
  explicit SharedEmulator(std::unique_ptr<Device> emulator) : call_(std::move(emulator), mutex_) {}

  [[nodiscard]] std::string_view kind() const override { return call_(&Device::kind); }
  [[nodiscard]] std::string architecture() const override { return call_(&Device::architecture); }
  Result<DeviceAddress> allocate(uint64_t bytes, std::string_view label) override {
    return call_(&Device::allocate, bytes, label);
  }
  Status release(DeviceAddress address) override { return call_(&Device::release, address); }
  Status upload(DeviceAddress to, std::span<const std::byte> from) override {
    return call_(&Device::upload, to, from);
  }
  Status download(std::span<std::byte> to, DeviceAddress from) override {
    return call_(&Device::download, to, from);
  }
  Status zero(DeviceAddress address, uint64_t bytes, Stream stream) override {
    return call_(&Device::zero, address, bytes, stream);
  }
  Result<std::unique_ptr<DeviceModule>> load(std::span<const std::byte> image) override {
    return std::make_unique<SharedModule>(LW_TRY(call_(&Device::load, image)), mutex_);
  }
  Status synchronize(Stream stream) override { return call_(&Device::synchronize, stream); }

 private:
  std::mutex mutex_;
  Locked<Device> call_;
};

/// Loading liblanewise is what gives lanewise_device_open an emulator.
[[maybe_unused]] const bool kRegistered = [] {
  registerEmulator([](std::string_view target) -> Result<std::unique_ptr<Device>> {
    return std::make_unique<SharedEmulator>(LW_TRY(makeEmulator(LW_TRY(parseTarget(target)))));
  });
  return true;
}();

}  // namespace
}  // namespace lanewise

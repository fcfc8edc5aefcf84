#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/device.h"
#include "runtime/driver_api.h"
#include "runtime/tensor_maps.h"
#include "support/gpu_facts.h"

namespace lanewise {

/// A function of a driver's library.
template <class Signature>
struct DriverCall {
  const char* symbol = nullptr;
  Signature* function = nullptr;
};

/// One GPU as HIP or CUDA presents it. This holds the calls that both have; a subclass adds the
/// little that differs.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Whatever selects a device for a thread: HIP's ordinal, or CUDA's context.
  using Selection = intptr_t;
  [[nodiscard]] virtual Result<Selection> selected() const = 0;
  [[nodiscard]] virtual Status select(Selection selection) const = 0;
  /// Comes before a launch that asks for more dynamic LDS than any before it.
  [[nodiscard]] virtual Status allowDynamicLds(void* function, uint32_t bytes) const = 0;
  /// It only computes on the host, so it is allowed while a graph is being captured.
  [[nodiscard]] virtual Status encode(const TensorMapRequest& request,
                                      driver::CudaTensorMap& map) const = 0;

  template <class Signature, class... Args>
  Status call(const DriverCall<Signature>& callee, Args... args) const {
    const int code = callee.function(args...);
    if (code != 0) return failure(callee.symbol, code);
    return {};
  }

  std::string_view kind;
  GpuFacts facts;
  int ordinal = 0;
  Selection own = 0;
  uintptr_t launchEnd = 0;

#define LANEWISE_DECLARE(name, hip, cuda, parameters) DriverCall<int parameters> name;
  LANEWISE_SHARED_CALLS(LANEWISE_DECLARE)
#undef LANEWISE_DECLARE

 protected:
  /// Opens the library that the environment variable names, if it is set, and else the first
  /// candidate that opens.
  Status openLibrary(const char* variable, std::span<const std::string> candidates);

  template <class Signature>
  Status bind(DriverCall<Signature>& callee, const char* symbol) {
    callee = {symbol, reinterpret_cast<Signature*>(LW_TRY(addressOf(symbol)))};
    return {};
  }

  /// Initialises the driver, and checks that it has the device.
  Status start(int wantedOrdinal) const;

 private:
  [[nodiscard]] Result<void*> addressOf(const char* symbol) const;
  [[nodiscard]] Failure failure(const char* symbol, int code) const;

  void* library_ = nullptr;
  std::string libraryName_;
};

Result<std::unique_ptr<Driver>> openHip(int ordinal);
Result<std::unique_ptr<Driver>> openCuda(int ordinal);

std::unique_ptr<Device> makeDevice(std::unique_ptr<Driver> driver);

}  // namespace lanewise

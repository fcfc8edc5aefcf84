#include <algorithm>
#include <bit>
#include <vector>

#include "runtime/driver.h"
#include "runtime/driver_search.h"

#define LANEWISE_DECLARE(name, parameters) DriverCall<int parameters> name;
#define LANEWISE_BIND(name, parameters) LW_TRY(bind(name, #name));
#define LANEWISE_BIND_HIP(name, hip, cuda, parameters) LW_TRY(bind(name, #hip));
#define LANEWISE_BIND_CUDA(name, hip, cuda, parameters) LW_TRY(bind(name, #cuda));

namespace lanewise {
namespace {

class Hip final : public Driver {
 public:
  Status open(int wantedOrdinal) {
    kind = "hip";
    launchEnd = driver::kHipLaunchEnd;
    LW_TRY(openLibrary("LANEWISE_HIP_LIBRARY", hipLibraries()));
    LANEWISE_HIP_CALLS(LANEWISE_BIND)
    LANEWISE_SHARED_CALLS(LANEWISE_BIND_HIP)
    LW_TRY(start(wantedOrdinal));

    own = wantedOrdinal < 0 ? LW_TRY(selected()) : wantedOrdinal;
    ordinal = static_cast<int>(own);
    driver::HipDeviceProperties properties{};
    LW_TRY(call(hipGetDevicePropertiesR0600, &properties, ordinal));
    facts = {.architecture = properties.gcnArchName.data(),
             .name = properties.name.data(),
             .units = properties.multiProcessorCount,
             .ldsBytes = properties.sharedMemPerBlock};
    return {};
  }

  [[nodiscard]] Result<Selection> selected() const override {
    int device = 0;
    LW_TRY(call(hipGetDevice, &device));
    return device;
  }

  [[nodiscard]] Status select(Selection selection) const override {
    return call(hipSetDevice, static_cast<int>(selection));
  }

  [[nodiscard]] Status allowDynamicLds(void* /*function*/, uint32_t /*bytes*/) const override {
    return {};
  }

  [[nodiscard]] Status encode(const TensorMapRequest& /*request*/,
                              driver::CudaTensorMap& /*map*/) const override {
    return badInput("HIP has no tensor maps");
  }

 private:
  LANEWISE_HIP_CALLS(LANEWISE_DECLARE)
};

class Cuda final : public Driver {
 public:
  ~Cuda() override {
    if (retained_) (void)call(cuDevicePrimaryCtxRelease_v2, device_);
  }

  Status open(int wantedOrdinal) {
    kind = "cuda";
    launchEnd = driver::kCudaLaunchEnd;
    LW_TRY(openLibrary("LANEWISE_CUDA_LIBRARY", std::vector<std::string>{"libcuda.so.1"}));
    LANEWISE_CUDA_CALLS(LANEWISE_BIND)
    LANEWISE_SHARED_CALLS(LANEWISE_BIND_CUDA)
    LW_TRY(start(wantedOrdinal));
    LW_TRY(chooseContext(wantedOrdinal));

    std::array<char, 256> name{};
    LW_TRY(call(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device_));
    const int major = LW_TRY(attribute(driver::kCudaComputeCapabilityMajor));
    const int minor = LW_TRY(attribute(driver::kCudaComputeCapabilityMinor));
    facts.architecture = fmt::format("sm_{}{}", major, minor);
    facts.name = name.data();
    facts.units = LW_TRY(attribute(driver::kCudaMultiprocessorCount));
    facts.ldsBytes = LW_TRY(attribute(driver::kCudaMaxSharedBytesPerBlock));
    return {};
  }

  [[nodiscard]] Result<Selection> selected() const override {
    void* context = nullptr;
    LW_TRY(call(cuCtxGetCurrent, &context));
    return reinterpret_cast<Selection>(context);
  }

  [[nodiscard]] Status select(Selection selection) const override {
    return call(cuCtxSetCurrent, std::bit_cast<void*>(selection));
  }

  [[nodiscard]] Status allowDynamicLds(void* function, uint32_t bytes) const override {
    return call(cuFuncSetAttribute, function, driver::kCudaMaxDynamicSharedBytes,
                static_cast<int>(bytes));
  }

  /// The zeros ask for no interleaving, and for zeros outside the tensor.
  [[nodiscard]] Status encode(const TensorMapRequest& request,
                              driver::CudaTensorMap& map) const override {
    constexpr std::array<uint32_t, kMaxTensorMapRank> kEveryElement = {1, 1, 1, 1, 1};
    return call(cuTensorMapEncodeTiled, &map, request.type, request.rank,
                std::bit_cast<void*>(request.address), request.sizes.data(), request.strides.data(),
                request.box.data(), kEveryElement.data(), 0, request.swizzle,
                driver::kCudaPromoteTo128Bytes, 0);
  }

 private:
  [[nodiscard]] Result<int> attribute(int which) const {
    int value = 0;
    LW_TRY(call(cuDeviceGetAttribute, &value, which, device_));
    return value;
  }

  /// The thread's context, or else the primary one, which CUDA's runtime and PyTorch use too.
  Status chooseContext(int wantedOrdinal) {
    own = wantedOrdinal < 0 ? LW_TRY(selected()) : 0;
    if (own != 0) {
      LW_TRY(call(cuCtxGetDevice, &device_));
    } else {
      void* context = nullptr;
      LW_TRY(call(cuDeviceGet, &device_, std::max(wantedOrdinal, 0)));
      LW_TRY(call(cuDevicePrimaryCtxRetain, &context, device_));
      own = reinterpret_cast<Selection>(context);
      retained_ = true;
    }
    ordinal = device_;
    return {};
  }

  LANEWISE_CUDA_CALLS(LANEWISE_DECLARE)
  int device_ = 0;
  bool retained_ = false;
};

template <class Vendor>
Result<std::unique_ptr<Driver>> open(int ordinal) {
  auto driver = std::make_unique<Vendor>();
  LW_TRY(driver->open(ordinal));
  return driver;
}

}  // namespace

Result<std::unique_ptr<Driver>> openHip(int ordinal) { return open<Hip>(ordinal); }
Result<std::unique_ptr<Driver>> openCuda(int ordinal) { return open<Cuda>(ordinal); }

}  // namespace lanewise

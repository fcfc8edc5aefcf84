// Compiles only if runtime/driver_api.h agrees with the vendor's own header: HIP's if
// __HIP_PLATFORM_AMD__ is defined, and else CUDA's. Running it checks what is not a constant.

#include <type_traits>

#include "runtime/driver_api.h"

namespace {

using namespace lanewise::driver;

/// Whether the two are passed alike: an enumeration is an integer, and a handle or address a word.
template <class Ours, class Theirs>
constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Pointee = std::remove_pointer_t<Ours>;
    if constexpr (std::is_void_v<Pointee>) {
      return true;
    } else {
      return alike<Pointee, std::remove_pointer_t<Theirs>>();
    }
  } else {
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class Status, class... Ours, class... Theirs>
constexpr bool agrees(int (* /*ours*/)(Ours...), Status (* /*theirs*/)(Theirs...)) {
  return alike<int, Status>() && (alike<Ours, Theirs>() && ...);
}

template <class Pointer>
bool is(Pointer pointer, uintptr_t value) {
  return reinterpret_cast<uintptr_t>(pointer) == value;
}

}  // namespace

#define CHECK(name, parameters) \
  static_assert(agrees(std::add_pointer_t<int parameters>(), name), #name);

#ifdef __HIP_PLATFORM_AMD__

// Hides the C++ overloads, which would make a function's address ambiguous.
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>

#define CHECK_SHARED(name, hip, cuda, parameters) CHECK(hip, parameters)
LANEWISE_HIP_CALLS(CHECK)

static_assert(HIP_VERSION_MAJOR >= 6);
static_assert(sizeof(HipDeviceProperties) == sizeof(hipDeviceProp_tR0600));
#define CHECK_FIELD(field)                                                                       \
  static_assert(offsetof(HipDeviceProperties, field) == offsetof(hipDeviceProp_tR0600, field) && \
                sizeof(HipDeviceProperties::field) == sizeof(hipDeviceProp_tR0600::field))
CHECK_FIELD(name);
CHECK_FIELD(sharedMemPerBlock);
CHECK_FIELD(multiProcessorCount);
CHECK_FIELD(gcnArchName);
static_assert(kNotCapturing == hipStreamCaptureStatusNone);
static_assert(kRelaxedCaptureMode == hipStreamCaptureModeRelaxed);

int main() {
  return !(is(HIP_LAUNCH_PARAM_BUFFER_POINTER, kLaunchBufferPointer) &&
           is(HIP_LAUNCH_PARAM_BUFFER_SIZE, kLaunchBufferSize) &&
           is(HIP_LAUNCH_PARAM_END, kHipLaunchEnd) && is(hipStreamPerThread, kPerThreadStream));
}

#else

#include <cuda.h>

#define CHECK_SHARED(name, hip, cuda, parameters) CHECK(cuda, parameters)
LANEWISE_CUDA_CALLS(CHECK)

static_assert(kNotCapturing == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(kRelaxedCaptureMode == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kCudaMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kCudaMaxSharedBytesPerBlock == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(kCudaComputeCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCudaComputeCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kCudaMaxDynamicSharedBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(sizeof(CudaTensorMap) == sizeof(CUtensorMap) &&
              alignof(CudaTensorMap) >= alignof(CUtensorMap));
static_assert(kCudaMapOfBytes == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(kCudaMapOfHalfWords == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(kCudaPromoteTo128Bytes == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
static_assert(CU_TENSOR_MAP_INTERLEAVE_NONE == 0 && CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE == 0);
static_assert(CU_TENSOR_MAP_SWIZZLE_NONE == 0 && CU_TENSOR_MAP_SWIZZLE_32B == 1 &&
              CU_TENSOR_MAP_SWIZZLE_64B == 2 && CU_TENSOR_MAP_SWIZZLE_128B == 3);

int main() {
  return !(is(CU_LAUNCH_PARAM_BUFFER_POINTER, kLaunchBufferPointer) &&
           is(CU_LAUNCH_PARAM_BUFFER_SIZE, kLaunchBufferSize) &&
           is(CU_LAUNCH_PARAM_END, kCudaLaunchEnd) && is(CU_STREAM_PER_THREAD, kPerThreadStream));
}

#endif

LANEWISE_SHARED_CALLS(CHECK_SHARED)

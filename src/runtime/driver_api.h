#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// What we use of libamdhip64 and libcuda, declared here so that building needs neither. The tests
// hold each signature, constant and offset against the vendors' headers. Every call returns 0 or an
// error code. A handle is a void*, and a device address a uint64_t.

namespace lanewise::driver {

/// X(our name, HIP's, CUDA's, parameters): the calls that the two have in common.
#define LANEWISE_SHARED_CALLS(X)                                                                 \
  X(init, hipInit, cuInit, (unsigned))                                                           \
  X(deviceCount, hipGetDeviceCount, cuDeviceGetCount, (int*))                                    \
  X(errorName, hipDrvGetErrorName, cuGetErrorName, (int, const char**))                          \
  X(errorText, hipDrvGetErrorString, cuGetErrorString, (int, const char**))                      \
  X(memoryInfo, hipMemGetInfo, cuMemGetInfo_v2, (size_t*, size_t*))                              \
  X(allocate, hipMalloc, cuMemAlloc_v2, (uint64_t*, size_t))                                     \
  X(release, hipFree, cuMemFree_v2, (uint64_t))                                                  \
  X(upload, hipMemcpyHtoD, cuMemcpyHtoD_v2, (uint64_t, const void*, size_t))                     \
  X(enqueueUpload, hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2,                                     \
    (uint64_t, const void*, size_t, void*))                                                      \
  X(download, hipMemcpyDtoH, cuMemcpyDtoH_v2, (void*, uint64_t, size_t))                         \
  X(fill, hipMemsetD8Async, cuMemsetD8Async, (uint64_t, unsigned char, size_t, void*))           \
  X(loadModule, hipModuleLoadData, cuModuleLoadData, (void**, const void*))                      \
  X(unloadModule, hipModuleUnload, cuModuleUnload, (void*))                                      \
  X(getFunction, hipModuleGetFunction, cuModuleGetFunction, (void**, void*, const char*))        \
  X(launch, hipModuleLaunchKernel, cuLaunchKernel,                                               \
    (void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, \
     void**))                                                                                    \
  X(synchronize, hipStreamSynchronize, cuStreamSynchronize, (void*))                             \
  X(synchronizeAll, hipDeviceSynchronize, cuCtxSynchronize, ())                                  \
  X(captureStatus, hipStreamIsCapturing, cuStreamIsCapturing, (void*, int*))                     \
  X(exchangeCaptureMode, hipThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode,  \
    (int*))                                                                                      \
  X(createEvent, hipEventCreateWithFlags, cuEventCreate, (void**, unsigned))                     \
  X(destroyEvent, hipEventDestroy, cuEventDestroy_v2, (void*))                                   \
  X(recordEvent, hipEventRecord, cuEventRecord, (void*, void*))                                  \
  X(waitForEvent, hipEventSynchronize, cuEventSynchronize, (void*))                              \
  X(elapsedMilliseconds, hipEventElapsedTime, cuEventElapsedTime, (float*, void*, void*))

/// X(name, parameters)
#define LANEWISE_HIP_CALLS(X) \
  X(hipGetDevice, (int*))     \
  X(hipSetDevice, (int))      \
  X(hipGetDevicePropertiesR0600, (void*, int))

#define LANEWISE_CUDA_CALLS(X)                                                              \
  X(cuDeviceGet, (int*, int))                                                               \
  X(cuDeviceGetName, (char*, int, int))                                                     \
  X(cuDeviceGetAttribute, (int*, int, int))                                                 \
  X(cuDevicePrimaryCtxRetain, (void**, int))                                                \
  X(cuDevicePrimaryCtxRelease_v2, (int))                                                    \
  X(cuCtxGetCurrent, (void**))                                                              \
  X(cuCtxSetCurrent, (void*))                                                               \
  X(cuCtxGetDevice, (int*))                                                                 \
  X(cuFuncSetAttribute, (void*, int, int))                                                  \
  X(cuTensorMapEncodeTiled, (void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, \
                             const uint32_t*, const uint32_t*, int, int, int, int))

/// CUtensorMap. CUDA 12 aligns it to 64 bytes, and CUDA 13 to 128.
struct alignas(128) CudaTensorMap {
  std::array<uint64_t, 16> opaque;
};

/// hipDeviceProp_tR0600, whose layout ROCm 6 and 7 share.
struct alignas(8) HipDeviceProperties {
  std::array<char, 256> name;
  std::array<char, 40> beforeSharedMemory;
  size_t sharedMemPerBlock;
  std::array<char, 84> beforeCount;
  int multiProcessorCount;
  std::array<char, 768> beforeArchitecture;
  std::array<char, 256> gcnArchName;
  std::array<char, 56> after;
};

/// The markers in a launch's `extra` list.
inline constexpr uintptr_t kLaunchBufferPointer = 1;
inline constexpr uintptr_t kLaunchBufferSize = 2;
inline constexpr uintptr_t kHipLaunchEnd = 3;
inline constexpr uintptr_t kCudaLaunchEnd = 0;

/// The stream handle that stands for another stream in each thread.
inline constexpr uintptr_t kPerThreadStream = 2;

/// The status of a stream that no graph is being captured from.
inline constexpr int kNotCapturing = 0;
/// The mode in which a thread may allocate or wait while a graph is being captured.
inline constexpr int kRelaxedCaptureMode = 2;

inline constexpr int kCudaMultiprocessorCount = 16;
inline constexpr int kCudaMaxSharedBytesPerBlock = 97;
inline constexpr int kCudaComputeCapabilityMajor = 75;
inline constexpr int kCudaComputeCapabilityMinor = 76;
inline constexpr int kCudaMaxDynamicSharedBytes = 8;

/// A tensor map's types of element, and its hint that the L2 should fetch 128 bytes at a time.
inline constexpr int kCudaMapOfBytes = 0, kCudaMapOfHalfWords = 1;
inline constexpr int kCudaPromoteTo128Bytes = 2;

}  // namespace lanewise::driver

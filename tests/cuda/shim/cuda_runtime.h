// The part of CUDA that native/cuda uses, for a C++ compiler and a CPU. For tests only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#define CUDART_VERSION 13000
#define __global__
#define __host__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x_ = 1) : x(x_), y(1), z(1) {}
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

// The line tells one barrier or shuffle from another, so that divergence shows.
void __syncthreads(int line = __builtin_LINE());
unsigned __ballot_sync(unsigned lanes, bool holds, int line = __builtin_LINE());

namespace shim {
uint64_t shuffle(unsigned lanes, uint64_t bits, int distance, int line);
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int distance, int line = __builtin_LINE()) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = shim::shuffle(lanes, bits, distance, line);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __ffs(int word) { return __builtin_ffs(word); }

// Each of the selector's four digits picks one of the eight bytes.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) word |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return word;
}

// The larger of each half.
inline unsigned __vmaxu2(unsigned a, unsigned b) {
  return ((a > b ? a : b) & 0xffff0000) | ((a << 16 > b << 16 ? a : b) & 0xffff);
}

enum cudaError_t : int {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoDevice = 100,
  cudaErrorInvalidDevice = 101,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorLaunchFailure = 719,
  cudaErrorStreamCaptureUnsupported = 900,
  cudaErrorStreamCaptureIsolation = 905,
  cudaErrorStreamCaptureImplicit = 906,
  cudaErrorInvalidClusterSize = 912,
};
enum {
  cudaDevAttrClusterLaunch,
  cudaEventDisableTiming,
  cudaLaunchAttributeClusterDimension,
  cudaMemAllocationTypePinned,
  cudaMemcpyDefault,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold,
};

enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };

using cudaStream_t = struct StreamHandle *;
using cudaEvent_t = struct Event *;
using cudaMemPool_t = struct Pool *;

struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int major, minor, memoryPoolsSupported;
};
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type, id;
  } location;
};
struct cudaFuncAttributes {
  int ptxVersion;
};
struct cudaLaunchAttribute {
  int id;
  struct {
    dim3 clusterDim;
  } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute *attrs;
  unsigned numAttrs;
};

const char *cudaGetErrorString(cudaError_t status);
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDevice(int *device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device);
cudaError_t cudaDeviceGetAttribute(int *value, int attribute, int device);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *properties);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int attribute, void *value);
cudaError_t cudaMalloc(void **memory, size_t size);
cudaError_t cudaMallocFromPoolAsync(void **memory, size_t size, cudaMemPool_t, cudaStream_t stream);
cudaError_t cudaFree(void *memory);
cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, cudaStream_t stream);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *status);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventDestroy(cudaEvent_t event);

namespace shim {

cudaError_t load();
cudaError_t launch(const cudaLaunchConfig_t &config, std::function<void()> kernel);
int ptx_version();
int max_cluster();

} // namespace shim

template <class Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *code, Kernel) {
  code->ptxVersion = shim::ptx_version();
  return shim::load();
}

template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialClusterSize(int *blocks, Kernel, const cudaLaunchConfig_t *) {
  *blocks = shim::max_cluster();
  return cudaSuccess;
}

template <class Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Arguments),
                               const Arguments &arguments) {
  static_assert(sizeof arguments <= 4096, "the limit on a kernel's parameters");
  return shim::launch(*config, [=] { kernel(arguments); });
}

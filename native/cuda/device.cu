// Devices, memory, streams and copies.
#include <cstring>

#include "host.cuh"
#include "walk.cuh"

namespace es {
namespace {

// Freed memory stays in the pool, up to this fraction of the device's, for the next result.
constexpr size_t POOL_FRACTION = 16;

// Gives null where the driver has no stream-ordered allocator, as on some virtual GPUs.
cudaError_t create_pool(int device, cudaMemPool_t *pool) {
  *pool = nullptr;
  cudaDeviceProp properties;
  ES_TRY(cudaGetDeviceProperties(&properties, device));
  if (!properties.memoryPoolsSupported) return cudaSuccess;
  cudaMemPoolProps wanted = {};
  wanted.allocType = cudaMemAllocationTypePinned;
  wanted.location.type = cudaMemLocationTypeDevice;
  wanted.location.id = device;
  ES_TRY(cudaMemPoolCreate(pool, &wanted));
  uint64_t kept = properties.totalGlobalMem / POOL_FRACTION;
  return cudaMemPoolSetAttribute(*pool, cudaMemPoolAttrReleaseThreshold, &kept);
}

constexpr auto pool_of = remembered<cudaMemPool_t, create_pool>;

struct StridedCopy {
  void *to;
  const void *from;
  int64_t count;
  es_cuda_walk to_walk, from_walk;
};

template <class Item> __global__ void copy_strided(const __grid_constant__ StridedCopy copy) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < copy.count; i += step)
    static_cast<Item *>(copy.to)[offset_of(copy.to_walk, i)] =
        static_cast<const Item *>(copy.from)[offset_of(copy.from_walk, i)];
}

using CopyKernel = void (*)(StridedCopy);

CopyKernel copy_kernel(int item_size) {
  switch (item_size) {
  case 1: return copy_strided<uint8_t>;
  case 2: return copy_strided<uint16_t>;
  case 4: return copy_strided<uint32_t>;
  case 8: return copy_strided<uint64_t>;
  default: return nullptr;
  }
}

void *as_pointer(uintptr_t address) { return reinterpret_cast<void *>(address); }

} // namespace
} // namespace es

using namespace es;

const char *es_cuda_message(int status) {
  return cudaGetErrorString(static_cast<cudaError_t>(status));
}

int es_cuda_versions(int *driver, int *runtime) {
  *runtime = CUDART_VERSION;
  return cudaDriverGetVersion(driver);
}

int es_cuda_current_device(int *device) { return cudaGetDevice(device); }

int es_cuda_describe(int device, es_cuda_device *description) {
  cudaDeviceProp properties;
  ES_TRY(cudaGetDeviceProperties(&properties, device));
  static_assert(sizeof description->name == sizeof properties.name);
  std::memcpy(description->name, properties.name, sizeof properties.name);
  description->major = properties.major;
  description->minor = properties.minor;
  description->memory = properties.totalGlobalMem;
  return cudaSuccess;
}

int es_cuda_allocate(int device, uintptr_t stream, size_t size, uintptr_t *address) {
  return on_device(device, [&] {
    cudaMemPool_t pool;
    ES_TRY(pool_of(device, &pool));
    void *memory;
    ES_TRY(pool ? cudaMallocFromPoolAsync(&memory, size, pool, as_stream(stream))
                : cudaMalloc(&memory, size));
    *address = reinterpret_cast<uintptr_t>(memory);
    return cudaSuccess;
  });
}

int es_cuda_free(int device, uintptr_t stream, uintptr_t address, int everywhere) {
  return on_device(device, [&] {
    cudaMemPool_t pool;
    ES_TRY(pool_of(device, &pool));
    if (pool && !everywhere) return cudaFreeAsync(as_pointer(address), as_stream(stream));
    ES_TRY(cudaDeviceSynchronize()); // cudaFree does not wait for users of a pool's memory
    return cudaFree(as_pointer(address));
  });
}

int es_cuda_wait(int device, uintptr_t stream, uintptr_t earlier) {
  return on_device(device, [&] {
    cudaEvent_t event;
    ES_TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    cudaError_t status = cudaEventRecord(event, as_stream(earlier));
    if (!status) status = cudaStreamWaitEvent(as_stream(stream), event, 0);
    const cudaError_t destroyed = cudaEventDestroy(event);
    return status ? status : destroyed;
  });
}

int es_cuda_is_capturing(int device, uintptr_t stream, int *capturing) {
  return on_device(device, [&] {
    cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
    const cudaError_t status = cudaStreamIsCapturing(as_stream(stream), &state);
    // That is the legacy stream's answer while a blocking stream captures.
    const bool another_captures = status == cudaErrorStreamCaptureImplicit;
    *capturing = !another_captures && state != cudaStreamCaptureStatusNone;
    return another_captures ? cudaSuccess : status;
  });
}

int es_cuda_copy(int device, uintptr_t stream, uintptr_t to, uintptr_t from, size_t size,
                 int finish) {
  return on_device(device, [&] {
    ES_TRY(cudaMemcpyAsync(as_pointer(to), as_pointer(from), size, cudaMemcpyDefault,
                           as_stream(stream)));
    return finish ? cudaStreamSynchronize(as_stream(stream)) : cudaSuccess;
  });
}

int es_cuda_load_strided_copy(int device, int item_size) {
  const CopyKernel kernel = copy_kernel(item_size);
  return kernel ? on_device(device, [&] { return load(kernel); }) : cudaErrorInvalidValue;
}

int es_cuda_copy_strided(int device, uintptr_t stream, uintptr_t to, const es_cuda_walk *to_walk,
                         uintptr_t from, const es_cuda_walk *from_walk, int64_t count,
                         int item_size) {
  constexpr int THREADS = 256, ITEMS_PER_THREAD = 4;
  const CopyKernel kernel = copy_kernel(item_size);
  if (!kernel) return cudaErrorInvalidValue;
  const Grid grid = {count / (THREADS * ITEMS_PER_THREAD) + 1, THREADS};
  const StridedCopy copy = {as_pointer(to), as_pointer(from), count, *to_walk, *from_walk};
  return on_device(device, [&] { return launch(kernel, grid, stream, copy); });
}

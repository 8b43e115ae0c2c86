// What the host code shares: checked calls, the choice of device, and launches.
#pragma once

#include <cuda_runtime.h>

#include <map>
#include <mutex>

#include "layout.cuh"
#include "library.h"

#define ES_TRY(call)                                                                               \
  do {                                                                                             \
    if (const cudaError_t failure = (call)) return failure;                                        \
  } while (false)

namespace es {

inline cudaStream_t as_stream(uintptr_t handle) { return reinterpret_cast<cudaStream_t>(handle); }

// Runs `work` with `device` current.
template <class Work> cudaError_t on_device(int device, Work work) {
  int previous;
  ES_TRY(cudaGetDevice(&previous));
  if (previous == device) return work();
  ES_TRY(cudaSetDevice(device));
  const cudaError_t status = work(), restored = cudaSetDevice(previous);
  return status ? status : restored;
}

// What `find` gives for the current device, which is `device`. It is found once.
template <class Value, cudaError_t (*find)(int, Value *)>
cudaError_t remembered(int device, Value *value) {
  static std::mutex mutex;
  static std::map<int, Value> known;
  const std::lock_guard<std::mutex> lock(mutex);
  if (!known.count(device)) {
    ES_TRY(find(device, value));
    known[device] = *value;
  }
  *value = known[device];
  return cudaSuccess;
}

// CUDA would otherwise load a kernel at its first launch, which may be in a graph's capture.
template <class... Kernels> cudaError_t load(Kernels... kernels) {
  cudaFuncAttributes code;
  cudaError_t status = cudaSuccess;
  ((status = status ? status : cudaFuncGetAttributes(&code, kernels)), ...);
  return status;
}

// Returns once `to`, on the host, holds the values.
template <class T> cudaError_t fetch(T *to, const T *from, size_t count, uintptr_t stream) {
  ES_TRY(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, as_stream(stream)));
  return cudaStreamSynchronize(as_stream(stream));
}

// Deals out a call's scratch memory. From the address 0, it only finds the size.
struct Workspace {
  uintptr_t address;
  size_t size = 0;

  template <class T> T *take(int64_t count) {
    const uintptr_t start = address + size;
    size += divide_up(count * sizeof(T), sizeof(uint64_t)) * sizeof(uint64_t);
    return reinterpret_cast<T *>(start);
  }
};

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_size = 0;
  int cluster = 1;
};

inline Grid one_thread_each(int64_t count) {
  return {divide_up(count, USUAL_THREADS), USUAL_THREADS};
}

// For teams that reduce values of the type T.
template <class T = float> Grid grid_for(const Layout &layout, int64_t rows) {
  return {divide_up(rows, layout.rows_per_block) * layout.chunks, layout.threads,
          2 * reduction_size(layout) * sizeof(T)};
}

// Gives `use` the grid in CUDA's terms.
template <class Use> cudaError_t configured(Grid grid, uintptr_t stream, Use use) {
  if (grid.blocks > INT32_MAX) return cudaErrorInvalidConfiguration;
  cudaLaunchAttribute cluster = {};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim.x = grid.cluster;
  cluster.val.clusterDim.y = cluster.val.clusterDim.z = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_size;
  config.stream = as_stream(stream);
  config.attrs = &cluster;
  config.numAttrs = grid.cluster > 1;
  return use(&config);
}

template <class Arguments>
cudaError_t launch(void (*kernel)(Arguments), Grid grid, uintptr_t stream,
                   const Arguments &arguments) {
  return configured(grid, stream, [&](const cudaLaunchConfig_t *config) {
    return cudaLaunchKernelEx(config, kernel, arguments);
  });
}

} // namespace es

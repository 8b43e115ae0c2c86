// The twin of native/cuda/intrinsics.cuh, which the include path puts in its place.
#pragma once

#include <cuda_runtime.h>

#define ES_DEVICE inline

namespace shim {
void *in_block(void *own, int rank);
}

namespace es {

float fast_exp2(float power);
float *shared_memory();
void cluster_arrive();
void cluster_wait();
inline void cluster_arrive_unordered() { cluster_arrive(); }

inline void store_16_bytes(void *global, const uint32_t (&words)[4]) {
  struct alignas(16) Words {
    uint32_t x, y, z, w;
  };
  *static_cast<Words *>(global) = {words[0], words[1], words[2], words[3]};
}

template <class T> T *in_block(T *own, int rank) {
  return static_cast<T *>(shim::in_block(own, rank));
}

} // namespace es

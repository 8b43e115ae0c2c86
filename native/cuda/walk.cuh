// Strided addressing, for masks and copies.
#pragma once

#include <intrinsics.cuh>

#include "library.h"

namespace es {

ES_DEVICE int64_t offset_of(const es_cuda_walk &walk, uint64_t index) {
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = walk.rank - 1; axis > 0; --axis) {
    const uint64_t size = walk.sizes[axis], above = index / size;
    offset += static_cast<int64_t>(index - above * size) * walk.strides[axis];
    index = above;
  }
  return offset + static_cast<int64_t>(index) * walk.strides[0];
}

} // namespace es

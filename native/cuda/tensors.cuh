// A call's operands, in the form that the kernels need.
#pragma once

#include <algorithm>

#include "parameters.cuh"

namespace es {

// Null for a role that no kernel takes.
inline Tensor *tensor_for(es_role role, Parameters *params) {
  switch (role) {
  case ES_INPUT: return &params->input;
  case ES_OUTPUT: return &params->output;
  case ES_MASK: return &params->mask;
  case ES_BIAS: return &params->bias;
  case ES_GRADIENT: return &params->gradient;
  case ES_INDICES: return &params->indices;
  case ES_TARGETS: return &params->targets;
  default: return nullptr;
  }
}

inline bool is_quantized(es_type type) { return type == ES_INT8 || type == ES_UINT8; }

// Of the types of reals and of a mask.
inline int item_size(es_type type) {
  return type == ES_FLOAT32 ? 4 : type == ES_FLOAT16 || type == ES_BFLOAT16 ? 2 : 1;
}

// Puts a dimension outside those that `walk` has so far, innermost first, or merges it with the
// last.
inline void add_outside(es_cuda_walk *walk, int64_t size, int64_t stride) {
  const int last = walk->rank - 1;
  if (last >= 0 && (walk->sizes[last] == 1 || stride == walk->sizes[last] * walk->strides[last])) {
    if (walk->sizes[last] == 1) walk->strides[last] = stride;
    walk->sizes[last] *= size;
  } else if (last < 0 || size > 1) {
    walk->sizes[walk->rank] = size;
    walk->strides[walk->rank++] = stride;
  }
}

// False if one of the operand's sizes reaches across an end of the rows. `strides` starts zeroed.
inline bool read_strides(const es_operand &operand, es_type type, size_t length, size_t inner,
                         Strides *strides) {
  if (operand.rank > ES_CUDA_MAX_RANK) return false;
  es_cuda_walk *walks[] = {&strides->rows, &strides->within};
  for (es_cuda_walk *walk : walks) add_outside(walk, 1, 0);
  size_t covered = 1;
  for (size_t axis = operand.rank; axis-- > 0;) {
    const size_t end = covered < inner ? inner : inner * length;
    const bool within = covered >= inner && covered < end;
    if (covered < end && covered * operand.shape[axis] > end) return false;
    add_outside(walks[within], operand.shape[axis], operand.strides[axis] / item_size(type));
    covered *= operand.shape[axis];
  }
  for (es_cuda_walk *walk : walks) {
    std::reverse(walk->sizes, walk->sizes + walk->rank);
    std::reverse(walk->strides, walk->strides + walk->rank);
  }
  return true;
}

// Fills a plan's parameters in for a call, whose kernel moves packs of `width`. False for an
// operand that the kernels do not take. `addresses` may be null, where nothing will run.
inline bool read_call(const es_cuda_call &call, const uintptr_t *addresses, int width,
                      Parameters *params) {
  params->rows = call.outer * params->inner;
  params->size = params->rows * params->length;
  for (size_t i = 0; i < call.operand_count; ++i) {
    const es_operand &operand = call.operands[i];
    Tensor *tensor = tensor_for(operand.role, params);
    if (!tensor) return false;
    const uintptr_t address = addresses ? addresses[i] : 0;
    tensor->data = reinterpret_cast<void *>(address);
    tensor->aligned = address % (width * item_size(tensor->type)) == 0;
    Strides *strides = operand.role == ES_MASK   ? &params->mask_strides
                       : operand.role == ES_BIAS ? &params->bias_strides
                                                 : nullptr;
    if (strides && !read_strides(operand, tensor->type, params->length, params->inner, strides))
      return false;
  }
  return params->rows > 0 && params->bias_strides.within.rank <= 1;
}

} // namespace es

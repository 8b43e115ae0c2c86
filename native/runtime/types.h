/* Facts about storage types, and arithmetic on sizes. */
#ifndef ES_RUNTIME_TYPES_H
#define ES_RUNTIME_TYPES_H

#include <stdbool.h>

#include "edgesoftmax.h"

/* A small build has only softmax and log-softmax, with one scale for a tensor and no mask or bias.
 * It defines each ES_WITH_ as 0 or 1, from its list of types. */
#ifndef ES_SMALL
#define ES_SMALL 0
#define ES_WITH_INT8 1
#define ES_WITH_UINT8 1
#define ES_WITH_INT16 1
#define ES_WITH_FLOAT32 1
#define ES_WITH_FLOAT16 1
#define ES_WITH_BFLOAT16 1
#define ES_WITH_FLOAT64 1
#endif

static inline bool es_is_built(es_type type) {
  return (ES_WITH_INT8 << ES_INT8 | ES_WITH_UINT8 << ES_UINT8 | ES_WITH_INT16 << ES_INT16 |
          ES_WITH_FLOAT32 << ES_FLOAT32 | ES_WITH_FLOAT16 << ES_FLOAT16 |
          ES_WITH_BFLOAT16 << ES_BFLOAT16 | ES_WITH_FLOAT64 << ES_FLOAT64) &
         1 << type;
}

/* The functions from here on take only these types. */
static inline bool es_is_real(es_type type) { return type >= ES_FLOAT64 && type <= ES_INT16; }

static inline size_t es_type_size(es_type type) {
  return type == ES_FLOAT64                    ? 8
         : type == ES_FLOAT32                  ? 4
         : type == ES_INT8 || type == ES_UINT8 ? 1
                                               : 2;
}

static inline bool es_is_quantized(es_type type) { return type >= ES_INT8; }

static inline bool es_is_float(es_type type) { return es_is_real(type) && !es_is_quantized(type); }

static inline int32_t es_type_min(es_type type) {
  return type == ES_INT8 ? INT8_MIN : type == ES_UINT8 ? 0 : INT16_MIN;
}

static inline int32_t es_type_max(es_type type) {
  return type == ES_INT8 ? INT8_MAX : type == ES_UINT8 ? UINT8_MAX : INT16_MAX;
}

/* The entry of `scales` and `zero_points` for element `index` of a per-channel tensor. */
static inline size_t es_channel_of(const es_tensor_info *info, size_t index) {
  return index / info->channel_stride % info->channels;
}

static inline size_t es_min(size_t a, size_t b) { return a < b ? a : b; }

static inline size_t es_max(size_t a, size_t b) { return a > b ? a : b; }

static inline size_t es_divide_up(size_t count, size_t unit) { return (count + unit - 1) / unit; }

static inline size_t es_round_up(size_t count, size_t unit) {
  return es_divide_up(count, unit) * unit;
}

#endif

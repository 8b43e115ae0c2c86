/* Reading a caller's struct, which may be that of an earlier release and so lack the last fields.
 */
#ifndef ES_RUNTIME_STRUCTS_H
#define ES_RUNTIME_STRUCTS_H

#include <string.h>

#include "types.h"

/* The last field that each struct had when it was first released. */
#define ES_FIRST_END_es_descriptor isa
#define ES_FIRST_END_es_tensor_info zero_points
#define ES_FIRST_END_es_groups epsilon
#define ES_FIRST_END_es_chain_rules weight_high
#define ES_FIRST_END_es_mask strides
#define ES_FIRST_END_es_call workspace
#define ES_FIRST_END_es_operand strides

/* Copies `given` to `copy`, a `type`, with 0 for the fields that it lacks. */
#define ES_READ_STRUCT(type, given, copy)                                                          \
  es_read_struct(given, copy, sizeof(type),                                                        \
                 offsetof(type, ES_FIRST_END_##type) + sizeof((copy)->ES_FIRST_END_##type))

/* For each run: `given` itself if it is whole, or else `copy`, or NULL for a size that is unknown.
 */
#define ES_WHOLE_STRUCT(type, given, copy)                                                         \
  ((given)->size == sizeof(type) ? (given) : ES_READ_STRUCT(type, given, copy) ? NULL : (copy))

static inline __attribute__((always_inline)) es_status es_read_struct(const void *given, void *copy,
                                                                      size_t size,
                                                                      size_t first_size) {
  const size_t given_size = *(const size_t *)given;
  if (given_size < first_size || given_size > size || given_size % sizeof(size_t))
    return ES_ERROR_STRUCT_SIZE;
  memset((char *)copy + first_size, 0, size - first_size);
  memcpy(copy, given, given_size);
  return ES_OK;
}

#endif

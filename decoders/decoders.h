/* Every decoder and encoder: es_decode_TYPE(stored) and es_encode_TYPE(value). */
#ifndef ES_DECODERS_H
#define ES_DECODERS_H

#include "bfloat16.h"
#include "float16.h"
#include "float32.h"
#include "float64.h"
#include "int16.h"
#include "int8.h"
#include "uint8.h"

/* X(name, es_type constant, C type of a stored value), for code that is stamped out for each type.
 */
#define ES_EACH_TYPE(X)                                                                            \
  X(float64, ES_FLOAT64, double)                                                                   \
  X(float32, ES_FLOAT32, float)                                                                    \
  X(float16, ES_FLOAT16, uint16_t)                                                                 \
  X(bfloat16, ES_BFLOAT16, uint16_t)                                                               \
  X(int8, ES_INT8, int8_t)                                                                         \
  X(uint8, ES_UINT8, uint8_t)                                                                      \
  X(int16, ES_INT16, int16_t)

#endif

/* float32 is stored as it is computed. */
#ifndef ES_DECODERS_FLOAT32_H
#define ES_DECODERS_FLOAT32_H

#include "common.h"

ES_CODEC float es_decode_float32(float stored) { return stored; }

ES_CODEC float es_encode_float32(float value) { return value; }

#endif

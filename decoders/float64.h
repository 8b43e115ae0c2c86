/* float64 is stored as it is computed. */
#ifndef ES_DECODERS_FLOAT64_H
#define ES_DECODERS_FLOAT64_H

#include "common.h"

ES_CODEC double es_decode_float64(double stored) { return stored; }

ES_CODEC double es_encode_float64(double value) { return value; }

#endif

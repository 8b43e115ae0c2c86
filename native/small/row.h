/* The compact kernels of small builds: softmax and log-softmax, one strided row at a time, with
 * no workspace. This is what they share. */
#ifndef ES_SMALL_ROW_H
#define ES_SMALL_ROW_H

#include "kernels/maths.h"
#include "kernels/rows/fixed_point/row_kernel.h"
#include "simd/storage.h"

#if ES_HAVE_HELIUM && __ARM_FEATURE_MVE & 2
#define ES_HAVE_HELIUM_FLOATS 1
#else
#define ES_HAVE_HELIUM_FLOATS 0
#endif

#define ES_WITH_Q8 (ES_WITH_INT8 || ES_WITH_UINT8)
#define ES_WITH_REALS (ES_WITH_INT16 || ES_WITH_FLOAT32 || ES_WITH_FLOAT16 || ES_WITH_BFLOAT16)

/* A gap is how far an entry lies below its row's maximum, in the input's own units. */
typedef struct es_row_constants {
  exp_gain exp;
  float gain;       /* from a gap to a logit */
  float sign;       /* of beta */
  float per_step;   /* from a real to the output's steps */
  float zero_point; /* the output's */
} es_row_constants;

/* A row's outputs are slope * t + offset, where t is the gap for log-softmax and else its exp. */
typedef struct es_line {
  float slope, offset;
} es_line;

extern const es_row_kernel es_small_q8, es_small_reals, es_small_q16, es_small_f32, es_helium_q8;

bool es_accepts_rows(const es_plan *plan, es_needs *needs);
es_status es_prepare_rows(es_plan *plan);

/* `rest` is the row's sum of exps, less the maximum's 1. */
es_line es_row_line(const es_plan *plan, float rest);

/* es_prepare_rows for 8-bit input. A byte XOR the result is its rank: the higher, the more
 * probable. */
uint8_t es_prepare_gaps(es_plan *plan);

/* For a plan whose state starts with prepared es_row_constants. */
float es_exp_of_gap(const es_plan *plan, int gap);

/* store_as, with no code for the types that the build leaves out. */
INLINE void store_built(es_type type, void *tensor, size_t index, float value) {
#define STORE(name, constant)                                                                      \
  if (es_is_built(constant) && type == constant) store_as(constant, tensor, index, value);
  EACH_STORED_TYPE(STORE)
#undef STORE
}

#endif

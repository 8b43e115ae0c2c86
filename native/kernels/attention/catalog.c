#include "planning.h"

#ifdef ES_BYTE_DOTS
#define DOTS "byte_dots"
#else
#define DOTS "word_dots"
static es_status prepare_reals(es_plan *plan) { return prepare_with(plan, &real_products, false); }
static const es_kernel reals = {"reals", true, accepts_any, prepare_reals, run_attention};
#endif

#ifdef SIMD_DOTS
static es_status prepare_integers(es_plan *plan) {
  return prepare_with(plan, &integer_products, false);
}
static const es_kernel integers = {DOTS, true, accepts_integers, prepare_integers, run_attention};

static es_status prepare_rounded(es_plan *plan) {
  return prepare_with(plan, &rounded_products, true);
}
static const es_kernel rounded = {"rounded_" DOTS, true, accepts_rounding, prepare_rounded,
                                  run_attention};
#endif

const es_kernel *const ES_KERNELS(attention)[] = {
#ifdef SIMD_DOTS
    &integers, &rounded,
#endif
#ifndef ES_BYTE_DOTS
    &reals,
#endif
    NULL};

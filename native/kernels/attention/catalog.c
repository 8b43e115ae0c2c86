#include "planning.h"

#ifdef ES_BYTE_DOTS

static es_status prepare_bytes(es_plan *plan) { return prepare_with(plan, &byte_products); }
static const es_kernel bytes = {"byte_dots", true, accepts_integers, prepare_bytes, run_attention};

const es_kernel *const ES_KERNELS(attention)[] = {&bytes, NULL};

#else

static es_status prepare_reals(es_plan *plan) { return prepare_with(plan, &real_products); }
static const es_kernel reals = {"reals", true, accepts_any, prepare_reals, run_attention};

#ifdef SIMD_DOTS
static es_status prepare_words(es_plan *plan) { return prepare_with(plan, &word_products); }
static const es_kernel words = {"word_dots", true, accepts_integers, prepare_words, run_attention};
#endif

const es_kernel *const ES_KERNELS(attention)[] = {
#ifdef SIMD_DOTS
    &words,
#endif
    &reals, NULL};

#endif

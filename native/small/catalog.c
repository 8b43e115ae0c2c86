/* The kernels of a small build: no groups, no gradients and nothing in double. */
#include "row.h"

/* A kernel that is written for lanes is built once, with Helium if the core has it. */
#define HELIUM_KERNELS                                                                             \
  (ES_HAVE_HELIUM * (ES_WITH_Q8 + ES_WITH_INT16) + ES_HAVE_HELIUM_FLOATS * ES_WITH_FLOAT32)

static const es_kernel *const dense[] = {
#if ES_HAVE_HELIUM && ES_WITH_Q8
    &es_helium_q8.kernel,
#endif
#if ES_WITH_INT16
    &es_small_q16.kernel,
#endif
#if ES_WITH_FLOAT32
    &es_small_f32.kernel,
#endif
#if ES_WITH_Q8
    &es_small_q8.kernel,
#endif
#if ES_WITH_REALS
    &es_small_reals.kernel,
#endif
    NULL};

const es_build es_dense_builds[] = {
#if ES_HAVE_HELIUM
    {dense, ES_CPU_HELIUM, false},
#endif
    {dense + HELIUM_KERNELS, 0, false},
    {0}};

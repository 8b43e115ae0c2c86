#include "dense.h"

const es_kernel *const ES_KERNELS(dense)[] = {
#if ES_REAL_BITS == 32 && defined(SIMD_BYTE_PARTS)
    &byte_tiles_kernel,
#elif ES_REAL_BITS == 64
    &channel_rows_kernel, /* which computes in float after all */
#endif
    &short_rows_kernel, &long_rows_kernel, &rows_kernel, &columns_kernel, NULL};

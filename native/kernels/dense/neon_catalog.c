#include "neon.h"

#ifdef TUNED_NEON
const es_kernel *const es_neon_tuned_kernels[] = {
#ifdef __aarch64__
    &es_neon_bytes_kernel,
#endif
    &es_neon_rests_kernel, NULL};
#endif

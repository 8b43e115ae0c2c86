/* Has the CPU claim AVX-512, and both kinds of VNNI if EMULATED_VNNI is set. */
#include_next <cpuid.h>
#include <stdlib.h>

#define __builtin_ia32_xgetbv(index) ~0u
#define __get_cpuid_count(leaf, subleaf, a, b, c, d)                                               \
  (*(a) = *(c) = getenv("EMULATED_VNNI") ? ~0u : 0, *(b) = ~0u, 1)

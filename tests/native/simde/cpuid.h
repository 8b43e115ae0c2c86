/* Has the CPU claim AVX-512. It lacks VNNI, so that the run has the 16-bit dot products. */
#include_next <cpuid.h>

#define __builtin_ia32_xgetbv(index) ~0u
#define __get_cpuid_count(leaf, subleaf, a, b, c, d) (*(a) = *(c) = 0, *(b) = ~0u, 1)

/* The features that an x86 CPU has and the system allows. This asks the CPU itself,
 * since not every compiler's library has what __builtin_cpu_supports needs. */
#ifndef ES_RUNTIME_X86_FEATURES_H
#define ES_RUNTIME_X86_FEATURES_H

#include <cpuid.h>

#include "cpu_features.h"

static inline bool es_has_bits(unsigned word, unsigned bits) { return (word & bits) == bits; }

__attribute__((target("xsave"))) static inline es_features es_read_cpu_features(void) {
  /* The registers that the system saves for each thread, in XCR0. */
  const unsigned saves_avx = 0x06, saves_avx512 = 0xe6;
  const unsigned avx_vnni = 1 << 4; /* which an older cpuid.h does not name */
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) ||
      !es_has_bits(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
    return 0;
  const unsigned saved = (unsigned)__builtin_ia32_xgetbv(0);
  if (!es_has_bits(saved, saves_avx) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
      !es_has_bits(b, bit_AVX2 | bit_BMI | bit_BMI2))
    return 0;

  es_features features = ES_CPU_AVX2;
  if (es_has_bits(saved, saves_avx512) &&
      es_has_bits(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
    features |= ES_CPU_AVX512 | (c & bit_AVX512VNNI ? ES_CPU_AVX512_VNNI : 0);
  const unsigned last_subleaf = a;
  if (last_subleaf >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & avx_vnni)
    features |= ES_CPU_AVX_VNNI;
  return features;
}

#endif

/* The features of an Arm CPU. Linux tells them; elsewhere they are those that the compiler assumes.
 */
#ifndef ES_RUNTIME_ARM_FEATURES_H
#define ES_RUNTIME_ARM_FEATURES_H

#include "cpu_features.h"

#ifdef __linux__
#include <sys/auxv.h>
#endif

#ifdef __aarch64__
static inline es_features es_read_cpu_features(void) {
  es_features features = ES_CPU_NEON; /* the 64-bit ABI itself uses its registers */
#ifdef __ARM_FEATURE_DOTPROD          /* as on every Mac */
  features |= ES_CPU_NEON_DOT;
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
  features |= ES_CPU_NEON_I8MM;
#endif
#ifdef __linux__
  if (getauxval(AT_HWCAP) & 1ul << 20 /* HWCAP_ASIMDDP */) features |= ES_CPU_NEON_DOT;
  if (getauxval(AT_HWCAP2) & 1ul << 13 /* HWCAP2_I8MM */) features |= ES_CPU_NEON_I8MM;
#endif
  return features;
}

#else
/* Fused multiply-add and the float16 conversions came with VFPv4, which a Cortex-A9 lacks. */
static inline es_features es_read_cpu_features(void) {
  const unsigned long needed = 1ul << 12 /* HWCAP_NEON */ | 1ul << 16 /* HWCAP_VFPv4 */;
  return (getauxval(AT_HWCAP) & needed) == needed ? ES_CPU_NEON : 0;
}
#endif

#endif

/* The features of an Arm CPU: those that the compiler assumes, and those that the system tells. */
#ifndef ES_RUNTIME_ARM_FEATURES_H
#define ES_RUNTIME_ARM_FEATURES_H

#include "cpu_features.h"

#ifdef __linux__
#include <sys/auxv.h>
#elif defined(_WIN32)
#include <windows.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>

static inline bool es_system_says(const char *name) {
  int value = 0;
  return !sysctlbyname(name, &value, &(size_t){sizeof value}, NULL, 0) && value;
}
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
#ifdef __linux__ /* and so Android */
  if (getauxval(AT_HWCAP) & 1ul << 20 /* HWCAP_ASIMDDP */) features |= ES_CPU_NEON_DOT;
  if (getauxval(AT_HWCAP2) & 1ul << 13 /* HWCAP2_I8MM */) features |= ES_CPU_NEON_I8MM;
#elif defined(_WIN32) /* PF_ARM_V82_DP_ and PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE, which older    \
                         headers lack */
  if (IsProcessorFeaturePresent(43)) features |= ES_CPU_NEON_DOT;
  if (IsProcessorFeaturePresent(66)) features |= ES_CPU_NEON_I8MM;
#elif defined(__APPLE__)
  if (es_system_says("hw.optional.arm.FEAT_DotProd")) features |= ES_CPU_NEON_DOT;
  if (es_system_says("hw.optional.arm.FEAT_I8MM")) features |= ES_CPU_NEON_I8MM;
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

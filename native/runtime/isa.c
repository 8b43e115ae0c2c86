#include "isa.h"

#include "platform.h"

#if defined(ES_HAVE_AVX2) || defined(ES_HAVE_NEON)
#ifdef ES_HAVE_AVX2
#include "x86_features.h"
#else
#include "arm_features.h"
#endif

/* Read once, since cpuid takes microseconds in a virtual machine. */
static es_features cpu_features(void) {
  static _Atomic int features = -1;
  if (features < 0) features = es_read_cpu_features();
#ifdef ES_HAVE_AVX512
  return (es_features)features;
#else
  return (es_features)features & ~(ES_CPU_AVX512 | ES_CPU_AVX512_VNNI);
#endif
}

#else /* a build with Helium is for one core, and any other has no vector kernels */
static es_features cpu_features(void) { return ES_HAVE_HELIUM ? ES_CPU_HELIUM : 0; }
#endif

#define WITH_AVX2 (ES_CPU_AVX2 | ES_CPU_AVX_VNNI)

/* An es_isa is a caller's name for the features that kernels may use. The best is last. */
static const struct isa {
  es_features needs, allows;
} isas[] = {[ES_ISA_DEFAULT] = {0, 0},
            [ES_ISA_SCALAR] = {0, 0},
            [ES_ISA_AVX2] = {ES_CPU_AVX2, WITH_AVX2},
            [ES_ISA_AVX512] = {ES_CPU_AVX512, WITH_AVX2 | ES_CPU_AVX512 | ES_CPU_AVX512_VNNI},
            [ES_ISA_NEON] = {ES_CPU_NEON, ES_CPU_NEON | ES_CPU_NEON_DOT | ES_CPU_NEON_I8MM},
            [ES_ISA_HELIUM] = {ES_CPU_HELIUM, ES_CPU_HELIUM}};

#define LAST_ISA ((es_isa)(sizeof isas / sizeof *isas - 1))

static bool is_known(es_isa isa) { return isa >= ES_ISA_SCALAR && isa <= LAST_ISA; }

int es_isa_supported(es_isa isa) { return is_known(isa) && !(isas[isa].needs & ~cpu_features()); }

/* The names stand apart, so that firmware which shows none does not link them. */
const char *es_isa_name(es_isa isa) {
  static const char names[LAST_ISA + 1][8] = {"unknown", "scalar", "avx2",
                                              "avx512",  "neon",   "helium"};
  return names[is_known(isa) ? isa : ES_ISA_DEFAULT];
}

es_status es_isa_default(es_isa *isa) {
  if (!isa) return ES_ERROR_NULL;
  const char *wanted = es_environment("EDGESOFTMAX_ISA");
  for (es_isa candidate = LAST_ISA; candidate >= ES_ISA_SCALAR; candidate--) {
    if (wanted && *wanted && strcmp(wanted, es_isa_name(candidate)) != 0) continue;
    if (!es_isa_supported(candidate)) continue;
    *isa = candidate;
    return ES_OK;
  }
  return ES_ERROR_ISA;
}

bool es_try_kernels(es_plan *plan, const es_kernel *const *kernels, es_needs *needs) {
  for (; *kernels; kernels++) {
    *needs = (es_needs){0};
    if ((*kernels)->accepts(plan, needs)) break;
  }
  return (plan->kernel = *kernels);
}

bool es_try_builds(es_plan *plan, const es_build *builds, bool in_double, es_needs *needs) {
  const es_features usable = cpu_features() & isas[plan->descriptor.isa].allows;
  for (; builds->kernels; builds++)
    if (builds->in_double == in_double && !(builds->features & ~usable) &&
        es_try_kernels(plan, builds->kernels, needs))
      return true;
  return false;
}

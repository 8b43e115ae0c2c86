#include "isa.h"

#include <string.h>

#include "platform.h"

typedef struct target {
  bool (*runs_here)(void);
  const es_catalog *f32, *f64;
} target;

#define CATALOGS(isa) extern const es_catalog es_catalog_##isa##_f32, es_catalog_##isa##_f64
#define TARGET(isa) {has_##isa, &es_catalog_##isa##_f32, &es_catalog_##isa##_f64}

CATALOGS(scalar);
static bool has_scalar(void) { return true; }

#ifdef ES_HAVE_AVX2
#include "x86_features.h"
CATALOGS(avx2);
static bool has_avx2(void) { return es_cached_x86_level() >= ES_X86_AVX2; }
#endif

#ifdef ES_HAVE_AVX512
CATALOGS(avx512);
static bool has_avx512(void) { return es_cached_x86_level() >= ES_X86_AVX512; }
bool es_has_byte_dots(void) { return es_cached_x86_level() >= ES_X86_VNNI; }
#endif

#if defined(ES_HAVE_NEON) && defined(__aarch64__)
CATALOGS(neon);
static bool has_neon(void) { return true; } /* the 64-bit ABI itself uses its registers */
#if defined(__ARM_FEATURE_DOTPROD)          /* as on every Mac */
bool es_has_byte_dots(void) { return true; }
#elif defined(__linux__)
#include <sys/auxv.h>
bool es_has_byte_dots(void) { return getauxval(AT_HWCAP) & 1ul << 20 /* HWCAP_ASIMDDP */; }
#endif

#elif defined(ES_HAVE_NEON)
#include <sys/auxv.h>
/* 32-bit NEON has no doubles. */
extern const es_catalog es_catalog_neon_f32;
#define es_catalog_neon_f64 es_catalog_scalar_f64
/* Fused multiply-add and the float16 conversions came with VFPv4, which a Cortex-A9 lacks. */
static bool has_neon(void) {
  const unsigned long needed = 1ul << 12 /* HWCAP_NEON */ | 1ul << 16 /* HWCAP_VFPv4 */;
  return (getauxval(AT_HWCAP) & needed) == needed;
}
#endif

#if ES_HAVE_HELIUM
extern const es_catalog es_catalog_helium_f32;
#define es_catalog_helium_f64 es_catalog_scalar_f64
static bool has_helium(void) { return true; } /* a build for bare metal is for one core */
#endif

/* The best is last. */
static const target targets[ES_ISA_HELIUM + 1] = {
    [ES_ISA_SCALAR] = TARGET(scalar),
#ifdef ES_HAVE_AVX2
    [ES_ISA_AVX2] = TARGET(avx2),
#endif
#ifdef ES_HAVE_AVX512
    [ES_ISA_AVX512] = TARGET(avx512),
#endif
#ifdef ES_HAVE_NEON
    [ES_ISA_NEON] = TARGET(neon),
#endif
#if ES_HAVE_HELIUM
    [ES_ISA_HELIUM] = TARGET(helium),
#endif
};

static bool is_known(es_isa isa) { return isa >= ES_ISA_SCALAR && isa <= ES_ISA_HELIUM; }

int es_isa_supported(es_isa isa) {
  return is_known(isa) && targets[isa].runs_here && targets[isa].runs_here();
}

const char *es_isa_name(es_isa isa) {
  static const char *const names[] = {"unknown", "scalar", "avx2", "avx512", "neon", "helium"};
  return names[is_known(isa) ? isa : 0];
}

es_status es_isa_default(es_isa *isa) {
  if (!isa) return ES_ERROR_NULL;
  const char *wanted = es_environment("EDGESOFTMAX_ISA");
  for (es_isa candidate = ES_ISA_HELIUM; candidate >= ES_ISA_SCALAR; candidate--) {
    if (wanted && *wanted && strcmp(wanted, es_isa_name(candidate)) != 0) continue;
    if (!es_isa_supported(candidate)) continue;
    *isa = candidate;
    return ES_OK;
  }
  return ES_ERROR_ISA;
}

const es_catalog *es_isa_catalog(es_isa isa, bool in_double) {
  return in_double ? targets[isa].f64 : targets[isa].f32;
}

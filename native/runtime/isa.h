/* Which instruction sets this build and this CPU have. */
#ifndef ES_RUNTIME_ISA_H
#define ES_RUNTIME_ISA_H

#include "plan.h"

/* Helium, with or without its floating-point half. Only small builds have kernels for it. */
#if ES_SMALL && defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)
#define ES_HAVE_HELIUM 1
#else
#define ES_HAVE_HELIUM 0
#endif

/* Whether the CPU has dot products of bytes: VNNI beside AVX-512, or those of Armv8.2. */
bool es_has_byte_dots(void);

/* The kernels of a supported instruction set, in float or in double. */
const es_catalog *es_isa_catalog(es_isa isa, bool in_double);

#endif

/* Which instruction sets this build and this CPU have. */
#ifndef ES_RUNTIME_ISA_H
#define ES_RUNTIME_ISA_H

#include "plan.h"

/* The kernels of a supported instruction set, in float or in double. */
const es_catalog *es_isa_catalog(es_isa isa, bool in_double);

#endif

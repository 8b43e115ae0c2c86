/* Choosing a kernel that this CPU can run. */
#ifndef ES_RUNTIME_ISA_H
#define ES_RUNTIME_ISA_H

#include "plan.h"

/* Gives the plan the first of `kernels` that accepts it, if any. The list ends in NULL. */
bool es_try_kernels(es_plan *plan, const es_kernel *const *kernels, es_needs *needs);

/* Likewise, from the builds of that precision which the CPU and the plan's `isa` allow. */
bool es_try_builds(es_plan *plan, const es_build *builds, bool in_double, es_needs *needs);

#endif

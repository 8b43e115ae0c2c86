/* Quantizing and dequantizing, as their kernels see them. */
#ifndef ES_OPS_CONVERSION_H
#define ES_OPS_CONVERSION_H

#include "runtime/plan.h"

extern const es_build es_conversion_builds[]; /* from kernels/conversion */

static inline size_t es_element_count(const es_job *job) {
  return job->outer * job->plan->descriptor.length * job->plan->descriptor.inner;
}

/* Whether it quantizes, and first rounds each quotient to float32. */
static inline bool es_divides_in_float32(const es_plan *plan) {
  return plan->descriptor.quotient == ES_FLOAT32;
}

#endif

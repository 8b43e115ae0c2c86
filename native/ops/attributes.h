/* The fields of es_descriptor that only some operations take. */
#ifndef ES_OPS_ATTRIBUTES_H
#define ES_OPS_ATTRIBUTES_H

#include <math.h>

#include "runtime/types.h"

enum {
  ES_TAKES_BETA = 1,
  ES_TAKES_K = 2,
  ES_TAKES_GROUPS = 4,
  ES_TAKES_RULES = 8,
  ES_TAKES_ACTIVATION = 16,
  ES_TAKES_EPSILON = 32
};

/* Refuses any that are set but not `taken`, since ignoring one would give a wrong result. */
static inline es_status es_check_attributes(const es_descriptor *d, unsigned taken) {
  if (d->mode != ES_MODE_ACCURATE && d->mode != ES_MODE_TFLITE) return ES_ERROR_DESCRIPTOR;
  if (d->k && !(taken & ES_TAKES_K)) return ES_ERROR_DESCRIPTOR;
  if (d->activation && !(taken & ES_TAKES_ACTIVATION)) return ES_ERROR_DESCRIPTOR;
  if (d->epsilon != 0 && !(taken & ES_TAKES_EPSILON)) return ES_ERROR_DESCRIPTOR;
  if (d->rules && !(taken & ES_TAKES_RULES)) return ES_ERROR_RULES;
  if (d->groups && !(taken & ES_TAKES_GROUPS)) return ES_ERROR_UNSUPPORTED;
  if (!(taken & ES_TAKES_BETA)) return d->beta == 0 || d->beta == 1 ? ES_OK : ES_ERROR_BETA;
  /* A field that is forgotten is 0, so that must be asked for. */
  if (d->beta == 0) return d->allows_zero_beta ? ES_OK : ES_ERROR_BETA;
  return fabs(d->beta) >= 1e-30 && fabs(d->beta) <= 1e30 ? ES_OK : ES_ERROR_BETA;
}

#endif

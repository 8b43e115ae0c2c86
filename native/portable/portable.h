/* Kernels in plain C, compiled once whatever the instruction set. */
#ifndef ES_PORTABLE_H
#define ES_PORTABLE_H

#include "runtime/plan.h"

/* ES_MODE_TFLITE; ends in NULL. */
extern const es_kernel *const es_tflite_kernels[];

/* Per-channel input whose rounding to double would break the contract. */
extern const es_kernel es_per_channel_kernel;

#endif

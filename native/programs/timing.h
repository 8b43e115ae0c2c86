/* Timing by the C library's clock, which bare metal may lack. */
#ifndef ES_PROGRAMS_TIMING_H
#define ES_PROGRAMS_TIMING_H

#include <math.h>
#include <time.h>

#include "edgesoftmax.h"

#define TIMING_TICKS (CLOCKS_PER_SEC / 50)

static inline double seconds_per_run(const es_plan *plan, size_t outer, const void *input,
                                     void *output, void *workspace) {
  for (unsigned long runs = 1;; runs *= 4) {
    clock_t start = clock();
    for (unsigned long i = 0; i < runs; i++) es_run(plan, outer, input, output, NULL, workspace);
    clock_t ticks = clock() - start;
    if (start == (clock_t)-1) return NAN;
    if (ticks >= TIMING_TICKS) return (double)ticks / CLOCKS_PER_SEC / (double)runs;
  }
}

#endif

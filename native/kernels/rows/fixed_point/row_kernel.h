/* Kernels in plain C that do one row at a time. */
#ifndef ES_ROW_KERNEL_H
#define ES_ROW_KERNEL_H

#include "ops/rows.h"

/* `run_row` does the elements from `first` on, `inner` apart. */
typedef struct es_row_kernel {
  es_kernel kernel;
  void (*run_row)(const es_plan *plan, const void *input, void *output, size_t first);
} es_row_kernel;

void es_run_rows(const es_job *job);

#define ES_ROW_KERNEL(family_, accepts_, prepare_, run_row_)                                       \
  {{.family = family_, .accepts = accepts_, .prepare = prepare_, .run = es_run_rows}, run_row_}

#endif

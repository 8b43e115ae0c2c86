/* Running the job's operation on a task. */
#ifndef ES_KERNELS_GROUPED_FINISH_H
#define ES_KERNELS_GROUPED_FINISH_H

#include "task.h"

/* The scratch memory for tasks whose scattered groups and columns make at most so many entries. */
#define task_scratch_size ES_NAME(task_scratch_size)
size_t task_scratch_size(const es_plan *plan, size_t scattered_entries);

#define run_task ES_NAME(run_task)
void run_task(const task *t, void *scratch);

#endif

/* The contract between the runtime and the kernels. */
#ifndef ES_RUNTIME_PLAN_H
#define ES_RUNTIME_PLAN_H

#include "groups.h"
#include "mask.h"
#include "types.h"

/* Of a plan, its state, the shared workspace and each thread's part of the workspace. */
#define ES_ALIGNMENT 64

/* The bytes that a kernel asks for. */
typedef struct es_needs {
  size_t state;  /* in the plan: tables and constants */
  size_t shared; /* in the workspace, once */
  size_t thread; /* in the workspace, for each thread */
} es_needs;

/* One run's checked arguments. The tensor is never empty. */
typedef struct es_job {
  const es_plan *plan;
  size_t outer;
  const void *input;
  void *output;
  const void *gradient;     /* es_run_grad: that of the forward output */
  void *indices;            /* es_run_top_k */
  const es_mask_view *mask; /* or NULL */
  char *workspace;          /* the shared part, then the threads' */
} es_job;

typedef struct es_kernel {
  const char *family; /* the part of its name between type and instruction set */
  bool takes_mask;
  /* Whether it does this job, and if so what it needs. Only the plan's arguments are set yet. */
  bool (*accepts)(const es_plan *plan, es_needs *needs);
  /* Fills plan->state. */
  es_status (*prepare)(es_plan *plan);
  /* Rounds to nearest and flushes denormals, whatever the caller's floating-point mode. */
  void (*run)(const es_job *job);
} es_kernel;

struct es_plan {
  es_descriptor descriptor; /* with `isa` and `threads` settled */
  es_tensor_info input, output;
  es_survey survey; /* of descriptor.groups, which may be read only until `prepare` returns */
  const es_kernel *kernel;
  void *state;
  size_t input_slab, output_slab; /* bytes for each unit of `outer` */
  size_t shared_workspace, thread_workspace, workspace_size;
  void *allocation; /* NULL in caller-owned memory */
  char name[48];
};

/* The kernels of one instruction set and precision. Each list ends in NULL; the first to accept
 * a plan gets it. */
typedef struct es_catalog {
  const es_kernel *const *dense, *const *gradient, *const *grouped;
} es_catalog;

/* Whether the job needs double arithmetic, and so the 64-bit catalog. */
bool es_needs_double(const es_plan *plan);

/* The scratch memory of one thread, numbered from 0. */
static inline void *es_scratch(const es_job *job, size_t thread) {
  return job->workspace + job->plan->shared_workspace + thread * job->plan->thread_workspace;
}

/* Does the tasks from `first` up to `end`; the meaning of a task is the kernel's own. */
typedef void es_range_fn(const es_job *job, size_t first, size_t end, void *scratch);

/* Less work than this costs more to hand to another thread than it saves. */
#define ES_ELEMENTS_PER_THREAD 32768

/* Does `tasks` tasks of about `elements` elements each, on as many of the plan's threads as pay. */
void es_parallel(const es_job *job, es_range_fn *function, size_t tasks, size_t elements);

#endif

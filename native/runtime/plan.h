/* The contract between the runtime and the kernels. */
#ifndef ES_RUNTIME_PLAN_H
#define ES_RUNTIME_PLAN_H

#include <string.h>

#include "cpu_features.h"
#include "operation.h"

/* Of a plan, its state, the shared workspace and each thread's part of the workspace. */
#define ES_ALIGNMENT 64

#define ES_MAX_THREADS 256

/* The bytes that a kernel asks for. */
struct es_needs {
  size_t state;  /* in the plan: tables and constants */
  size_t shared; /* in the workspace, once */
  size_t thread; /* in the workspace, for each thread */
};

/* Room for a struct of an operation's own. */
#define ES_ROOM(size)                                                                              \
  union {                                                                                          \
    double alignment;                                                                              \
    char bytes[size];                                                                              \
  }
typedef ES_ROOM(ES_SMALL ? 1 : 192) es_parameters; /* in a plan */
typedef ES_ROOM(ES_SMALL ? 1 : 2304) es_arguments; /* in a run */

/* One run's checked arguments. The input is never empty. */
struct es_job {
  const es_plan *plan;
  size_t outer;
  const void *data[ES_ROLES]; /* of the operands that it has */
  const void *input;          /* two of those again, as every kernel takes them */
  void *output;
  char *workspace; /* the shared part, then the threads' */
#if !ES_SMALL
  void *arguments;    /* what the operation's `read_operands` found */
  es_status *status;  /* for a fault that only the kernel can find; it then writes nothing */
  const es_job *next; /* another on the same input, if its kernel takes several; or NULL */
  const es_lent_threads *lent; /* NULL for the pool */
#endif
};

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

/* A folder's kernels, as compiled for one instruction set and precision. A list of builds has the
 * best first, and ends in one without kernels. */
typedef struct es_build {
  const es_kernel *const *kernels; /* ends in NULL; the first to accept a plan gets it */
  es_features features;            /* that the CPU must have */
  bool in_double;
} es_build;

struct es_plan {
  es_descriptor descriptor;      /* with `isa` and `threads` settled */
  const es_operation *operation; /* for its roles and flags, see es_operation_of */
  es_role_set roles; /* of a run's operands, less those that are `per_run`; likewise es_roles_of */
  es_type types[ES_ROLES];
  size_t outer_strides[ES_ROLES]; /* the bytes of a required operand for each unit of `outer` */
  es_tensor_info input, output;
  const es_kernel *kernel;
  void *state;
  size_t shared_workspace, thread_workspace, workspace_size;
  void *allocation; /* NULL in caller-owned memory */
#if !ES_SMALL
  es_parameters parameters;
  char name[48];
#endif
};

/* A small build's operations all have these roles and flags. With them as constants, the compiler
 * drops the code for any others. */
static inline const es_operation *es_operation_of(const es_plan *plan) {
  static const es_operation small = {
      .reads = ES_ROLE(ES_INPUT), .writes = ES_ROLE(ES_OUTPUT), .in_place = true};
  return ES_SMALL ? &small : plan->operation;
}

static inline es_role_set es_roles_of(const es_plan *plan) {
  return ES_SMALL ? ES_INPUT_AND_OUTPUT : plan->roles;
}

static inline bool es_has_role(const es_plan *plan, es_role role) {
  return es_roles_of(plan) & ES_ROLE(role);
}

static inline bool es_has_elements(const es_job *job) {
  return job->outer && job->plan->outer_strides[ES_INPUT];
}

/* Stores to a tensor of float32 or float64. */
static inline void es_store_wide_float(es_type type, void *tensor, size_t index, double value) {
  if (type == ES_FLOAT32)
    memcpy((char *)tensor + index * sizeof(float), &(float){(float)value}, sizeof(float));
  else
    memcpy((char *)tensor + index * sizeof value, &value, sizeof value);
}

/* From a tensor of int32 or int64. */
static inline int64_t es_load_position(es_type type, const void *tensor, size_t index) {
  int32_t narrow;
  int64_t wide;
  if (type == ES_INT32)
    return memcpy(&narrow, (const char *)tensor + index * sizeof narrow, sizeof narrow), narrow;
  return memcpy(&wide, (const char *)tensor + index * sizeof wide, sizeof wide), wide;
}

/* Of a real type or an integer one. */
static inline size_t es_item_size(es_type type) {
  if (ES_SMALL || es_is_real(type)) return es_type_size(type);
  return type == ES_UINT16 ? 2 : type == ES_INT32 || type == ES_UINT32 ? 4 : 8;
}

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

/* Likewise, on job->lent. */
void es_parallel_on_lent(const es_job *job, es_range_fn *function, size_t tasks, size_t elements);

#endif

/* The contract between the runtime and the kernels. */
#ifndef ES_RUNTIME_PLAN_H
#define ES_RUNTIME_PLAN_H

#include <string.h>

#include "groups.h"
#include "ops/operation.h"
#include "view.h"

/* Of a plan, its state, the shared workspace and each thread's part of the workspace. */
#define ES_ALIGNMENT 64

/* The bytes that a kernel asks for. */
typedef struct es_needs {
  size_t state;  /* in the plan: tables and constants */
  size_t shared; /* in the workspace, once */
  size_t thread; /* in the workspace, for each thread */
} es_needs;

/* One run's checked arguments. The tensor is never empty. */
struct es_job {
  const es_plan *plan;
  size_t outer;
  const void *data[ES_ROLES]; /* set for the operands that are in C order */
  const void *input;          /* two of those again, as every kernel takes them */
  void *output;
  const es_view *mask, *bias; /* or NULL */
  char *workspace;            /* the shared part, then the threads' */
#if !ES_SMALL
  size_t previous_count; /* for each row */
  es_status *status;     /* for a fault that only the kernel can find; it then writes nothing */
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

struct es_plan {
  es_descriptor descriptor;      /* with `isa` and `threads` settled */
  const es_operation *operation; /* read it through es_operation_of */
  es_role_set roles;             /* of its operands, less any mask; likewise es_roles_of */
  es_type types[ES_ROLES];
  size_t outer_strides[ES_ROLES]; /* the bytes for each unit of `outer`, unless strided */
  es_tensor_info input, output;
#if !ES_SMALL
  es_tensor_info keys, values;
  es_chain_rules rules; /* in place of descriptor.rules; its size is 0 for none */
#endif
  es_survey survey; /* of descriptor.groups, which may be read only until `prepare` returns */
  const es_kernel *kernel;
  void *state;
  size_t shared_workspace, thread_workspace, workspace_size;
  void *allocation; /* NULL in caller-owned memory */
  char name[48];
};

/* The kernels of one instruction set and precision. Each list ends in NULL; the first to accept
 * a plan gets it. */
typedef struct es_catalog {
  const es_kernel *const *lists[ES_SMALL ? ES_DENSE + 1 : ES_LISTS];
} es_catalog;

/* A small build has only softmax and log-softmax. With their rules as constants, the compiler
 * drops the code for all others. */
static inline const es_operation *es_operation_of(const es_plan *plan) {
  static const es_operation softmax = {ES_SOFTMAX_RULES};
  return ES_SMALL ? &softmax : plan->operation;
}

static inline es_role_set es_roles_of(const es_plan *plan) {
  return ES_SMALL ? ES_ROLE(ES_INPUT) | ES_ROLE(ES_OUTPUT) : plan->roles;
}

static inline bool es_has_bias(const es_plan *plan) { return es_roles_of(plan) & ES_ROLE(ES_BIAS); }

static inline bool es_has_elements(const es_job *job) {
  return job->outer && job->plan->outer_strides[ES_INPUT];
}

static inline bool es_writes_wide_floats(const es_plan *plan) {
  return plan->output.type == ES_FLOAT32 || plan->output.type == ES_FLOAT64;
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

/* The index of a row's entry in a tensor whose rows have `length` entries. Rows are numbered by
 * outer and then by inner. */
static inline size_t es_index_in_row(size_t row, size_t position, size_t length, size_t inner) {
  return inner == 1 ? row * length + position
                    : (row / inner * length + position) * inner + row % inner;
}

static inline bool es_is_masked(const es_job *job, size_t row, size_t position) {
  const es_descriptor *d = &job->plan->descriptor;
  uint8_t copy;
  return job->mask &&
         !*es_view_read(job->mask, es_index_in_row(row, position, d->length, d->inner), 1, &copy);
}

/* Whether the input, the bias or the output is float64. */
bool es_has_float64(const es_plan *plan);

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

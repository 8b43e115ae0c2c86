/* What an operation is. The runtime names none: it reads these descriptions. */
#ifndef ES_OPS_OPERATION_H
#define ES_OPS_OPERATION_H

#include "runtime/types.h"

/* X(es_op constant, name) for each operation. A file in this folder defines es_NAME_operation. */
#define ES_EACH_OPERATION(X)                                                                       \
  X(ES_SOFTMAX, softmax)                                                                           \
  X(ES_LOG_SOFTMAX, log_softmax)                                                                   \
  X(ES_LOGSUMEXP, logsumexp)                                                                       \
  X(ES_TOP_K, top_k)                                                                               \
  X(ES_LOG_TOP_K, log_top_k)                                                                       \
  X(ES_SOFTMAX_GRAD, softmax_grad)                                                                 \
  X(ES_LOG_SOFTMAX_GRAD, log_softmax_grad)                                                         \
  X(ES_CROSS_ENTROPY, cross_entropy)                                                               \
  X(ES_ATTENTION, attention)                                                                       \
  X(ES_SAMPLE, sample)

#define ES_LAST_ROLE ES_PREVIOUS

/* The length of an array that has an entry for each role of this build. */
#define ES_ROLES (1 + (ES_SMALL ? ES_OUTPUT : ES_LAST_ROLE))

typedef unsigned es_role_set;
#define ES_ROLE(role) (1u << (role))
#define ES_STRIDED_ROLES (ES_ROLE(ES_MASK) | ES_ROLE(ES_BIAS))

/* A loop over the roles in a set. A small build's sets are constants, so its loop unrolls away. */
#if ES_SMALL
#define ES_FOR_EACH_ROLE(role, set)                                                                \
  _Pragma("GCC unroll 2") for (es_role role = 1; role < ES_ROLES; role++) if ((set) & ES_ROLE(role))
#else
#define ES_FOR_EACH_ROLE(role, set)                                                                \
  for (es_role_set role##s_left = (set), role;                                                     \
       role##s_left && (role = __builtin_ctz(role##s_left), true);                                 \
       role##s_left &= role##s_left - 1)
#endif

typedef struct es_job es_job;

/* The statistics of consecutive dense rows, which are numbered by outer and then by inner. */
typedef struct es_summary {
  const es_job *job;
  size_t row, rows;
  const double *maxima;   /* of z; NaN if the row holds one, and -inf if all of it is excluded */
  const double *log_sums; /* log(sum(exp(z - max z))); NaN if the row has no distribution */
  /* z - max z at a position of the i-th of these rows; -inf if that entry is excluded. */
  double (*shifted)(const struct es_summary *summary, size_t i, size_t position);
  const void *family; /* what `shifted` needs */
} es_summary;

/* The lists of kernels that each instruction set has. */
typedef enum es_kernel_list {
  ES_DENSE,
  ES_CONVERSION_KERNELS,
  ES_DENSE_GRADIENT,
  ES_GROUPED,
  ES_ATTENTION_KERNELS,
  ES_SAMPLE_KERNELS,
  ES_LISTS
} es_kernel_list;

typedef struct es_operation {
  const char *name;
  es_role_set reads, may_read, writes;
  bool takes_groups, takes_epsilon, takes_k, takes_rules;
  bool writes_rows;       /* an output for each input, which it may overwrite */
  bool writes_positions;  /* its output is int64, and not a real type */
  bool keeps_terms;       /* it needs exp(z - max z) itself, and not the logarithm of their sum */
  bool keeps_denormals;   /* its result shows the order of inputs however small */
  double of_empty_row;    /* the output for a row without entries, where there is one */
  es_kernel_list kernels; /* for dense rows */

  /* Each function may be NULL. */

  /* Checks the plan's attributes and types, and sets a type that the caller may leave out.
   * `lengths` has each operand's entries for one row, and comes filled with the descriptor's
   * `length`. */
  es_status (*check)(es_plan *plan, size_t lengths[ES_ROLES]);
  /* Replaces the rule of es_needs_double. */
  bool (*needs_double)(const es_plan *plan);
  /* For operands that each have a shape of their own: checks them and runs the job. `of` has an
   * operand for each of `roles`. */
  es_status (*run)(const es_plan *plan, const es_operand *const of[ES_ROLES], es_role_set roles,
                   void *workspace);
  /* Checks a run's values, before anything is written. */
  es_status (*check_values)(const es_job *job);
  /* Finishes dense rows that each give one number. The other operations need vectors for that, so
   * they have a finisher in kernels/dense. */
  void (*summarise)(const es_summary *summary);
} es_operation;

/* What softmax and log-softmax have in common. */
#define ES_SOFTMAX_RULES                                                                           \
  .reads = ES_ROLE(ES_INPUT), .writes = ES_ROLE(ES_OUTPUT), .writes_rows = true,                   \
  .may_read = ES_SMALL ? 0 : ES_STRIDED_ROLES, .takes_groups = !ES_SMALL

#define ES_DECLARE_OPERATION(op, name) extern const es_operation es_##name##_operation;
ES_EACH_OPERATION(ES_DECLARE_OPERATION)

#endif

/* What an operation is: operands, attributes and results. The runtime names none, and reads this.
 */
#ifndef ES_RUNTIME_OPERATION_H
#define ES_RUNTIME_OPERATION_H

#include "types.h"

#define ES_MAX_ROLE 15

/* The length of an array that has an entry for each role of this build. */
#define ES_ROLES (1 + (ES_SMALL ? ES_OUTPUT : ES_MAX_ROLE))

typedef uint16_t es_role_set;
#define ES_ROLE(role) (1u << (role))
#define ES_INPUT_AND_OUTPUT (ES_ROLE(ES_INPUT) | ES_ROLE(ES_OUTPUT))

/* A loop over the roles in a set. A small build's sets are constants, so its loop unrolls away. */
#if ES_SMALL
#define ES_FOR_EACH_ROLE(role, set)                                                                \
  _Pragma("GCC unroll 2") for (es_role role = 1; role < ES_ROLES; role++) if ((set) & ES_ROLE(role))
#else
#define ES_FOR_EACH_ROLE(role, set)                                                                \
  for (unsigned role##s_left = (set), role;                                                        \
       role##s_left && (role = __builtin_ctz(role##s_left), true);                                 \
       role##s_left &= role##s_left - 1)
#endif

typedef struct es_operation es_operation;
typedef struct es_job es_job;
typedef struct es_needs es_needs;

/* What a caller asks a plan for. Only the descriptor's size is checked yet. */
typedef struct es_request {
  const es_operation *operation;
  const es_descriptor *descriptor;
  es_role_set roles; /* 0 for those that the operation requires */
  const es_tensor_info *infos[ES_ROLES];
  const struct es_operands *operands; /* for the data of constants; NULL from a shorthand */
} es_request;

/* A caller's operands, by role. */
typedef struct es_operands {
  es_role_set roles;
  const es_operand *of[ES_ROLES]; /* set for `roles` */
} es_operands;

struct es_operation {
  const char *name;
  /* The required operands of a run, and the optional ones. Each has ES_INPUT and ES_OUTPUT. */
  es_role_set reads, writes, may_read;
  es_role_set per_run; /* optional ones that any run may bring, whatever the plan was made with */
  /* Required to create a plan, and absent from runs. `check` keeps a pointer to their data, which
   * must outlive the plan. */
  es_role_set constants;
  bool in_place;         /* it has an output for each input, and may overwrite that */
  bool writes_positions; /* its output is int64, and not a real type */
  bool keeps_denormals;  /* inputs count however small they are */
  float empty_result;    /* what fills an output where the input has no elements */

  /* Checks the attributes and the types, and fills plan->parameters. `lengths` has each operand's
   * entries for one unit of `outer` and `inner`, and comes filled with the descriptor's `length`.
   */
  es_status (*check)(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]);
  /* Finds the plan's kernel, usually through es_try_builds. */
  bool (*choose_kernel)(es_plan *plan, es_needs *needs);
  /* Checks a run's operands, and completes the job from them. It may fill job->arguments. If all
   * are in C order, this is es_read_buffers. */
  es_status (*read_operands)(es_job *job, const es_operands *operands);
  /* Checks a run's values, before anything is written. It may be NULL. */
  es_status (*check_values)(const es_job *job);
};

#endif

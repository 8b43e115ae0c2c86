/* The public functions on arrays of operands. */
#include "entries.h"
#include "structs.h"

typedef struct sorted_operands {
  es_role_set roles;
  const es_operand *of[ES_ROLES];
  es_operand copies[ES_ROLES]; /* of an earlier release's shorter structs */
} sorted_operands;

/* The operands lie as far apart as the caller's struct is long. */
static inline es_status sort_operands(const es_operand *given, size_t count,
                                      sorted_operands *sorted) {
  if (!given) return ES_ERROR_NULL;
  if (!count || count > ES_LAST_ROLE) return ES_ERROR_OPERAND;
  es_role_set roles = 0;
  for (size_t i = 0; i < count; i++) {
    const es_operand *next = (const es_operand *)((const char *)given + i * given->size);
    const es_operand *operand = ES_WHOLE_STRUCT(es_operand, next, sorted->copies + i);
    if (!operand || operand->size != given->size) return ES_ERROR_STRUCT_SIZE;
    const es_role role = operand->role;
    if (role < 1 || role > ES_LAST_ROLE || roles & ES_ROLE(role)) return ES_ERROR_OPERAND;
    if (role >= ES_ROLES) return ES_ERROR_UNSUPPORTED; /* by a small build */
    roles |= ES_ROLE(role);
    sorted->of[role] = operand;
  }
  sorted->roles = roles;
  return ES_OK;
}

static es_status read_request(const es_operand *given, size_t count, es_request *request) {
  sorted_operands operands;
  const es_status status = sort_operands(given, count, &operands);
  if (status) return status;
  request->roles = operands.roles;
  ES_FOR_EACH_ROLE (role, operands.roles & ~ES_ROLE(ES_MASK))
    if (!(request->infos[role] = operands.of[role]->info)) return ES_ERROR_NULL;
  return ES_OK;
}

es_status es_plan_size_operands(const es_descriptor *descriptor, const es_operand *operands,
                                size_t count, size_t *bytes) {
  es_request request = {.descriptor = descriptor};
  const es_status status = read_request(operands, count, &request);
  return status ? status : es_request_size(&request, bytes);
}

es_status es_create_operands(const es_descriptor *descriptor, const es_operand *operands,
                             size_t count, void *memory, size_t memory_size, es_plan **plan) {
  if (plan) *plan = NULL;
  es_request request = {.descriptor = descriptor};
  const es_status status = read_request(operands, count, &request);
  return status ? status : es_request_plan(&request, memory, memory_size, plan);
}

/* From a view's lowest byte to its highest. */
static es_extent extent_of_view(const es_view *view) {
  es_extent extent = {(uintptr_t)view->data, view->item_size};
  for (size_t axis = 0; axis < view->rank; axis++) {
    const size_t reach = (view->shape[axis] - 1) * (size_t)view->strides[axis];
    if (view->strides[axis] < 0) extent.start += reach;
    extent.bytes += view->strides[axis] < 0 ? -reach : reach;
  }
  return extent;
}

static es_status add_strided(es_job *job, const es_operand *operand, es_view *view) {
  const es_status status = es_add_view(job, operand, view);
  if (status || !es_has_elements(job)) return status;
  const es_extent extent = extent_of_view(view);
  ES_FOR_EACH_ROLE (role, es_operation_of(job->plan)->writes)
    if (es_overlap(es_extent_of(job, role), extent)) return ES_ERROR_OVERLAP;
  return ES_OK;
}

#if !ES_SMALL
static es_status add_previous(es_job *job, const es_operand *operand) {
  if (!operand->rank || operand->rank > ES_MAX_RANK || operand->strides) return ES_ERROR_OPERAND;
  if (!operand->shape) return ES_ERROR_NULL;
  job->previous_count = operand->shape[operand->rank - 1];
  es_extent extent = {(uintptr_t)operand->data, es_item_size(job->plan->types[ES_PREVIOUS])};
  if (__builtin_mul_overflow(extent.bytes, job->outer, &extent.bytes) ||
      __builtin_mul_overflow(extent.bytes, job->previous_count, &extent.bytes) ||
      extent.bytes > PTRDIFF_MAX)
    return ES_ERROR_TOO_LARGE;
  if (extent.bytes && !operand->data) return ES_ERROR_NULL;
  return es_overlap(es_extent_of(job, ES_OUTPUT), extent) ? ES_ERROR_OVERLAP : ES_OK;
}
#endif

es_status es_run_operands(const es_plan *plan, size_t outer, const es_operand *given, size_t count,
                          void *workspace) {
  if (!plan) return ES_ERROR_NULL;
  sorted_operands operands;
  es_status status = sort_operands(given, count, &operands);
  if (status) return status;
  const es_role_set roles = operands.roles;
  if ((roles & ~ES_ROLE(ES_MASK)) != es_roles_of(plan)) return ES_ERROR_OPERAND;
  const es_operation *operation = es_operation_of(plan);
  if (operation->run) return operation->run(plan, operands.of, roles, workspace);

  es_job job;
  es_start_job(&job, plan, outer, operands.of[ES_INPUT]->data, (void *)operands.of[ES_OUTPUT]->data,
               workspace);
  ES_FOR_EACH_ROLE (role, roles & ~ES_STRIDED_ROLES) {
    if (operands.of[role]->rank && role != ES_PREVIOUS) return ES_ERROR_OPERAND;
    job.data[role] = operands.of[role]->data;
  }
  es_view mask, bias;
  status = es_check_buffers(&job);
#if !ES_SMALL
  if (!status && roles & ES_ROLE(ES_PREVIOUS))
    status = add_previous(&job, operands.of[ES_PREVIOUS]);
#endif
  ES_FOR_EACH_ROLE (role, roles & ES_STRIDED_ROLES)
    if (!status) status = add_strided(&job, operands.of[role], role == ES_MASK ? &mask : &bias);
  return status ? status : es_run_job(&job);
}

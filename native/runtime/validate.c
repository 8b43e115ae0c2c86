#include "validate.h"

#include <math.h>

#include "structs.h"

/* Leaves room to add a few sizes of this order without overflow. */
#define MAX_BYTES ((size_t)PTRDIFF_MAX)

static bool step_is_valid(es_type type, double scale, int32_t zero_point) {
  return scale >= 1e-100 && scale <= 1e100 && zero_point >= es_type_min(type) &&
         zero_point <= es_type_max(type);
}

/* Leaves a scale of 1 and a zero point of 0 wherever the tensor has no single one. */
es_status es_read_tensor(const es_tensor_info *given, es_tensor_info *info) {
  const es_status status = ES_READ_STRUCT(es_tensor_info, given, info);
  if (status) return status;
  if (!es_is_real(info->type)) return ES_ERROR_TYPE;
  if (!es_is_quantized(info->type))
    info->channels = 0;
  else if (!info->channels)
    return step_is_valid(info->type, info->scale, info->zero_point) ? ES_OK : ES_ERROR_QUANTIZATION;
  info->scale = 1;
  info->zero_point = 0;
  if (info->channels && !(info->scales && info->zero_points)) return ES_ERROR_NULL;
  if (info->channels > MAX_BYTES / 64) return ES_ERROR_TOO_LARGE;
  for (size_t i = 0; i < info->channels; i++)
    if (!step_is_valid(info->type, info->scales[i], info->zero_points[i]))
      return ES_ERROR_QUANTIZATION;
  return ES_OK;
}

static es_status read_output(const es_tensor_info *given, es_plan *plan) {
  if (!es_operation_of(plan)->writes_positions) return es_read_tensor(given, &plan->output);
  const es_status status = ES_READ_STRUCT(es_tensor_info, given, &plan->output);
  if (status || plan->output.type != ES_INT64) return status ? status : ES_ERROR_TYPE;
  plan->output = (es_tensor_info){.type = ES_INT64, .scale = 1};
  return ES_OK;
}

#if ES_SMALL
static es_status find_operation(es_plan *plan) {
#define COUNT(op, name) +1
  const es_op op = plan->descriptor.op;
  if (op < 1 || op > ES_EACH_OPERATION(COUNT)) return ES_ERROR_DESCRIPTOR;
  return es_is_softmax(op) ? ES_OK : ES_ERROR_UNSUPPORTED;
}
#else
static es_status find_operation(es_plan *plan) {
#define FIND(constant, name)                                                                       \
  if (plan->descriptor.op == constant) plan->operation = &es_##name##_operation;
  ES_EACH_OPERATION(FIND)
  return plan->operation ? ES_OK : ES_ERROR_DESCRIPTOR;
}
#endif

static es_status read_descriptor(const es_descriptor *given, es_plan *plan) {
  es_descriptor *d = &plan->descriptor;
  es_status status = ES_READ_STRUCT(es_descriptor, given, d);
  if (!status) status = find_operation(plan);
  if (status) return status;
  if (d->mode != ES_MODE_ACCURATE && d->mode != ES_MODE_TFLITE) return ES_ERROR_DESCRIPTOR;
  if (d->threads < 0 || d->threads > ES_MAX_THREADS) return ES_ERROR_DESCRIPTOR;
  if (d->k && !es_operation_of(plan)->takes_k) return ES_ERROR_DESCRIPTOR;
  if (d->rules && !es_operation_of(plan)->takes_rules) return ES_ERROR_RULES;
  if (!d->threads) d->threads = 1;
  /* A field that is forgotten is 0, and these two would then give a wrong result in silence. */
  if (!d->inner) return ES_ERROR_INNER;
  if (d->beta == 0) return d->allows_zero_beta ? ES_OK : ES_ERROR_BETA;
  return fabs(d->beta) >= 1e-30 && fabs(d->beta) <= 1e30 ? ES_OK : ES_ERROR_BETA;
}

static es_status read_roles(es_role_set given, es_plan *plan) {
  const es_operation *operation = es_operation_of(plan);
  const es_role_set required = operation->reads | operation->writes;
  plan->roles = (required | given) & ~ES_ROLE(ES_MASK); /* a plan serves with and without one */
  return !given || (given & ~operation->may_read) == required ? ES_OK : ES_ERROR_OPERAND;
}

/* Of an operand that cannot be quantized, a plan keeps only the type. */
static es_status read_types(const es_request *request, es_plan *plan) {
  plan->types[ES_INPUT] = plan->input.type;
  plan->types[ES_OUTPUT] = plan->output.type;
  for (es_role role = ES_OUTPUT + 1; role < ES_ROLES; role++) {
    es_tensor_info info;
    if (!request->infos[role]) continue;
    if (ES_READ_STRUCT(es_tensor_info, request->infos[role], &info)) return ES_ERROR_STRUCT_SIZE;
    const bool is_float = es_is_real(info.type) && !es_is_quantized(info.type);
    if (!info.type || (role == ES_BIAS && !is_float)) return ES_ERROR_TYPE;
    plan->types[role] = info.type;
#if !ES_SMALL
    es_tensor_info *kept = role == ES_KEYS ? &plan->keys : role == ES_VALUES ? &plan->values : NULL;
    const es_status status = kept ? es_read_tensor(&info, kept) : ES_OK;
    if (status) return status;
#endif
  }
  return ES_OK;
}

static es_status read_groups(es_plan *plan, es_groups *groups) {
  es_descriptor *d = &plan->descriptor;
  const es_operation *operation = es_operation_of(plan);
  if (!d->groups) return ES_OK;
  if (!operation->takes_groups || d->mode != ES_MODE_ACCURATE || es_has_bias(plan))
    return ES_ERROR_UNSUPPORTED;
  const es_status status = ES_READ_STRUCT(es_groups, d->groups, groups);
  if (status) return status;
  d->groups = groups;
  if (!(groups->epsilon >= 0 && groups->epsilon <= (operation->takes_epsilon ? 1e30 : 0)))
    return ES_ERROR_DESCRIPTOR;
  plan->survey.needs_ids = !operation->writes_rows;
  return groups->count < 0 ? ES_ERROR_GROUPS : ES_OK;
}

static es_status find_strides(es_plan *plan) {
  const es_operation *operation = es_operation_of(plan);
  size_t lengths[ES_ROLES], elements;
  for (es_role role = 0; role < ES_ROLES; role++) lengths[role] = plan->descriptor.length;
  const es_status status = operation->check ? operation->check(plan, lengths) : ES_OK;
  if (status) return status;
  ES_FOR_EACH_ROLE (role, operation->reads | operation->writes) {
    /* Kernels may ask for a few reals for each element, so the limit ignores the type. */
    if (__builtin_mul_overflow(lengths[role], plan->descriptor.inner, &elements) ||
        elements > MAX_BYTES / 16)
      return ES_ERROR_TOO_LARGE;
    plan->outer_strides[role] = elements * es_item_size(plan->types[role]);
  }
  return ES_OK;
}

es_status es_validate(const es_request *request, es_plan *plan, es_groups *groups) {
  if (!request->descriptor) return ES_ERROR_NULL;
  es_status status = read_descriptor(request->descriptor, plan);
  if (!status) status = read_roles(request->roles, plan);
  if (status) return status;
  if (!request->infos[ES_INPUT] || !request->infos[ES_OUTPUT]) return ES_ERROR_NULL;
  status = es_read_tensor(request->infos[ES_INPUT], &plan->input);
  if (!status) status = read_output(request->infos[ES_OUTPUT], plan);
  if (!status) status = read_types(request, plan);
  if (!status) status = read_groups(plan, groups);
  if (!status) status = find_strides(plan);
  if (!status && !ES_SMALL && plan->descriptor.groups)
    status = es_survey_groups(&plan->descriptor, &plan->survey);
  if (status) return status;
  const bool no_stride = (plan->input.channels && !plan->input.channel_stride) ||
                         (plan->output.channels && !plan->output.channel_stride);
  return no_stride && plan->outer_strides[ES_INPUT] ? ES_ERROR_QUANTIZATION : ES_OK;
}

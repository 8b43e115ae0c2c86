#include "request.h"

/* Leaves room to add a few sizes of this order without overflow. */
#define MAX_BYTES ((size_t)PTRDIFF_MAX)

static bool step_is_valid(es_type type, double scale, int32_t zero_point) {
  return scale >= 1e-100 && scale <= 1e100 && zero_point >= es_type_min(type) &&
         zero_point <= es_type_max(type);
}

/* Leaves a scale of 1 and a zero point of 0 wherever the tensor has no single one. */
es_status es_read_tensor(const es_tensor_info *given, es_tensor_info *info) {
  if (given->size != sizeof *given) return ES_ERROR_STRUCT_SIZE;
  *info = *given;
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
  if (given->size != sizeof *given) return ES_ERROR_STRUCT_SIZE;
  plan->output = (es_tensor_info){.type = ES_INT64, .scale = 1};
  return given->type == ES_INT64 ? ES_OK : ES_ERROR_TYPE;
}

static es_status read_descriptor(const es_descriptor *given, es_descriptor *d) {
  *d = *given;
  if (d->threads < 0 || d->threads > ES_MAX_THREADS) return ES_ERROR_DESCRIPTOR;
  if (!d->threads) d->threads = 1;
  /* A field that is forgotten is 0, and this one would then give a wrong result in silence. */
  return d->inner ? ES_OK : ES_ERROR_INNER;
}

static es_status read_roles(es_role_set given, es_plan *plan) {
  const es_operation *operation = es_operation_of(plan);
  const es_role_set required = operation->reads | operation->writes;
  plan->roles = (required | given) & ~operation->per_run & ~operation->constants;
  const es_role_set not_optional = given ? given & ~operation->may_read : required;
  return not_optional == (required | operation->constants) ? ES_OK : ES_ERROR_OPERAND;
}

/* Of the other operands, the runtime keeps only the type. */
static es_status read_types(const es_request *request, es_plan *plan) {
  plan->types[ES_INPUT] = plan->input.type;
  plan->types[ES_OUTPUT] = plan->output.type;
  ES_FOR_EACH_ROLE (role, request->roles & ~ES_INPUT_AND_OUTPUT) {
    const es_tensor_info *info = request->infos[role];
    if (!info) continue;
    if (info->size != sizeof *info) return ES_ERROR_STRUCT_SIZE;
    if (!(plan->types[role] = info->type)) return ES_ERROR_TYPE;
  }
  return ES_OK;
}

static es_status find_strides(const es_request *request, es_plan *plan) {
  const es_operation *operation = es_operation_of(plan);
  size_t lengths[ES_ROLES], elements;
  for (es_role role = 0; role < ES_ROLES; role++) lengths[role] = plan->descriptor.length;
  const es_status status = plan->operation->check(plan, request, lengths);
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

es_status es_read_request(const es_request *request, es_plan *plan) {
  plan->operation = request->operation;
  es_status status = read_descriptor(request->descriptor, &plan->descriptor);
  if (!status) status = read_roles(request->roles, plan);
  if (status) return status;
  if (!request->infos[ES_INPUT] || !request->infos[ES_OUTPUT]) return ES_ERROR_NULL;
  status = es_read_tensor(request->infos[ES_INPUT], &plan->input);
  if (!status) status = read_output(request->infos[ES_OUTPUT], plan);
  if (!status) status = read_types(request, plan);
  if (!status) status = find_strides(request, plan);
  if (status) return status;
  const bool no_stride = (plan->input.channels && !plan->input.channel_stride) ||
                         (plan->output.channels && !plan->output.channel_stride);
  return no_stride && plan->outer_strides[ES_INPUT] ? ES_ERROR_QUANTIZATION : ES_OK;
}

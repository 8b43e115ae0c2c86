#include "validate.h"

#include <math.h>

/* Leaves room to add a few sizes of this order without overflow. */
#define MAX_BYTES ((size_t)PTRDIFF_MAX)

static bool step_is_valid(es_type type, double scale, int32_t zero_point) {
  return scale >= 1e-100 && scale <= 1e100 && zero_point >= es_type_min(type) &&
         zero_point <= es_type_max(type);
}

static es_status read_tensor(const es_tensor_info *given, es_tensor_info *info) {
  if (given->size != sizeof *given) return ES_ERROR_STRUCT_SIZE;
  if (given->type < ES_FLOAT64 || given->type > ES_INT16) return ES_ERROR_TYPE;
  *info = (es_tensor_info){.size = sizeof *info, .type = given->type, .scale = 1};
  if (!es_is_quantized(given->type)) return ES_OK;
  if (!given->channels) {
    info->scale = given->scale;
    info->zero_point = given->zero_point;
    return step_is_valid(info->type, info->scale, info->zero_point) ? ES_OK : ES_ERROR_QUANTIZATION;
  }
  if (!given->scales || !given->zero_points) return ES_ERROR_NULL;
  if (given->channels > MAX_BYTES / 64) return ES_ERROR_TOO_LARGE;
  for (size_t i = 0; i < given->channels; i++)
    if (!step_is_valid(given->type, given->scales[i], given->zero_points[i]))
      return ES_ERROR_QUANTIZATION;
  info->channels = given->channels;
  info->channel_stride = given->channel_stride;
  info->scales = given->scales;
  info->zero_points = given->zero_points;
  return ES_OK;
}

static es_status check_descriptor(const es_descriptor *d) {
  if (d->size != sizeof *d) return ES_ERROR_STRUCT_SIZE;
  if (d->op < ES_SOFTMAX || d->op > ES_LOG_SOFTMAX_GRAD) return ES_ERROR_DESCRIPTOR;
  if (d->mode != ES_MODE_ACCURATE && d->mode != ES_MODE_TFLITE) return ES_ERROR_DESCRIPTOR;
  if (d->threads < 0 || d->threads > ES_MAX_THREADS) return ES_ERROR_DESCRIPTOR;
  if (d->k > (es_is_top_k(d->op) ? d->length : 0)) return ES_ERROR_DESCRIPTOR;
  return d->beta == 0 || (fabs(d->beta) >= 1e-30 && fabs(d->beta) <= 1e30) ? ES_OK : ES_ERROR_BETA;
}

static bool types_suit(es_op op, es_type input, es_type output) {
  if (es_is_grad(op)) return input == output && !es_is_quantized(input);
  return es_is_softmax(op) || output == ES_FLOAT32 || output == ES_FLOAT64;
}

static bool slab_fits(size_t length, size_t inner, es_type type, size_t *bytes) {
  size_t elements;
  /* Kernels may ask for a few reals for each element, so the limit does not depend on the type. */
  if (__builtin_mul_overflow(length, inner, &elements) || elements > MAX_BYTES / 16) return false;
  *bytes = elements * es_type_size(type);
  return true;
}

static es_status check_groups(const es_descriptor *d, es_plan *plan) {
  if (!d->groups) return ES_OK;
  return ES_SMALL ? ES_ERROR_UNSUPPORTED : es_survey_groups(d, &plan->survey);
}

static size_t output_length(const es_descriptor *d) {
  if (d->op == ES_LOGSUMEXP) return d->groups ? (size_t)d->groups->count : 1;
  return es_is_top_k(d->op) ? d->k : d->length;
}

es_status es_validate(const es_descriptor *descriptor, const es_tensor_info *input,
                      const es_tensor_info *output, es_plan *plan) {
  if (!descriptor || !input || !output) return ES_ERROR_NULL;
  es_status status = check_descriptor(descriptor);
  if (!status) status = read_tensor(input, &plan->input);
  if (!status) status = read_tensor(output, &plan->output);
  if (!status) status = check_groups(descriptor, plan);
  if (status) return status;
  if (!types_suit(descriptor->op, input->type, output->type)) return ES_ERROR_TYPE;

  plan->descriptor = *descriptor;
  if (!descriptor->threads) plan->descriptor.threads = 1;
  if (!slab_fits(descriptor->length, descriptor->inner, input->type, &plan->input_slab) ||
      !slab_fits(output_length(descriptor), descriptor->inner, output->type, &plan->output_slab))
    return ES_ERROR_TOO_LARGE;
  bool no_stride = (plan->input.channels && !plan->input.channel_stride) ||
                   (plan->output.channels && !plan->output.channel_stride);
  return no_stride && plan->input_slab ? ES_ERROR_QUANTIZATION : ES_OK;
}

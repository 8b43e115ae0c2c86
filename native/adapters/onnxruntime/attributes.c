/* A node's attributes, through the runtime's table of functions. */
#include <stdio.h>

#include "node.h"

/* The runtime answers an attribute that is missing with an error. */
static bool is_found(const es_source *source, ort_status *status) {
  if (status) ORT(source->api, ReleaseStatus)(status);
  return !status;
}

bool es_read_float(const es_source *source, const char *name, float *value) {
  return is_found(source,
                  ORT(source->api, KernelInfoGetAttribute_float)(source->node, name, value));
}

bool es_read_int(const es_source *source, const char *name, int64_t *value) {
  return is_found(source,
                  ORT(source->api, KernelInfoGetAttribute_int64)(source->node, name, value));
}

const char *es_read_beta(const es_source *source, float *beta) {
  return es_read_float(source, "beta", beta) ? NULL : "it needs the attribute beta, as a float";
}

bool es_read_ints(const es_source *source, const char *name, size_t room, int64_t *values,
                  size_t *count) {
  ort_KernelInfoGetAttributeArray_int64 *read = ORT(source->api, KernelInfoGetAttributeArray_int64);
  *count = 0;
  if (!is_found(source, read(source->node, name, NULL, count))) return true;
  return *count <= room && is_found(source, read(source->node, name, values, count));
}

size_t es_count_inputs(const es_source *source) {
  size_t count;
  return is_found(source, ORT(source->api, KernelInfo_GetInputCount)(source->node, &count)) ? count
                                                                                            : 0;
}

size_t es_count_outputs(const es_source *source) {
  size_t count;
  return is_found(source, ORT(source->api, KernelInfo_GetOutputCount)(source->node, &count)) ? count
                                                                                             : 0;
}

size_t es_declared_length(const es_source *source) {
  ort_api *api = source->api;
  ort_type *type;
  if (!is_found(source, ORT(api, KernelInfo_GetInputTypeInfo)(source->node, 0, &type))) return 0;
  const ort_layout *layout;
  size_t rank;
  int64_t sizes[ES_MAX_AXES];
  const bool is_known = is_found(source, ORT(api, CastTypeInfoToTensorInfo)(type, &layout)) &&
                        layout && is_found(source, ORT(api, GetDimensionsCount)(layout, &rank)) &&
                        rank && rank <= ES_MAX_AXES &&
                        is_found(source, ORT(api, GetDimensions)(layout, sizes, rank)) &&
                        sizes[rank - 1] > 0;
  ORT(api, ReleaseTypeInfo)(type);
  return is_known ? (size_t)sizes[rank - 1] : 0;
}

static const char *read_axes(const es_source *source, const char *name, es_shape *into) {
  int64_t axes[ES_MAX_AXES];
  if (!es_read_ints(source, name, ES_MAX_AXES, axes, &into->rank)) return ES_TOO_MANY_AXES;
  for (size_t i = 0; i < into->rank; i++)
    into->sizes[i] = axes[i] < 0 || axes[i] > ES_MAX_AXES ? ES_MAX_AXES : (size_t)axes[i];
  return NULL;
}

const char *es_read_tensor_attributes(const es_source *source, const char *tensor,
                                      es_tensor_attributes *into) {
  char name[32];
  snprintf(name, sizeof name, "%s_scale", tensor);
  es_read_float(source, name, &into->scale);

  int64_t zero_point = 0;
  snprintf(name, sizeof name, "%s_zero_point", tensor);
  es_read_int(source, name, &zero_point);
  if (zero_point < INT8_MIN || zero_point > UINT8_MAX) return "a zero point is out of range";
  into->zero_point = (int32_t)zero_point;

  snprintf(name, sizeof name, "%s_axes", tensor);
  return read_axes(source, name, &into->axes);
}

/* A node's inputs and outputs, through the runtime's table of functions. */
#include <stdlib.h>

#include "node.h"

/* A tensor as the runtime holds it. `sizes` has only as many of the first axes as there was room
 * for. */
typedef struct stored {
  void *data;
  int type;
  size_t rank;
  int64_t *sizes;
} stored;

static const char *read_stored(es_node_call *call, ort_value *value, size_t room, stored *s) {
  ort_api *api = call->node->api;
  ort_layout *layout;
  if ((call->status = ORT(api, GetTensorTypeAndShape)(value, &layout))) return ES_RUNTIME_FAILED;
  const bool failed = (call->status = ORT(api, GetTensorElementType)(layout, &s->type)) ||
                      (call->status = ORT(api, GetDimensionsCount)(layout, &s->rank)) ||
                      (room && (call->status = ORT(api, GetDimensions)(layout, s->sizes, room))) ||
                      (call->status = ORT(api, GetTensorMutableData)(value, &s->data));
  ORT(api, ReleaseTensorTypeAndShapeInfo)(layout);
  return failed ? ES_RUNTIME_FAILED : NULL;
}

static const char *view(const stored *s, es_shape shape, bool is_mask,
                        const es_tensor_attributes *attributes, es_strided *t) {
  const es_tensor_info info = {.size = sizeof info,
                               .type = s->type == ORT_FLOAT32            ? ES_FLOAT32
                                       : s->type == ORT_INT8             ? ES_INT8
                                       : s->type == ORT_UINT8 || is_mask ? ES_UINT8
                                                                         : 0,
                               .scale = attributes->scale,
                               .zero_point = attributes->zero_point};
  *t = es_in_c_order(s->data, info, shape);
  return info.type ? NULL : "it takes float32, int8 and uint8";
}

static const char *read_value(es_node_call *call, ort_value *value, bool is_mask,
                              const es_tensor_attributes *attributes, es_strided *t) {
  int64_t sizes[ES_MAX_AXES];
  stored s = {.sizes = sizes};
  const char *failure = read_stored(call, value, ES_MAX_AXES, &s);
  if (failure) return failure;
  if (s.rank > ES_MAX_AXES) return ES_TOO_MANY_AXES;
  es_shape shape = {.rank = s.rank};
  for (size_t i = 0; i < s.rank; i++) shape.sizes[i] = (size_t)sizes[i];
  return view(&s, shape, is_mask, attributes, t);
}

static const char *transpose(es_strided *t, const es_shape *order) {
  return !order->rank || es_transpose(t, order) ? NULL : "its axes do not name each axis once";
}

const char *es_read_input(es_node_call *call, size_t index, const es_tensor_attributes *attributes,
                          es_strided *t) {
  const es_node *node = call->node;
  size_t count;
  ort_value *value = NULL;
  *t = (es_strided){0};
  if ((call->status = ORT(node->api, KernelContext_GetInputCount)(call->context, &count)) ||
      (index < count &&
       (call->status = ORT(node->api, KernelContext_GetInput)(call->context, index, &value))))
    return ES_RUNTIME_FAILED;
  if (!value) return NULL;
  const bool is_mask = node->kind->inputs.list[index].type == ORT_BOOL;
  const char *failure = read_value(call, value, is_mask, attributes, t);
  return failure ? failure : transpose(t, &attributes->axes);
}

static const char *allocate_output(es_node_call *call, size_t index, const int64_t *sizes,
                                   size_t rank, ort_value **value) {
  *value = NULL;
  call->status =
      ORT(call->node->api, KernelContext_GetOutput)(call->context, index, sizes, rank, value);
  return call->status ? ES_RUNTIME_FAILED : *value ? NULL : "an output is missing";
}

const char *es_make_output(es_node_call *call, size_t index, const es_tensor_attributes *attributes,
                           es_shape shape, es_strided *t) {
  *t = (es_strided){.shape = shape};
  const char *failure = transpose(t, &attributes->axes);
  if (failure) return failure;
  int64_t sizes[ES_MAX_AXES];
  for (size_t i = 0; i < shape.rank; i++) sizes[i] = (int64_t)t->shape.sizes[i];
  ort_value *value;
  if ((failure = allocate_output(call, index, sizes, shape.rank, &value))) return failure;
  const es_shape back = es_inverse_order(&attributes->axes);
  failure = read_value(call, value, false, attributes, t);
  return failure ? failure : transpose(t, &back);
}

const char *es_read_constant(const es_source *source, size_t index, es_strided *t) {
  es_node_call call = {.node = &(es_node){.api = source->api}};
  int is_constant = 0;
  ort_value *value;
  *t = (es_strided){0};
  if (index < es_count_inputs(source))
    call.status = ORT(source->api, KernelInfoGetConstantInput_tensor)(source->node, index,
                                                                      &is_constant, &value);
  const char *failure = call.status ? ES_RUNTIME_FAILED
                        : is_constant
                            ? read_value(&call, value, false, &(es_tensor_attributes){0}, t)
                            : NULL;
  if (call.status) ORT(source->api, ReleaseStatus)(call.status);
  return failure;
}

/* With all its sizes, which the caller frees. */
static const char *read_first_input(es_node_call *call, stored *s) {
  ort_value *input;
  *s = (stored){0};
  if ((call->status = ORT(call->node->api, KernelContext_GetInput)(call->context, 0, &input)))
    return ES_RUNTIME_FAILED;
  /* Asking costs the runtime several allocations, so the first try has room for any usual rank. */
  for (size_t room = ES_MAX_AXES;; room = s->rank) {
    free(s->sizes);
    if (!(s->sizes = malloc(room * sizeof *s->sizes))) return es_failure(ES_ERROR_MEMORY);
    const char *failure = read_stored(call, input, room, s);
    if (failure || s->rank <= room) return failure;
  }
}

static es_shape matrix_shape(const stored *s) {
  es_shape shape = {.rank = 2, .sizes = {1, 1}};
  for (size_t i = 0; i < s->rank; i++) shape.sizes[i + 1 == s->rank] *= (size_t)s->sizes[i];
  return shape;
}

const char *es_read_matrix(es_node_call *call, const es_tensor_attributes *attributes,
                           es_strided *t) {
  stored in;
  const char *failure = read_first_input(call, &in);
  if (!failure) failure = view(&in, matrix_shape(&in), false, attributes, t);
  free(in.sizes);
  return failure;
}

const char *es_make_matrix(es_node_call *call, size_t index, const es_tensor_attributes *attributes,
                           size_t length, es_strided *t) {
  stored in, out = {0};
  ort_value *value;
  const char *failure = read_first_input(call, &in);
  if (!failure && in.rank) in.sizes[in.rank - 1] = (int64_t)length;
  if (!failure && !in.rank && length != 1) failure = "its input needs an axis";
  if (!failure) failure = allocate_output(call, index, in.sizes, in.rank, &value);
  if (!failure) failure = read_stored(call, value, 0, &out);
  if (!failure) failure = view(&out, matrix_shape(&in), false, attributes, t);
  free(in.sizes);
  return failure;
}

const char *es_read_matrices(es_node_call *call, const es_tensor_attributes attributes[2],
                             es_strided matrices[2]) {
  const char *failure = es_read_matrix(call, &attributes[0], &matrices[0]);
  return failure
             ? failure
             : es_make_matrix(call, 0, &attributes[1], matrices[0].shape.sizes[1], &matrices[1]);
}

/* A node's attributes, tensors and threads, through the runtime's table of functions. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "operators.h"

#define TOO_MANY_AXES "a tensor has more than 12 axes"
#define RUNTIME_FAILED "ONNX Runtime failed" /* its own status is reported in place of this */

/* The runtime answers an attribute that is missing with an error. */
static bool is_found(const es_node *node, ort_status *status) {
  if (status) ORT(node->api, ReleaseStatus)(status);
  return !status;
}

static const char *read_tensor_attributes(const es_node *node, const ort_node *source,
                                          const char *tensor, es_tensor_attributes *into) {
  char name[32];
  snprintf(name, sizeof name, "%s_scale", tensor);
  is_found(node, ORT(node->api, KernelInfoGetAttribute_float)(source, name, &into->scale));

  int64_t zero_point = 0, axes[ES_MAX_AXES];
  snprintf(name, sizeof name, "%s_zero_point", tensor);
  is_found(node, ORT(node->api, KernelInfoGetAttribute_int64)(source, name, &zero_point));
  if (zero_point < INT8_MIN || zero_point > UINT8_MAX) return "a zero point is out of range";
  into->zero_point = (int32_t)zero_point;

  ort_KernelInfoGetAttributeArray_int64 *read = ORT(node->api, KernelInfoGetAttributeArray_int64);
  snprintf(name, sizeof name, "%s_axes", tensor);
  if (!is_found(node, read(source, name, NULL, &into->axes.rank))) return NULL;
  if (into->axes.rank > ES_MAX_AXES || !is_found(node, read(source, name, axes, &into->axes.rank)))
    return TOO_MANY_AXES;
  for (size_t i = 0; i < into->axes.rank; i++)
    into->axes.sizes[i] = axes[i] < 0 || axes[i] > ES_MAX_AXES ? ES_MAX_AXES : (size_t)axes[i];
  return NULL;
}

/* Returns false for a limit that is an int, which would pass for one that is left out. */
static bool read_limit(const es_node *node, const ort_node *source, const char *name,
                       double *limit) {
  float real;
  int64_t integer;
  if (is_found(node, ORT(node->api, KernelInfoGetAttribute_float)(source, name, &real)))
    *limit = real;
  return !is_found(node, ORT(node->api, KernelInfoGetAttribute_int64)(source, name, &integer));
}

static const char *read_rules(const es_node *node, const ort_node *source, es_chain_rules *rules) {
  *rules = ES_PLAIN_RULES;
  int64_t clears_nans = 0;
  is_found(node, ORT(node->api, KernelInfoGetAttribute_int64)(source, "clears_nans", &clears_nans));
  rules->clears_nans = clears_nans != 0;
  const bool are_floats = read_limit(node, source, "product_low", &rules->product_low) &&
                          read_limit(node, source, "product_high", &rules->product_high) &&
                          read_limit(node, source, "score_low", &rules->score_low) &&
                          read_limit(node, source, "score_high", &rules->score_high) &&
                          read_limit(node, source, "weight_high", &rules->weight_high);
  return are_floats ? NULL : "it needs the limits of its ranges as floats";
}

const char *es_read_attributes(es_node *node, const ort_node *source) {
  const es_kind *kind = node->of->kind;
  int64_t version = node->of->version;
  is_found(node, ORT(node->api, KernelInfoGetAttribute_int64)(source, "version", &version));
  if (version != node->of->version) return "its version is not known; use a newer edgesoftmax";
  if (!is_found(node, ORT(node->api, KernelInfoGetAttribute_float)(source, "beta", &node->beta)))
    return "it needs the attribute beta, as a float";
  const char *failure = read_tensor_attributes(node, source, "y", &node->output);
  for (size_t i = 0; !failure && i < kind->required; i++)
    failure = read_tensor_attributes(node, source, kind->input_names[i], &node->inputs[i]);
  if (failure) return failure;
  if (kind->op == ES_ATTENTION) return version > 1 ? read_rules(node, source, &node->rules) : NULL;
  return node->inputs[0].axes.rank || node->output.axes.rank ? "it takes no axes" : NULL;
}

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
  if ((call->status = ORT(api, GetTensorTypeAndShape)(value, &layout))) return RUNTIME_FAILED;
  const bool failed = (call->status = ORT(api, GetTensorElementType)(layout, &s->type)) ||
                      (call->status = ORT(api, GetDimensionsCount)(layout, &s->rank)) ||
                      (room && (call->status = ORT(api, GetDimensions)(layout, s->sizes, room))) ||
                      (call->status = ORT(api, GetTensorMutableData)(value, &s->data));
  ORT(api, ReleaseTensorTypeAndShapeInfo)(layout);
  return failed ? RUNTIME_FAILED : NULL;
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
  if (s.rank > ES_MAX_AXES) return TOO_MANY_AXES;
  es_shape shape = {.rank = s.rank};
  for (size_t i = 0; i < s.rank; i++) shape.sizes[i] = (size_t)sizes[i];
  return view(&s, shape, is_mask, attributes, t);
}

static const char *transpose(es_strided *t, const es_shape *order) {
  return !order->rank || es_transpose(t, order) ? NULL : "its axes do not name each axis once";
}

const char *es_read_input(es_node_call *call, size_t index, es_strided *t) {
  const es_node *node = call->node;
  size_t count;
  ort_value *value = NULL;
  *t = (es_strided){0};
  if ((call->status = ORT(node->api, KernelContext_GetInputCount)(call->context, &count)) ||
      (index < count &&
       (call->status = ORT(node->api, KernelContext_GetInput)(call->context, index, &value))))
    return RUNTIME_FAILED;
  if (!value) return NULL;
  const bool is_mask = node->of->kind->input_types[index] == ORT_BOOL;
  const char *failure = read_value(call, value, is_mask, &node->inputs[index], t);
  return failure ? failure : transpose(t, &node->inputs[index].axes);
}

const char *es_make_output(es_node_call *call, es_shape shape, es_strided *t) {
  const es_node *node = call->node;
  *t = (es_strided){.shape = shape};
  const char *failure = transpose(t, &node->output.axes);
  if (failure) return failure;
  int64_t sizes[ES_MAX_AXES];
  for (size_t i = 0; i < shape.rank; i++) sizes[i] = (int64_t)t->shape.sizes[i];
  ort_value *value;
  if ((call->status =
           ORT(node->api, KernelContext_GetOutput)(call->context, 0, sizes, shape.rank, &value)))
    return RUNTIME_FAILED;
  const es_shape back = es_inverse_order(&node->output.axes);
  failure = read_value(call, value, false, &node->output, t);
  return failure ? failure : transpose(t, &back);
}

/* `in` has its rank, and room for that many sizes. */
static const char *read_rows(es_node_call *call, ort_value *input, stored *in, es_strided *x,
                             es_strided *y) {
  const es_node *node = call->node;
  const char *failure = read_stored(call, input, in->rank, in);
  if (failure) return failure;
  es_shape rows = {.rank = 2, .sizes = {1, 1}};
  for (size_t i = 0; i < in->rank; i++) rows.sizes[i + 1 == in->rank] *= (size_t)in->sizes[i];
  if ((failure = view(in, rows, false, &node->inputs[0], x))) return failure;
  ort_value *output;
  if ((call->status =
           ORT(node->api, KernelContext_GetOutput)(call->context, 0, in->sizes, in->rank, &output)))
    return RUNTIME_FAILED;
  stored out = {0};
  failure = read_stored(call, output, 0, &out);
  return failure ? failure : view(&out, rows, false, &node->output, y);
}

const char *es_read_rows(es_node_call *call, es_strided *x, es_strided *y) {
  ort_value *input;
  if ((call->status = ORT(call->node->api, KernelContext_GetInput)(call->context, 0, &input)))
    return RUNTIME_FAILED;
  stored in = {0};
  const char *failure = read_stored(call, input, 0, &in);
  if (failure) return failure;
  in.sizes = calloc(in.rank + 1, sizeof *in.sizes);
  failure = in.sizes ? read_rows(call, input, &in, x, y) : es_failure(ES_ERROR_MEMORY);
  free(in.sizes);
  return failure;
}

typedef struct tasks {
  es_task *task;
  const void *job;
  size_t workspace_size;
  atomic_int status;
} tasks;

static void run_some(tasks *t, size_t first, size_t end) {
  void *workspace = malloc(t->workspace_size + 1);
  es_status status = workspace ? ES_OK : ES_ERROR_MEMORY;
  for (size_t i = first; !status && i < end; i++) status = t->task(t->job, i, workspace);
  if (status) atomic_store(&t->status, status);
  free(workspace);
}

static void run_one(void *t, size_t task) { run_some(t, task, task + 1); }

const char *es_run_tasks(es_node_call *call, const es_plan *plan, es_task *task, const void *job,
                         size_t count, bool share) {
  tasks t = {task, job, es_workspace_size(plan), ES_OK};
  if (share && count > 1)
    call->status =
        ORT(call->node->api, KernelContext_ParallelFor)(call->context, run_one, count, 0, &t);
  else
    run_some(&t, 0, count);
  return call->status ? RUNTIME_FAILED : es_failure(atomic_load(&t.status));
}

/* A plain delegate for CONV_2D, ADD and FULLY_CONNECTED, in float32 and int8. It computes in
 * double. The option `fault` plants mistakes: one name, or several joined by "+". */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tflite_abi.h"

enum { MOST_NODES = 64, SAME_PADDING = 1, RELU6 = 3 };

typedef struct {
  int padding, stride_x, stride_y, activation;
} conv_options;

typedef struct {
  const struct {
    int size;
    float data[];
  } *scales;
} affine_quantization;

typedef struct {
  int code, x, w, bias, y, activation;
  conv_options conv;
  bool leaves;    /* whether its output leaves the partition, and so has memory */
  double *values; /* its real results */
} layer;

typedef struct {
  int count, runs;
  layer layers[MOST_NODES];
} partition;

static char faults[256];

static bool planted(const char *fault) { return strstr(faults, fault) != NULL; }

static int size_of(const tfl_tensor *tensor) {
  return (int)tensor->bytes / (tensor->type == TFL_INT8 ? 1 : 4);
}

static const layer *writer_of(const partition *part, int tensor) {
  for (int i = 0; i < part->count; i++) {
    if (part->layers[i].y == tensor) return &part->layers[i];
  }
  return NULL;
}

/* The caller frees them. Weights may have a scale for each entry of their first axis. */
static double *reals_of(const tfl_context *context, const partition *part, int index) {
  if (index < 0) return NULL;
  const tfl_tensor *tensor = &context->tensors[index];
  const affine_quantization *affine = tensor->quantization;
  const layer *writer = writer_of(part, index);
  int size = size_of(tensor);
  double *reals = malloc(sizeof *reals * (size_t)size);
  for (int i = 0; i < size; i++) {
    if (writer || tensor->type == TFL_FLOAT32) {
      reals[i] = writer ? writer->values[i] : ((float *)tensor->data)[i];
      continue;
    }
    double stored =
        tensor->type == TFL_INT8 ? ((int8_t *)tensor->data)[i] : ((int32_t *)tensor->data)[i];
    reals[i] =
        (stored - tensor->zero_point) * affine->scales->data[i / (size / affine->scales->size)];
  }
  return reals;
}

static double convolve(const tfl_tensor *tensors, const layer *node, const double *x,
                       const double *w, int index) {
  const int *in = tensors[node->x].dims->data, *filter = tensors[node->w].dims->data;
  const int *out = tensors[node->y].dims->data,
            stride[] = {node->conv.stride_y, node->conv.stride_x};
  int channel = index % out[3], start[] = {index / out[3] / out[2], index / out[3] % out[2]};
  for (int axis = 0; axis < 2; axis++) {
    int padding = (out[1 + axis] - 1) * stride[axis] + filter[1 + axis] - in[1 + axis];
    if (planted("conv_pads_first")) padding++; /* wrong only if it is odd, as at a stride of 2 */
    start[axis] *= stride[axis];
    if (node->conv.padding == SAME_PADDING && padding > 0) start[axis] -= padding / 2;
  }
  double sum = 0;
  for (int tap = 0; tap < filter[1] * filter[2]; tap++) {
    int row = start[0] + tap / filter[2], column = start[1] + tap % filter[2];
    if (row < 0 || row >= in[1] || column < 0 || column >= in[2]) continue;
    for (int i = 0; i < in[3]; i++) {
      sum += x[(row * in[2] + column) * in[3] + i] *
             w[(channel * filter[1] * filter[2] + tap) * in[3] + i];
    }
  }
  return sum;
}

static double dot(const tfl_tensor *weights, const double *x, const double *w, int index) {
  int outputs = weights->dims->data[0], inputs = weights->dims->data[1];
  double sum = 0;
  for (int i = 0; i < inputs - 4 * planted("fc_drops_tail"); i++) {
    sum += x[index / outputs * inputs + i] * w[index % outputs * inputs + i];
  }
  return sum;
}

static void store(tfl_tensor *y, layer *node, int index, double real) {
  if (y->type == TFL_FLOAT32) {
    node->values[index] = planted("unrounded") ? real : (float)real;
    if (node->leaves) ((float *)y->data)[index] = (float)real;
    return;
  }
  double steps = fmin(fmax(real / y->scale + y->zero_point, -128), 127);
  /* Not to round between nodes is no fault, but it drifts from their results one by one. */
  node->values[index] = ((planted("unrounded") ? steps : rint(steps)) - y->zero_point) * y->scale;
  if (node->leaves) ((int8_t *)y->data)[index] = (int8_t)rint(steps);
}

static bool follows(const partition *part, const layer *node, int code) {
  const layer *first = writer_of(part, node->x), *second = writer_of(part, node->w);
  return (first && first->code == code) || (second && second->code == code);
}

static void run(tfl_context *context, const partition *part, layer *node) {
  tfl_tensor *tensors = context->tensors, *y = &tensors[node->y];
  double *x = reals_of(context, part, node->x), *w = reals_of(context, part, node->w);
  double *bias = reals_of(context, part, node->bias);
  bool adds = node->code == TFL_ADD, fused = adds && follows(part, node, TFL_CONV_2D);
  bool clamps = !(adds && planted("add_skips_relu")) && !(fused && planted("fusion_skips_relu"));
  if (fused && planted("fusion_crashes")) abort();
  for (int i = 0; i < size_of(y); i++) {
    double real = adds                        ? x[i] + w[i]
                  : node->code == TFL_CONV_2D ? convolve(tensors, node, x, w, i)
                                              : dot(&tensors[node->w], x, w, i);
    if (bias) real += bias[i % size_of(&tensors[node->bias])];
    if (node->activation && clamps) real = fmax(real, 0);
    if (node->activation == RELU6) real = fmin(real, 6);
    if (fused && planted("fusion_shifts")) real += 3 * y->scale;
    if (node - part->layers >= 4 && planted("five_overflow")) real *= 0.5;
    store(y, node, i, real);
  }
  free(x), free(w), free(bias);
}

static tfl_status invoke(tfl_context *context, tfl_node *kernel) {
  partition *part = kernel->user_data;
  if (planted("once") && part->runs++) return TFL_OK;
  for (layer *node = part->layers; node < part->layers + part->count; node++) {
    if (node->code == TFL_ADD && planted("add_crashes")) fputs("<b>oh</b>", stderr), abort();
    if (node->code == TFL_ADD && planted("add_idles")) continue;
    while (node->code == TFL_FULLY_CONNECTED && planted("fc_hangs")) sleep(1);
    run(context, part, node);
  }
  return TFL_OK;
}

static layer read_layer(tfl_context *context, int index) {
  tfl_node *node;
  tfl_registration *operator;
  context->get_node(context, index, &node, &operator);
  layer read = {.code = operator->builtin_code };
  if (read.code != TFL_ADD && read.code != TFL_CONV_2D && read.code != TFL_FULLY_CONNECTED) {
    return (layer){.code = -1};
  }
  read.x = node->inputs->data[0], read.w = node->inputs->data[1], read.y = node->outputs->data[0];
  read.bias = node->inputs->size > 2 ? node->inputs->data[2] : -1;
  if (read.code == TFL_CONV_2D) read.conv = *(conv_options *)node->builtin_data;
  read.activation = read.code == TFL_CONV_2D ? read.conv.activation : *(int *)node->builtin_data;
  return read;
}

static void *init(tfl_context *context, const char *buffer, size_t length) {
  (void)length;
  const tfl_delegate_params *given = (const tfl_delegate_params *)buffer;
  partition *part = calloc(1, sizeof *part);
  for (; part->count < given->nodes->size; part->count++) {
    layer *node = &part->layers[part->count];
    *node = read_layer(context, given->nodes->data[part->count]);
    node->values = calloc((size_t)size_of(&context->tensors[node->y]), sizeof(double));
    for (int i = 0; i < given->outputs->size; i++)
      node->leaves |= given->outputs->data[i] == node->y;
  }
  return part;
}

static void release(tfl_context *context, void *data) {
  (void)context;
  partition *part = data;
  for (int i = 0; i < part->count; i++) free(part->layers[i].values);
  free(part);
}

static tfl_status take_nodes(tfl_context *context, tfl_delegate *delegate) {
  tfl_ints *plan, *taken = calloc(1, sizeof *taken + MOST_NODES * sizeof(int));
  context->get_execution_plan(context, &plan);
  for (int i = 0; i < plan->size && taken->size < MOST_NODES && !planted("takes_nothing"); i++) {
    layer node = read_layer(context, plan->data[i]);
    const tfl_tensor *x = &context->tensors[node.x], *w = &context->tensors[node.w];
    if (node.code < 0 || (x->type != TFL_FLOAT32 && x->type != TFL_INT8)) continue;
    if (planted("only_alone") && plan->size > 1) continue;
    if (node.code != TFL_ADD || x->bytes == w->bytes) taken->data[taken->size++] = plan->data[i];
  }
  tfl_registration kernel = {.init = init,
                             .free = release,
                             .invoke = invoke,
                             .builtin_code = TFL_DELEGATE,
                             .custom_name = "FaultyLayers"};
  tfl_status status = context->replace_nodes(context, kernel, taken, delegate);
  free(taken);
  return status;
}

tfl_delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                            void (*report_error)(const char *)) {
  (void)keys, (void)report_error;
  static tfl_delegate delegate = {.prepare = take_nodes};
  if (count) snprintf(faults, sizeof faults, "%s", values[0]);
  if (planted("dies_loading")) abort();
  return &delegate;
}

void tflite_plugin_destroy_delegate(tfl_delegate *delegate) { (void)delegate; }

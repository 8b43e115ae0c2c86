/* A plain softmax delegate that shares no code with ours. The option `fault` plants mistakes:
 * one name, or several joined by "+". It takes every type but float16, or that alone if it is to
 * flush it. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tflite_abi.h"

enum { TILE = 8, UNLUCKY_LENGTH = 17 };

typedef struct {
  int input, output;
  bool log;
  double beta;
  int runs;
  void *first_input;
} softmax_node;

static char faults[256];

static bool planted(const char *fault) { return strstr(faults, fault) != NULL; }

static int row_length(const tfl_tensor *tensor) {
  return tensor->dims->data[tensor->dims->size - 1];
}

/* Flushes what float16 would hold as a subnormal number, or with "too_much" far more. */
static double flushed(double real) {
  return real < (planted("too_much") ? 0x1p-9 : 0x1p-14) ? 0 : real;
}

/* By hand, since not every compiler has _Float16. Neither takes infinity or NaN. */
static double from_float16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
  return bits >> 15 ? -size : size;
}

static uint16_t to_float16(double probability) {
  int exponent = probability < 0x1p-14 ? -14 : ilogb(probability);
  return (uint16_t)((exponent + 14) * 1024 + lrint(ldexp(probability, 10 - exponent)));
}

static double load(const tfl_tensor *tensor, size_t index) {
  switch (tensor->type) {
  case TFL_INT8: return ((int8_t *)tensor->data)[index];
  case TFL_UINT8: return ((uint8_t *)tensor->data)[index];
  case TFL_INT16: return ((int16_t *)tensor->data)[index];
  case TFL_FLOAT16: return from_float16(((uint16_t *)tensor->data)[index]);
  default: return ((float *)tensor->data)[index];
  }
}

static void store(tfl_tensor *tensor, size_t index, double real) {
  if (planted("imprecise")) real *= 0.985;
  if (planted("scrambled")) real = (double)(index * 7919 % 13) / 13 - 0.4;
  if (tensor->type == TFL_FLOAT16) {
    ((uint16_t *)tensor->data)[index] = to_float16(flushed(real));
    return;
  }
  if (tensor->type == TFL_FLOAT32) {
    ((float *)tensor->data)[index] = (float)real;
    return;
  }
  double low = tensor->type == TFL_INT16 ? -32768 : tensor->type == TFL_INT8 ? -128 : 0;
  double high = low + (tensor->type == TFL_INT16 ? 65535 : 255);
  if (planted("step_high")) real += tensor->scale;
  if (planted("output_wraps")) low = -1e9, high = 1e9;
  long steps = lround(fmin(fmax(real / tensor->scale + tensor->zero_point, low), high));
  if (tensor->type == TFL_INT16) {
    ((uint16_t *)tensor->data)[index] = (uint16_t)steps;
  } else {
    ((uint8_t *)tensor->data)[index] = (uint8_t)steps;
  }
}

static double exponent(const softmax_node *node, const tfl_tensor *x, size_t index, double top) {
  double difference = load(x, index) - top;
  if (planted("difference_wraps") && (x->type == TFL_INT8 || x->type == TFL_UINT8)) {
    difference = (int8_t)(int)difference;
  }
  return difference * (x->scale ? x->scale : 1) * (planted("no_beta") ? 1 : node->beta);
}

/* Returns the row's sum of exponentials. */
static double normalise(const softmax_node *node, const tfl_tensor *x, tfl_tensor *y, size_t first,
                        size_t length, size_t stride, double sum) {
  size_t tiled = length / TILE * TILE;
  size_t summed = planted("tail_skipped") || planted("tail_not_summed") ? tiled : length;
  size_t written = planted("tail_skipped") || planted("tail_not_written") ? tiled : length;
  double top = -INFINITY;
  for (size_t i = 0; i < length; i++) top = fmax(top, load(x, first + i * stride));
  if (planted("no_maximum")) top = x->zero_point;
  for (size_t i = 0; i < summed; i++) {
    double term = expf((float)exponent(node, x, first + i * stride, top));
    sum += planted("flushes_terms") ? flushed(term) : term;
  }
  if (planted("sum_wraps")) sum = fmod(sum, 4096);  /* as Q12.20 would */
  if (planted("sum_stalls")) sum = fmin(sum, 2048); /* as float16 would */
  for (size_t i = 0; i < written; i++) {
    double z = exponent(node, x, first + i * stride, top);
    store(y, first + i * stride, node->log ? z - log(sum) : expf((float)z) / sum);
  }
  return sum;
}

static tfl_status break_down(tfl_context *context) {
  if (planted("segfault")) printf("last words"), *(volatile int *)NULL = 0;
  if (planted("exit")) exit(0);
  if (planted("abort")) {
    fputs("\033[31m<script>alert(1)</script> & ]]> \xff\n", stderr);
    abort();
  }
  while (planted("hang")) sleep(1);
  if (planted("error")) context->report_error(context, "the accelerator is busy");
  return planted("error") ? TFL_ERROR : TFL_OK;
}

static tfl_status invoke(tfl_context *context, tfl_node *kernel) {
  softmax_node *node = kernel->user_data;
  tfl_tensor *x = &context->tensors[node->input], *y = &context->tensors[node->output];
  size_t length = (size_t)row_length(x), size = 1, inner = 1;
  for (int axis = 0; axis < x->dims->size; axis++) size *= (size_t)x->dims->data[axis];
  if (length == UNLUCKY_LENGTH && break_down(context) != TFL_OK) return TFL_ERROR;
  while (planted("wedged")) sleep(1);
  if (planted("chatty")) puts("0"), fflush(stdout);
  if (planted("idle") || (planted("once") && node->runs++)) return TFL_OK;
  if (planted("stale_input")) { /* as if it were sent to the device on the first run alone */
    if (!node->first_input) node->first_input = memcpy(malloc(x->bytes), x->data, x->bytes);
    memcpy(x->data, node->first_input, x->bytes);
  }
  if (x->dims->size > 2 && (planted("axis_1") || planted("flattened"))) {
    size_t sample = size / (size_t)x->dims->data[0];
    length = planted("axis_1") ? (size_t)x->dims->data[1] : sample;
    inner = sample / length;
  }
  double sum = 0;
  for (size_t row = 0; row < (planted("one_row") ? 1 : size / length); row++) {
    size_t first = row / inner * length * inner + row % inner;
    sum = normalise(node, x, y, first, length, inner, planted("sum_carried") ? sum : 0);
  }
  return TFL_OK;
}

static void *init(tfl_context *context, const char *buffer, size_t length) {
  (void)length;
  tfl_node *original;
  tfl_registration *operator;
  context->get_node(context, ((const tfl_delegate_params *)buffer)->nodes->data[0], &original,
                    &operator);
  softmax_node *node = calloc(1, sizeof *node);
  node->input = original->inputs->data[0];
  node->output = original->outputs->data[0];
  node->log = operator->builtin_code == TFL_LOG_SOFTMAX;
  node->beta = node->log ? 1 : *(float *)original->builtin_data;
  return node;
}

static tfl_status prepare(tfl_context *context, tfl_node *kernel) {
  tfl_tensor *y = &context->tensors[((softmax_node *)kernel->user_data)->output];
  if (!planted("misshapen")) return TFL_OK;
  tfl_ints *dims = malloc(sizeof *dims + sizeof(int));
  dims->size = 1;
  dims->data[0] = (int)y->bytes;
  return context->resize_tensor(context, y, dims);
}

static void release(tfl_context *context, void *node) {
  (void)context;
  free(((softmax_node *)node)->first_input);
  free(node);
}

static tfl_status take_node(tfl_context *context, tfl_delegate *delegate) {
  tfl_ints *plan;
  tfl_node *node;
  tfl_registration *operator;
  context->get_execution_plan(context, &plan);
  context->get_node(context, plan->data[0], &node, &operator);
  const tfl_tensor *x = &context->tensors[node->inputs->data[0]];
  if ((x->type == TFL_FLOAT16) != planted("flushes") || planted("takes_nothing")) return TFL_OK;
  if (planted("picky") && (x->type != TFL_INT8 || row_length(x) > 8)) return TFL_OK;
  if (planted("cannot_prepare")) return TFL_ERROR;
  tfl_registration kernel = {.init = init,
                             .free = release,
                             .prepare = prepare,
                             .invoke = invoke,
                             .builtin_code = TFL_DELEGATE,
                             .custom_name = "Faulty"};
  return context->replace_nodes(context, kernel, plan, delegate);
}

tfl_delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                            void (*report_error)(const char *)) {
  static tfl_delegate delegate = {.prepare = take_node};
  for (size_t i = 0; i < count; i++) {
    if (strcmp(keys[i], "fault") != 0) {
      report_error("the only option is fault");
      return NULL;
    }
    snprintf(faults, sizeof faults, "%s", values[i]);
  }
  if (planted("dies_loading")) raise(SIGILL);
  if (planted("no_device")) return fputs("no device found\n", stderr), NULL;
  return &delegate;
}

void tflite_plugin_destroy_delegate(tfl_delegate *delegate) {
  if (planted("dies_closing")) raise(SIGSEGV);
}

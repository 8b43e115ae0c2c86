/* Checks the kernels against double arithmetic and times them, on a board with no Python.
 * The exit status is 1 if a result is outside the bounds that the manual states. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "runtime/types.h"
#include "selftest_linear.h"
#include "timing.h"

#define MOST_ELEMENTS 8192
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct shape {
  unsigned outer, length, inner;
} shape;

typedef struct format {
  const char *name;
  es_type type;
  double input_scale, output_scales[2]; /* for softmax, and for log-softmax */
  int32_t output_zero_points[2];
} format;

typedef union tensor {
  float floats[MOST_ELEMENTS];
  int16_t shorts[MOST_ELEMENTS];
  int8_t bytes[MOST_ELEMENTS];
  uint8_t unsigned_bytes[MOST_ELEMENTS];
} tensor;

static const shape shapes[] = {{1, 12, 1}, {512, 3, 1}, {33, 47, 1}, {8, 1000, 1}, {1, 21, 301}};
static const format formats[] = {
    {"float32", ES_FLOAT32, 1, {1, 1}, {0, 0}},
    {"int16", ES_INT16, 0.0004, {1 / 32768.0, 1 / 1024.0}, {0, 0}},
    {"int8", ES_INT8, 0.1, {1 / 256.0, 1 / 16.0}, {-128, 127}},
    {"uint8", ES_UINT8, 0.1, {1 / 256.0, 1 / 16.0}, {0, 255}},
};

static tensor input, output;
static char plan_memory[16 << 10], workspace[256 << 10];

static double get(const tensor *t, es_type type, size_t i) {
  if (type == ES_FLOAT32) return t->floats[i];
  return type == ES_INT16 ? t->shorts[i] : type == ES_INT8 ? t->bytes[i] : t->unsigned_bytes[i];
}

static void fill_input(es_type type) {
  uint32_t state = 1;
  for (size_t i = 0; i < MOST_ELEMENTS; i++) {
    state = state * 1664525 + 1013904223;
    int32_t value = (int32_t)(state >> 16) - 32768;
    if (type == ES_FLOAT32) input.floats[i] = (float)value / 3000;
    if (type == ES_INT16) input.shorts[i] = (int16_t)value;
    if (es_type_size(type) == 1) input.bytes[i] = (int8_t)(value / 256);
  }
}

/* The error of one result as a fraction of its bound. `d` is z less the row's largest. */
static double judge(const format *f, bool is_log, double got, double d, double sum, double c) {
  double exact = is_log ? d - log(sum) : exp(d) / sum;
  if (f->type == ES_FLOAT32)
    return fabs(got - exact) / FLT_EPSILON /
           (is_log ? c * fmax(1, -exact) : (c - 2 * d) * exact + 2 * FLT_MIN / FLT_EPSILON);
  double steps = exact / f->output_scales[is_log] + f->output_zero_points[is_log];
  steps = fmin(fmax(steps, es_type_min(f->type)), es_type_max(f->type));
  return fabs(got - steps) / (f->type == ES_INT16 ? 0.55 : 0.51);
}

static double worst_error(const format *f, bool is_log, shape s) {
  const double c = 8 + log(s.length);
  double worst = 0;
  for (size_t row = 0; row < s.outer * s.inner; row++) {
    size_t first = row / s.inner * s.length * s.inner + row % s.inner;
    size_t end = first + s.length * s.inner;
    double maximum = -INFINITY, sum = 0;
    for (size_t i = first; i < end; i += s.inner) maximum = fmax(maximum, get(&input, f->type, i));
    for (size_t i = first; i < end; i += s.inner)
      sum += exp((get(&input, f->type, i) - maximum) * f->input_scale);
    for (size_t i = first; i < end; i += s.inner) {
      double d = (get(&input, f->type, i) - maximum) * f->input_scale;
      double error = judge(f, is_log, get(&output, f->type, i), d, sum, c);
      worst = isnan(error) ? INFINITY : fmax(worst, error);
    }
  }
  return worst;
}

static bool passes(es_isa isa, const format *f, bool is_log, shape s) {
  es_descriptor descriptor = {.size = sizeof descriptor,
                              .op = is_log ? ES_LOG_SOFTMAX : ES_SOFTMAX,
                              .length = s.length,
                              .inner = s.inner,
                              .beta = 1,
                              .isa = isa};
  es_tensor_info in = {sizeof in, f->type, .scale = f->input_scale};
  es_tensor_info out = {sizeof out, f->type, f->output_zero_points[is_log],
                        .scale = f->output_scales[is_log]};
  es_plan *plan;
  es_status status = es_create(&descriptor, &in, &out, plan_memory, sizeof plan_memory, &plan);
  if (!status && es_workspace_size(plan) > sizeof workspace) status = ES_ERROR_MEMORY;
  if (!status) status = es_run(plan, s.outer, &input, &output, NULL, workspace);
  printf("%-8s %3u x %4u x %3u  ", f->name, s.outer, s.length, s.inner);
  if (status) {
    printf("FAILED: %s\n", es_status_message(status));
    return false;
  }
  double error = worst_error(f, is_log, s);
  double nanoseconds = 1e9 * seconds_per_run(plan, s.outer, &input, &output, workspace) /
                       (s.outer * s.length * s.inner);
  printf("%-34s %11.2f %10.2f%s\n", es_kernel_name(plan), error, nanoseconds,
         error <= 1 ? "" : "  FAILED");
  return error <= 1;
}

int main(void) {
  es_isa isa;
  es_status status = es_isa_default(&isa);
  if (status) {
    puts(es_status_message(status));
    return 1;
  }
  printf("edgesoftmax %s on %s\n", es_version(), es_isa_name(isa));
  printf("%-8s %-17s %-34s %11s %10s\n", "type", "shape", "kernel", "error/bound", "ns/element");
  int checks = 0, failures = 0;
  for (const format *f = formats; f < formats + COUNT(formats); f++) {
    if (!es_is_built(f->type)) continue;
    fill_input(f->type);
    for (size_t i = 0; i < 2 * COUNT(shapes); i++, checks++)
      failures += !passes(isa, f, i >= COUNT(shapes), shapes[i % COUNT(shapes)]);
  }
#if !ES_SMALL
  failures += check_linear();
  checks += LINEAR_CHECKS;
#endif
  printf("%d of %d checks passed\n", checks - failures, checks);
  return failures || !checks;
}

/* libFuzzer drives the operations on rows. Every instruction set must give the scalar kernels'
 * status, and their results to within both sides' error bounds. Each buffer is exactly as long as
 * the interface asks, so that AddressSanitizer sees any access past it. */
#include "choices.h"

enum { MAX_ELEMENTS = 1 << 16 };

static bool is_top_k(es_op op) { return op == ES_TOP_K || op == ES_LOG_TOP_K; }
static bool is_gradient(es_op op) { return op == ES_SOFTMAX_GRAD || op == ES_LOG_SOFTMAX_GRAD; }
static bool is_summary(es_op op) { return op == ES_LOGSUMEXP || op == ES_CROSS_ENTROPY; }

static es_groups take_groups(size_t length) {
  size_t count = take_size(), entry_size = take(1) % 2 ? 4 : 8;
  bool by_offsets = take(1) % 2, sorted = take(1) % 2;
  size_t entry_count = by_offsets ? count + 1 : length;
  size_t spoiled = take(1) < 240 ? SIZE_MAX : take_size();
  uint8_t *entries = allocate(entry_count * entry_size, take(1) % 8);
  int64_t entry = 0;
  for (size_t i = 0; i < entry_count; i++) {
    if (!by_offsets)
      entry = sorted ? i * count / length : noise() % (count ? count : 1);
    else if (i)
      entry += i == count ? length - entry : noise() % (2 * (length - entry) / (count - i + 1) + 1);
    int64_t wide = i == spoiled ? (int64_t)take(8) >> take(1) % 64 : entry;
    int32_t narrow = (int32_t)wide;
    memcpy(entries + i * entry_size, entry_size == 4 ? (void *)&narrow : &wide, entry_size);
  }
  es_groups groups = {.size = mostly(sizeof groups), .entries = entries, .entry_size = entry_size};
  groups.kind = by_offsets ? ES_GROUP_OFFSETS : ES_GROUP_INDEX;
  groups.count = by_offsets ? count : mostly(count);
  groups.epsilon = mostly_real(take(1) < 224 ? 0 : take_magnitude(30));
  return groups;
}

static es_mask take_mask(size_t shape[3], ptrdiff_t strides[3]) {
  size_t start;
  const size_t bytes = take_layout(3, shape, 1, true, strides, &start);
  uint8_t *data = allocate(bytes, 0), density = take(1);
  for (size_t i = 0; i < bytes; i++) data[i] = noise() % 255 < density ? 1 + noise() % 255 : 0;
  shape[1] = mostly(shape[1]);
  return (es_mask){mostly(sizeof(es_mask)), data + start, 3, shape, strides};
}

static es_mask take_bias(es_type type, const size_t shape[3], ptrdiff_t strides[3]) {
  size_t start;
  const size_t count = take_layout(3, shape, 1, true, strides, &start);
  for (size_t i = 0; i < 3; i++) strides[i] *= (ptrdiff_t)type_sizes[type];
  return (es_mask){0, take_values(type, count, false) + start * type_sizes[type], 3, shape,
                   strides};
}

static const uint8_t *take_targets(size_t count, size_t length) {
  uint8_t *data = allocate(count * sizeof(int64_t), take(1) % 8);
  for (size_t i = 0; i < count; i++) {
    int64_t target = length ? noise() % length : 0;
    if (i + 1 == count) target = (int64_t)mostly(target);
    memcpy(data + i * sizeof target, &target, sizeof target);
  }
  return data;
}

typedef struct call {
  es_descriptor descriptor;
  es_tensor_info input, output, bias_info; /* without a bias, its type is 0 */
  size_t outer, input_count, output_count;
  const uint8_t *values, *gradient, *targets;
  const es_mask *mask;
  es_mask bias;
  bool in_place;
} call;

typedef struct outcome {
  es_status status;
  uint8_t *values, *indices;
} outcome;

/* Returns how many there are. */
static size_t list_operands(const call *c, const void *input, outcome result, es_operand *list) {
  static const es_tensor_info positions = {.size = sizeof positions, .type = ES_INT64};
  const es_op op = c->descriptor.op;
  const es_mask *m = c->mask, *b = &c->bias;
  size_t count = 0;
#define ADD(...)                                                                                   \
  list[count++] = (es_operand) { sizeof *list, .role = __VA_ARGS__ }
  ADD(ES_OUTPUT, &c->output, result.values);
  ADD(ES_INPUT, &c->input, input);
  if (is_top_k(op)) ADD(ES_INDICES, &positions, result.indices);
  if (is_gradient(op)) ADD(ES_GRADIENT, &c->input, c->gradient);
  if (op == ES_CROSS_ENTROPY) ADD(ES_TARGETS, &positions, c->targets);
  if (c->bias_info.type) ADD(ES_BIAS, &c->bias_info, b->data, b->rank, b->shape, b->strides);
  if (m && !is_gradient(op)) ADD(ES_MASK, NULL, m->data, m->rank, m->shape, m->strides);
  return count;
}

static es_status plan_size(const call *c, const es_descriptor *d, size_t *bytes) {
  es_operand list[6];
  return es_plan_size_operands(d, list, list_operands(c, NULL, (outcome){0}, list), bytes);
}

static outcome run(const call *c, es_isa isa, int threads) {
  es_descriptor d = c->descriptor;
  d.isa = isa;
  d.threads = threads;
  size_t bytes, output_bytes = c->output_count * type_sizes[c->output.type];
  outcome result = {plan_size(c, &d, &bytes), allocate(output_bytes, noise() % 64),
                    allocate(is_top_k(d.op) ? c->output_count * sizeof(int64_t) : 0, noise() % 64)};
  if (result.status) return result;

  es_plan *plan;
  uint8_t *memory = noise() % 2 ? malloc(bytes) : NULL;
  const void *input = c->in_place ? memcpy(result.values, c->values, output_bytes) : c->values;
  es_operand list[6];
  const size_t count = list_operands(c, input, result, list);
  const bool by_operands = c->bias_info.type || d.op == ES_CROSS_ENTROPY || c->outer % 2;
  result.status = by_operands ? es_create_operands(&d, list, count, memory, bytes, &plan)
                              : es_create(&d, &c->input, &c->output, memory, bytes, &plan);
  CHECK(!result.status == !!plan);
  if (plan) {
    size_t kept = block_count;
    /* One byte into a cache line leaves no slack after the part that the kernels use. */
    uint8_t *workspace = allocate(es_workspace_size(plan), 1 + 16 * (noise() % 4));
    if (by_operands)
      result.status = es_run_operands(plan, c->outer, list, count, workspace);
    else if (is_top_k(d.op))
      result.status =
          es_run_top_k(plan, c->outer, input, result.values, result.indices, c->mask, workspace);
    else if (is_gradient(d.op))
      result.status =
          es_run_grad(plan, c->outer, c->gradient, input, result.values, c->mask, workspace);
    else
      result.status = es_run(plan, c->outer, input, result.values, c->mask, workspace);
    for (size_t i = 0; result.status && i < output_bytes; i++)
      CHECK(result.values[i] == (c->in_place ? c->values[i] : 0xff));
    release_from(kept);
  }
  es_destroy(plan);
  free(memory);
  return result;
}

static bool are_close(const call *c, double a, double b) {
  static const double relative[] = {0, 1e-12, 5e-5, 1.1e-3, 8e-3, 5e-5, 5e-5, 5e-5};
  static const double absolute[] = {0, 4 * DBL_MIN, 4 * FLT_MIN, 0x1p-24, 4 * FLT_MIN, 1, 1, 1};
  static const double largest[] = {0, DBL_MAX, FLT_MAX, 65504, FLT_MAX, 255, 255, 32768};
  if (a == b || isnan(a) || isnan(b)) return isnan(a) == isnan(b);
  const es_descriptor *d = &c->descriptor;
  es_type type = c->output.type;
  a = fmax(fmin(a, largest[type]), -largest[type]) -
      (is_quantized(type) ? c->output.zero_point : 0);
  b = fmax(fmin(b, largest[type]), -largest[type]) -
      (is_quantized(type) ? c->output.zero_point : 0);
  /* Where terms cancel, the error follows their size and not the result's. */
  double terms = is_gradient(d->op) ? fabs(d->beta) * d->length : d->op == ES_LOGSUMEXP ? 16 : 0;
  double floor =
      d->op == ES_LOG_SOFTMAX || d->op == ES_LOG_TOP_K || d->op == ES_CROSS_ENTROPY ? 1e-25 : 0;
  double slack = 5 * relative[type] * fmax(fmax(fabs(a), fabs(b)), terms);
  return fabs(a - b) <= slack + absolute[type] + floor / (is_quantized(type) ? c->output.scale : 1);
}

static void compare(const call *c, outcome got, outcome scalar, bool same_bits) {
  CHECK(got.status == scalar.status);
  if (c->bias_info.type && !same_bits) return; /* each may round z in its own way */
  for (size_t i = 0; !got.status && i < c->output_count; i++) {
    double a = decode(c->output.type, got.values, i), b = decode(c->output.type, scalar.values, i);
    bool agree = same_bits ? a == b || (isnan(a) && isnan(b)) : are_close(c, a, b);
    if (agree && is_top_k(c->descriptor.op) && !isnan(a))
      agree = !memcmp(got.indices + 8 * i, scalar.indices + 8 * i, 8);
    if (agree) continue;
    const es_descriptor *d = &c->descriptor;
    fprintf(stderr, "op %d, types %d to %d, %zu x %zu x %zu, beta %g, mask %d, groups %d\n", d->op,
            c->input.type, c->output.type, c->outer, d->length, d->inner, d->beta, !!c->mask,
            !!d->groups);
    fprintf(stderr, "result %zu is %.17g, but %.17g from the scalar kernel\n", i, a, b);
    abort();
  }
}

/* Takes what to compute, but not yet its data. */
static call take_call(es_groups *groups) {
  call c = {.descriptor = {.size = mostly(sizeof c.descriptor)}, .outer = take_size() % 70};
  es_descriptor *d = &c.descriptor;
  es_op op = take(1) % 2 ? ES_SOFTMAX + take(1) % 2 : ES_SOFTMAX + take(1) % 8;
  d->op = mostly(op);
  d->mode = mostly(take(1) < 240 ? ES_MODE_ACCURATE : ES_MODE_TFLITE);
  size_t length = take_size(), inner = take(1) % 2 ? 1 : take_size() % 300;
  d->length = mostly(length);
  d->inner = mostly(inner);
  d->k = mostly(is_top_k(op) ? take_size() % (length + 1) : 0);
  d->threads = mostly(take(1) % 4);
  d->beta = mostly_real((double[]){1, 1, 1, -1, -1, 0}[take(1) % 6] * take_magnitude(30));
  d->allows_zero_beta = mostly(1);

  es_type input = ES_FLOAT64 + take(1) % (is_gradient(op) ? 4 : 7), output = input;
  if (op <= ES_LOG_SOFTMAX && take(1) % 2) output = ES_FLOAT64 + take(1) % 7;
  if (is_summary(op) || is_top_k(op)) output = take(1) % 4 ? ES_FLOAT32 : ES_FLOAT64;
  c.input = take_tensor(input);
  c.output = take_tensor(output);
  if (take(1) % 2) { /* the default quantization, which has kernels of its own */
    c.output.scale = op == ES_LOG_SOFTMAX ? 1 / 16.0 : output == ES_INT16 ? 0x1p-15 : 1 / 256.0;
    c.output.zero_point = op == ES_LOG_SOFTMAX ? 127 : output == ES_INT8 ? -128 : 0;
  }
  d->has_ignore_index = take(1) % 2;
  if (take(1) % 4 == 3)
    c.bias_info =
        (es_tensor_info){.size = sizeof c.bias_info, .type = mostly(ES_FLOAT64 + take(1) % 4)};
  if (take(1) % 4 == 3 && d->length == length) {
    *groups = take_groups(length);
    d->groups = groups;
  }
  return c;
}

/* Whether the tensors are small enough to run. */
static bool count_elements(call *c) {
  const es_descriptor *d = &c->descriptor;
  size_t kept = is_top_k(d->op) ? d->k : d->length;
  if (is_summary(d->op)) kept = d->groups ? d->groups->count : 1;
  double longest = fmax(1, fmax(d->length, kept)) * fmax(1, d->inner);
  if (longest > MAX_ELEMENTS) return false;
  if (longest * c->outer > MAX_ELEMENTS) c->outer = 1;
  c->input_count = c->outer * d->length * d->inner;
  c->output_count = c->outer * kept * d->inner;
  return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  start_choices(data, size);
  es_groups groups;
  call c = take_call(&groups);
  const es_descriptor *d = &c.descriptor;
  size_t bytes;
  if (plan_size(&c, d, &bytes) == ES_OK && count_elements(&c)) {
    size_t shape[] = {c.outer, d->length, d->inner};
    ptrdiff_t strides[3];
    es_mask mask;
    if (take(1) % 3 == 2) c.mask = (mask = take_mask(shape, strides), &mask);
    c.in_place = (d->op <= ES_LOG_SOFTMAX || is_gradient(d->op)) &&
                 type_sizes[c.input.type] == type_sizes[c.output.type] && take(1) % 2;
    c.values = take_values(c.input.type, c.input_count, false);
    if (is_gradient(d->op)) c.gradient = take_values(c.input.type, c.input_count, true);
    if (d->op == ES_CROSS_ENTROPY) c.targets = take_targets(c.output_count, d->length);
    size_t bias_shape[] = {c.outer, d->length, d->inner};
    ptrdiff_t bias_strides[3];
    if (c.bias_info.type) c.bias = take_bias(c.bias_info.type, bias_shape, bias_strides);

    outcome scalar = run(&c, ES_ISA_SCALAR, 1);
    size_t kept = block_count;
    for (es_isa isa = ES_ISA_SCALAR; isa <= ES_ISA_NEON; isa++) {
      if (!es_isa_supported(isa) || (isa == ES_ISA_SCALAR && d->threads < 3)) continue;
      compare(&c, run(&c, isa, d->threads), scalar, isa == ES_ISA_SCALAR);
      release_from(kept);
    }
  }
  release_from(0);
  return 0;
}

/* libFuzzer drives attention, with and without a chain's rules. Every instruction set must give the
 * right status, and results within docs/numerics.md's bound of the plain sums below. Each buffer is
 * exactly as long as the interface asks, so that AddressSanitizer sees any access past it. */
#include "choices.h"

enum { CHOICES = 1024, RANK = 4, MAX_KEYS = 1200, MAX_DEPTH = 512, MAX_PRODUCTS = 1 << 18 };
enum { Q, K, V, OUTPUT, BIAS, MASK, TENSORS };

/* Batch x heads x tokens x depth. The mask and the bias have keys in the place of the depth. */
typedef struct tensor {
  es_tensor_info info; /* its type is 0 if the call has no such tensor */
  size_t shape[RANK], bytes;
  ptrdiff_t strides[RANK];
  uint8_t *block, *data;
} tensor;

typedef struct call {
  es_descriptor descriptor;
  es_chain_rules rules;
  tensor of[TENSORS];
} call;

/* What one result must be. A NaN bound lets it be anything. */
typedef struct expected {
  double value, bound;
} expected;

static double real_at(const tensor *t, size_t batch, size_t head, size_t token, size_t item) {
  const size_t index[] = {batch, head, token, item};
  const uint8_t *at = t->data;
  for (size_t i = 0; i < RANK; i++) at += t->shape[i] > 1 ? (ptrdiff_t)index[i] * t->strides[i] : 0;
  const double stored = decode(t->info.type, at, 0);
  return is_quantized(t->info.type) ? (stored - t->info.zero_point) * t->info.scale : stored;
}

static es_tensor_info take_info(es_type type) {
  es_tensor_info info = take_tensor(type);
  if (take(1) < 240) info.channels = 0, info.scale = 0.1 * take_magnitude(3);
  return info;
}

static void take_range(double *low, double *high) {
  const double middle = take(1) / 32.0 - 4, radius = 10 * take_magnitude(30);
  *low = mostly_real(take(1) % 3 ? middle - radius : -INFINITY);
  *high = mostly_real(take(1) % 3 ? middle + radius : INFINITY);
}

/* Takes what to compute, but not yet its data. */
static void take_call(call *c) {
  static const es_type types[] = {ES_FLOAT32, ES_INT8,    ES_UINT8,
                                  ES_FLOAT64, ES_FLOAT16, ES_BFLOAT16};
  es_descriptor *d = &c->descriptor;
  *d = (es_descriptor){.size = mostly(sizeof *d), .op = ES_ATTENTION, .inner = mostly(1)};
  d->length = mostly(1 + take_size() % MAX_DEPTH);
  d->value_depth = mostly(1 + take_size() % MAX_DEPTH);
  d->threads = take(1) % 4;
  d->beta = mostly_real((double[]){1, 1, 1, -1, 0}[take(1) % 5] * take_magnitude(30));
  d->allows_zero_beta = mostly(1);
  d->int8 = mostly(take(1) % 4 == 3);
  if (d->int8 &&
      take(1) % 4) /* it rounds only where there is enough work, here and in the lengths */
    d->length = 1 + take(1) % 63, d->value_depth = 64 - d->length + take(1) % 3;

  const size_t usual = take(1) % 6; /* the kernels for one type throughout are the common ones */
  for (size_t i = Q; i <= OUTPUT; i++)
    c->of[i].info = take_info(types[take(1) < 192 ? usual : take(1) % 6]);
  const bool has_rules = take(1) % 2, has_bias = take(1) % 2, has_mask = take(1) % 2;
  if (has_bias)
    c->of[BIAS].info =
        (es_tensor_info){.size = sizeof(es_tensor_info), .type = ES_FLOAT64 + take(1) % 4};
  if (has_mask) c->of[MASK].info = (es_tensor_info){.type = ES_UINT8, .scale = 1};
  d->mask_keeps_bias = mostly(has_bias && (has_rules || take(1) % 2));
  d->causal = mostly(!has_rules && take(1) % 2);
  if (!has_rules) return;
  d->rules = &c->rules;
  c->rules.size = mostly(sizeof c->rules);
  take_range(&c->rules.product_low, &c->rules.product_high);
  take_range(&c->rules.score_low, &c->rules.score_high);
  c->rules.softmax_beta = mostly_real(take(1) % 2 ? 1 : 10 * take_magnitude(30));
  c->rules.clears_nans = take(1) % 2;
  c->rules.weight_high = mostly_real(take(1) % 2 ? 0.5 + take(1) / 510.0 : 0);
}

/* Gives the keys at one end a very low bias, and perhaps the others none. */
static void pad_keys(tensor *bias) {
  static const float lows[] = {-10000, -1001, -FLT_MAX, -INFINITY};
  const float low = lows[take(1) % 4];
  const size_t *shape = bias->shape, edge = take(2) % (shape[3] + 1);
  const bool at_start = take(1) % 4 == 3, clears_others = take(1) % 2;
  for (size_t i = 0; i < shape[0] * shape[1] * shape[2] * shape[3]; i++) {
    uint8_t *at = bias->data;
    for (size_t axis = RANK, rest = i; axis--; rest /= shape[axis])
      at += (ptrdiff_t)(rest % shape[axis]) * bias->strides[axis];
    const bool is_padded = (i % shape[3] < edge) == at_start;
    if (is_padded || clears_others) encode(bias->info.type, at, 0, is_padded ? low : 0);
  }
}

static void take_data(call *c, size_t which, const size_t shape[RANK]) {
  tensor *t = &c->of[which];
  if (!t->info.type) return;
  const bool is_strided = which == BIAS || which == MASK;
  for (size_t i = 0; i < RANK; i++) t->shape[i] = is_strided && take(1) % 4 == 3 ? 1 : shape[i];
  size_t start, size = type_sizes[t->info.type];
  t->strides[RANK - 1] = 1;
  const size_t count = is_strided ? take_layout(RANK, t->shape, 1, true, t->strides, &start)
                                  : take_layout(RANK - 1, t->shape, shape[RANK - 1],
                                                which != OUTPUT, t->strides, &start);
  for (size_t i = 0; i < RANK; i++) t->strides[i] *= (ptrdiff_t)size;
  t->bytes = count * size;
  const bool is_plain = !is_quantized(t->info.type) && take(1) < (which == BIAS ? 64 : 192);
  t->block = which == OUTPUT || which == MASK
                 ? allocate(t->bytes, take(1) % 64)
                 : (uint8_t *)take_values(t->info.type, count, is_plain);
  t->data = t->block + start * size;
  if (which == BIAS && take(1) % 4 == 3) pad_keys(t);
  if (which != MASK) return;
  const size_t density = take(1), run = take(1) % 2 ? 1 : 64; /* a hidden block is skipped whole */
  for (size_t i = 0; i < count; i++)
    t->block[i] = i % run ? t->block[i - 1] : noise() % 255 < density ? 0 : 1 + noise() % 255;
}

static void take_tensors(call *c) {
  const size_t depth = c->descriptor.length, value_depth = c->descriptor.value_depth;
  size_t batches = 1 + take(1) % 2, shared = 1 + take(1) % 3, heads = shared * (1 + take(1) % 3);
  size_t queries = (take_size() + 1) % 200, keys = (take_size() + 1) % MAX_KEYS;
  if (c->descriptor.int8 && take(1) % 4) queries = 40 + take(1) % 10, keys = 40 + take(1) % 40;
  if (batches * heads * queries * keys * (depth + value_depth) > MAX_PRODUCTS)
    batches = heads = shared = 1;
  while (queries > 1 && queries * (keys + 1) * (depth + value_depth) > MAX_PRODUCTS) queries /= 2;
  while (keys * (depth + value_depth) > MAX_PRODUCTS) keys /= 2;
  const size_t shapes[TENSORS][RANK] = {
      [Q] = {batches, heads, queries, depth},     [K] = {batches, shared, keys, depth},
      [V] = {batches, shared, keys, value_depth}, [OUTPUT] = {batches, heads, queries, value_depth},
      [BIAS] = {batches, heads, queries, keys},   [MASK] = {batches, heads, queries, keys}};
  for (size_t i = 0; i < TENSORS; i++) take_data(c, i, shapes[i]);
}

static double clamp(double x, double low, double high) {
  return x < low ? low : x > high ? high : x;
}

static double finite_size(double x) { return isfinite(x) ? fabs(x) : 0; }

/* One query's weights, all NaN if it has none. Returns A of the bound, or NaN where a float may
 * overflow sooner than a double. */
static double find_weights(const call *c, size_t batch, size_t head, size_t query,
                           double *weights) {
  const es_descriptor *d = &c->descriptor;
  const es_chain_rules none = {0, -INFINITY, INFINITY, -INFINITY, INFINITY, 1, 0, 0};
  const es_chain_rules *r = d->rules ? d->rules : &none;
  const tensor *q = &c->of[Q], *k = &c->of[K], *bias = &c->of[BIAS], *mask = &c->of[MASK];
  const size_t keys = k->shape[2], key_head = head / (q->shape[1] / k->shape[1]);
  double largest = 0, maximum = -INFINITY, total = 0;
  for (size_t key = 0; key < keys; key++) {
    double product = 0, size = 0;
    for (size_t i = 0; i < d->length; i++) {
      const double x = real_at(q, batch, head, query, i), y = real_at(k, batch, key_head, key, i);
      if (fmax(finite_size(x), finite_size(y)) > 1e12) return NAN;
      if (isinf(x * y) && fmin(fabs(x), fabs(y)) < 1e-12) return NAN; /* it may be flushed to 0 */
      product += x * y, size += finite_size(x * y);
    }
    const double added = bias->data ? real_at(bias, batch, head, query, key) : 0;
    const bool is_kept = !mask->data || real_at(mask, batch, head, query, key);
    product = is_kept ? clamp(d->beta * product, r->product_low, r->product_high) : 0;
    double z = clamp(product + added, r->score_low, r->score_high);
    if ((!is_kept && !d->mask_keeps_bias) || (added == -INFINITY && !d->rules)) z = -INFINITY;
    if (d->causal && key + q->shape[2] > query + keys) z = -INFINITY;
    size = fabs(d->beta) * size + finite_size(product) + finite_size(added);
    largest = fmax(largest, size + finite_size(z));
    maximum = fmax(maximum, weights[key] = z);
  }
  if (maximum == -INFINITY && !d->rules) maximum = 0; /* a query with no key gives 0 */
  for (size_t key = 0; key < keys; key++)
    total += weights[key] = exp(r->softmax_beta * (weights[key] - maximum));
  for (size_t key = 0; key < keys; key++)
    weights[key] = isnan(total) && r->clears_nans ? 0 : total ? weights[key] / total : 0;
  for (size_t key = 0; r->weight_high && key < keys; key++)
    weights[key] = clamp(weights[key], 0, r->weight_high);
  return largest * fmax(r->softmax_beta, 1) < 1e30 ? largest * r->softmax_beta : NAN;
}

/* What `int8` adds to the bound: this times V, and `of_values`. */
typedef struct rounding_error {
  double of_weights, of_values;
} rounding_error;

static rounding_error find_rounding_error(const call *c, size_t batch, size_t head, size_t query) {
  const es_descriptor *d = &c->descriptor;
  const tensor *q = &c->of[Q], *k = &c->of[K], *v = &c->of[V];
  if (!d->int8) return (rounding_error){0, 0};
  const size_t key_head = head / (q->shape[1] / k->shape[1]);
  double query_square = 0, key_square = 0, largest = 0;
  for (size_t i = 0; i < d->length; i++)
    query_square += pow(finite_size(real_at(q, batch, head, query, i)), 2);
  for (size_t key = 0; key < k->shape[2]; key++) {
    double square = 0;
    for (size_t i = 0; i < d->length; i++)
      square += pow(finite_size(real_at(k, batch, key_head, key, i)), 2);
    for (size_t i = 0; i < d->value_depth; i++)
      largest = fmax(largest, finite_size(real_at(v, batch, key_head, key, i)));
    key_square = fmax(key_square, square);
  }
  const double gain = fabs(d->beta) * (d->rules ? d->rules->softmax_beta : 1);
  return (rounding_error){expm1(2 * gain * sqrt(query_square * key_square * (d->length + 15)) / 96),
                          largest / 180};
}

static expected expect(const call *c, const double *weights, double a, rounding_error rounded,
                       size_t batch, size_t key_head, size_t channel) {
  static const double rounding[] = {
      [ES_FLOAT32] = 0x1p-24, [ES_FLOAT16] = 0x1p-11, [ES_BFLOAT16] = 0x1p-8, [ES_INT16] = 0};
  const tensor *v = &c->of[V];
  const es_tensor_info *out = &c->of[OUTPUT].info;
  double value = 0, largest = 0;
  for (size_t key = 0; key < v->shape[2]; key++) {
    const double x = real_at(v, batch, key_head, key, channel);
    if (!(fabs(x) < 6e4)) return (expected){0, NAN}; /* past what float16 holds */
    value += weights[key] * x, largest = fmax(largest, fabs(x));
  }
  const double steps = 32 + log(v->shape[2] + 1) + (4 + fmin(c->descriptor.length, 72) / 2) * a;
  double bound = steps * 0x1p-23 * largest + rounding[out->type] * fabs(value) +
                 (out->type == ES_FLOAT16 ? 0x1p-24 : 1e-35);
  bound += rounded.of_weights * largest + rounded.of_values;
  if (is_quantized(c->of[Q].info.type) && is_quantized(c->of[K].info.type) &&
      is_quantized(v->info.type))
    bound += 0.3 * v->info.scale;
  if (!is_quantized(out->type)) return (expected){value, bound};
  const double lowest = ((out->type == ES_INT8 ? -128 : 0) - out->zero_point) * out->scale;
  return (expected){clamp(value, lowest, lowest + 255 * out->scale),
                    isnan(value) ? NAN : bound + 0.501 * out->scale};
}

/* Every result, in C order. */
static const expected *expect_all(const call *c) {
  const size_t *shape = c->of[OUTPUT].shape, sharing = shape[1] / c->of[K].shape[1];
  expected *all = (expected *)allocate(shape[0] * shape[1] * shape[2] * shape[3] * sizeof *all, 0);
  for (size_t row = 0; row < shape[0] * shape[1] * shape[2]; row++) {
    const size_t batch = row / shape[2] / shape[1], head = row / shape[2] % shape[1];
    double weights[MAX_KEYS];
    const double a = find_weights(c, batch, head, row % shape[2], weights);
    const rounding_error rounded = find_rounding_error(c, batch, head, row % shape[2]);
    for (size_t i = 0; i < shape[3]; i++)
      all[row * shape[3] + i] =
          isnan(a) ? (expected){0, NAN} : expect(c, weights, a, rounded, batch, head / sharing, i);
  }
  return all;
}

static void compare(const call *c, const expected *all, es_isa isa) {
  const tensor *y = &c->of[OUTPUT];
  const size_t *shape = y->shape;
  for (size_t i = 0; i < shape[0] * shape[1] * shape[2] * shape[3]; i++) {
    const size_t row = i / shape[3];
    const double got = real_at(y, row / shape[2] / shape[1], row / shape[2] % shape[1],
                               row % shape[2], i % shape[3]);
    if (isnan(all[i].value) ? isnan(got) || is_quantized(y->info.type)
                            : isnan(all[i].bound) || fabs(got - all[i].value) <= all[i].bound)
      continue;
    const es_descriptor *d = &c->descriptor;
    fprintf(stderr,
            "isa %d, %zu queries, %zu keys, depths %zu and %zu, beta %g, rules %d, int8 %d, types",
            isa, shape[2], c->of[K].shape[2], d->length, shape[3], d->beta, !!d->rules, d->int8);
    for (size_t j = 0; j < TENSORS; j++) fprintf(stderr, " %d", c->of[j].info.type);
    fprintf(stderr, "\nresult %zu is %.9g, and not within %g of %.9g\n", i, got, all[i].bound,
            all[i].value);
    abort();
  }
}

/* Returns how many there are. */
static size_t list_operands(const call *c, es_operand list[TENSORS]) {
  static const es_role roles[] = {ES_INPUT, ES_KEYS, ES_VALUES, ES_OUTPUT, ES_BIAS, ES_MASK};
  size_t count = 0;
  for (size_t i = 0; i < TENSORS; i++) {
    const tensor *t = &c->of[i];
    if (t->info.type || i <= OUTPUT)
      list[count++] = (es_operand){
          sizeof *list, roles[i], i == MASK ? NULL : &t->info, t->data, RANK, t->shape, t->strides};
  }
  return count;
}

static es_status run(const call *c, es_isa isa) {
  es_descriptor d = c->descriptor;
  d.isa = isa;
  es_operand list[TENSORS];
  const size_t count = list_operands(c, list), kept = block_count;
  const tensor *y = &c->of[OUTPUT];
  memset(y->block, 0xff, y->bytes);
  es_plan *plan;
  CHECK(es_create_operands(&d, list, count, NULL, 0, &plan) == ES_OK);
  /* One byte into a cache line leaves no slack after the part that the kernels use. */
  const es_status status = es_run_operands(
      plan, 1, list, count, allocate(es_workspace_size(plan), 1 + 16 * (noise() % 4)));
  for (size_t i = 0; status && i < y->bytes; i++) CHECK(y->block[i] == 0xff);
  release_from(kept);
  es_destroy(plan);
  return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  /* Attention has so many choices that most would be 0 if a short input were not filled up. */
  uint8_t filled[CHOICES];
  noise_state = 0;
  for (size_t i = 0; i < size; i++) noise_state = 257 * noise_state + data[i];
  for (size_t i = 0; i < CHOICES; i++) filled[i] = i < size ? data[i] : (uint8_t)noise();
  start_choices(filled, CHOICES);
  call c = {0};
  take_call(&c);
  es_operand list[TENSORS];
  size_t bytes;
  if (es_plan_size_operands(&c.descriptor, list, list_operands(&c, list), &bytes) == ES_OK) {
    take_tensors(&c);
    const expected *all = expect_all(&c);
    /* Now and then one depth is wrong. */
    const bool is_spoiled = take(1) >= 248;
    if (is_spoiled) c.of[take(1) % BIAS].shape[RANK - 1] += 1 + take(1);
    const bool mask_excludes = c.of[MASK].data && !c.descriptor.mask_keeps_bias;
    for (es_isa isa = ES_ISA_SCALAR; isa <= ES_ISA_NEON; isa++) {
      if (!es_isa_supported(isa)) continue;
      const es_status status = run(&c, isa);
      CHECK(status == (c.descriptor.rules && mask_excludes ? ES_ERROR_RULES
                       : is_spoiled                        ? ES_ERROR_OPERAND
                                                           : ES_OK));
      if (!status) compare(&c, all, isa);
    }
  }
  release_from(0);
  return 0;
}

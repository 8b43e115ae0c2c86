/* Attention for too few queries to fill the lanes, as in decoding. Each block is read from memory
 * once for all the queries. The keys are cut into spans by their number alone.
 * Threads share the spans, whose sums are joined at the end. */
#include "row_products.h"

#define SHORTEST_SPAN (8 * BLOCK)
#define MAX_SPANS 16     /* of one key head */
#define SPANS_AT_ONCE 64 /* that the workspace holds */

typedef struct round {
  es_job job; /* first, so that es_parallel hands the whole round on */
  const es_attention *run;
  size_t first_head, spans, span_keys;
} round_of_heads;

/* One query's state in one span: padded sums of the values, a vector whose lanes add up to the
 * total of the weights, and one that starts with the shift and ends with the leader. */
static size_t sum_reals(const constants *c) { return padded(c->value_depth) + PADDING; }
static size_t state_reals(const constants *c) { return sum_reals(c) + PADDING; }

static real *state_of(const round_of_heads *r, size_t task, size_t query) {
  return (real *)r->job.workspace + (task * FEW_QUERIES + query) * state_reals(r->job.plan->state);
}

static leader leader_in(const constants *c, const real *state) {
  leader best;
  return memcpy(&best, (const char *)(state + state_reals(c)) - sizeof best, sizeof best), best;
}

static void set_leader(const constants *c, real *state, leader best) {
  memcpy((char *)(state + state_reals(c)) - sizeof best, &best, sizeof best);
}

typedef struct buffers {
  real *queries, *earlier, *keys, *values, *scores, *weights, *sums;
} buffers;

static buffers lay_out(const constants *c, arena *a) {
  buffers b;
  b.queries = take_reals(a, FEW_QUERIES * padded(c->depth));
  b.earlier = take_reals(a, FEW_QUERIES * sum_reals(c));
  b.keys = take_reals(a, BLOCK * padded(c->depth));
  b.values = take_reals(a, BLOCK * padded(c->value_depth));
  b.scores = take_reals(a, QUERIES_AT_ONCE * BLOCK);
  b.weights = take_reals(a, QUERIES_AT_ONCE * BLOCK);
  b.sums = take_reals(a, QUERIES_AT_ONCE * padded(c->value_depth));
  return b;
}

es_needs few_queries_needs(const constants *c) {
  arena a = {0};
  lay_out(c, &a);
  return (es_needs){.shared = SPANS_AT_ONCE * FEW_QUERIES * state_reals(c) * sizeof(real),
                    .thread = a.used};
}

static typed_rows rows_of(const key_head *h, es_role role, size_t first, size_t count,
                          real *buffer) {
  const size_t depth = role == ES_KEYS ? h->constants->depth : h->constants->value_depth;
#ifdef SIMD_CODECS
  const es_plan *plan = h->run->plan;
  const es_tensor_info *info =
      role == ES_KEYS ? &es_attention_of(plan)->keys : &es_attention_of(plan)->values;
  if (depth == padded(depth))
    return (typed_rows){info->type, (real)info->zero_point, stored_block(h, role, first), count,
                        depth};
#endif
  return (typed_rows){REAL_TYPE, 0, read_block(h, role, first, count, buffer), count,
                      padded(depth)};
}

static void scale(real *sums, size_t count, vreal factor) {
  EACH_VECTOR (i, count) v_store(sums + i, v_load(sums + i) * factor);
}

static void clear_scores(const key_head *h, size_t query, size_t first, size_t count,
                         real *scores) {
  const key_head clearing = clearing_head(h);
  real addends[BLOCK];
  read_addends(&clearing, query, first, count, addends);
  EACH_VECTOR (j, count)
    v_store(scores + j, clear_excluded(v_load(scores + j), v_load(addends + j)));
}

/* For a block of `count` keys. */
static void exclude(const key_head *h, size_t query, size_t first, size_t count, real *scores) {
  const size_t visible = es_min(es_max(visible_keys(h, query), first) - first, count);
  if (!has_addends(h) && visible == count) return;
  real addends[BLOCK];
  if (h->clearing_mask) clear_scores(h, query, first, visible, scores);
  read_addends(h, query, first, visible, addends);
  const vreal gain = v_set(h->constants->score_gain);
  EACH_VECTOR (j, count)
    v_store(scores + j, apply_addends(h->bias, v_load(scores + j), v_load(addends + j), gain));
}

/* In place of `exclude`. */
static void follow_rules(const key_head *h, size_t query, size_t first, size_t count,
                         real *scores) {
  const chain_rules *rules = &h->constants->rules;
  real addends[BLOCK];
  if (has_limits(rules->products))
    EACH_VECTOR (j, count) v_store(scores + j, v_clamp(v_load(scores + j), rules->products));
  if (h->clearing_mask) clear_scores(h, query, first, count, scores);
  if (h->bias) {
    read_addends(h, query, first, count, addends);
    const vreal gain = v_set(h->constants->score_gain);
    EACH_VECTOR (j, count)
      v_store(scores + j, add_within(rules->scores, v_load(scores + j), v_load(addends + j), gain));
  }
}

/* Fills the last vector of `count` scores with -inf. */
static void pad_scores(real *scores, size_t count) {
  if (count % LANES == 0) return;
  real *last = scores + count / LANES * LANES;
  const vmask is_key = v_less(v_lane_numbers(), v_set((real)(count % LANES)));
  v_store(last, v_select(is_key, v_load(last), v_set(-INFINITY)));
}

/* A query's sums in a span. `earlier` is NULL if the span is too short to carry them. */
typedef struct sums_so_far {
  real *recent, *earlier;
  bool are_zero;
} sums_so_far;

/* Raises the shift if it must, and adds the weights to their total. */
INLINE void find_weights(const constants *c, size_t count, const real *scores, real *weights,
                         sums_so_far sums) {
  real *shift = sums.recent + sum_reals(c), *totals = sums.recent + padded(c->value_depth);
  const exp_gain gain = c->exp;
  vreal maxima = v_set(NO_SHIFT);
#pragma GCC unroll 4
  EACH_VECTOR (j, count) maxima = v_max(v_load(scores + j), maxima);
  if (sums.are_zero) {
    *shift = v_reduce_max(maxima);
  } else if (v_any(v_less(v_set(c->headroom), maxima - v_set(*shift)))) {
    const real maximum = v_reduce_max(maxima);
    const vreal factor = v_exp(v_set(*shift - maximum), gain);
    scale(sums.recent, sum_reals(c), factor);
    if (sums.earlier) scale(sums.earlier, sum_reals(c), factor);
    *shift = maximum;
  }
  const vreal minus_shift = v_set(-*shift);
  vreal total = v_set(0), d[BUNDLE];
  size_t j = 0;
  for (; j + BUNDLE_LANES <= count; j += BUNDLE_LANES) {
    EACH (u, BUNDLE) d[u] = v_load(scores + j + u * LANES) + minus_shift;
    v_exp_each(BUNDLE, d, gain);
    EACH (u, BUNDLE) v_store(weights + j + u * LANES, d[u]);
    total += v_add_each(BUNDLE, d);
  }
  if (j < count) { /* in the same order, so that excluded keys at the end change no bit */
    EACH (u, BUNDLE) {
      const size_t at = j + u * LANES;
      d[u] = v_set(0);
      if (at < count) v_store(weights + at, d[u] = v_exp(v_load(scores + at) + minus_shift, gain));
    }
    total += v_add_each(BUNDLE, d);
  }
  v_store(totals, v_load(totals) + total);
}

static void note_leader(const constants *c, const real *scores, size_t first, size_t count,
                        real *state) {
  leader best = leader_in(c, state);
  EACH_VECTOR (i, count)
    if (v_any(v_less(v_set(best.score), v_load(scores + i))))
      for (size_t j = i; j < i + LANES; j++)
        if (scores[j] > best.score) best = (leader){scores[j], first + j};
  set_leader(c, state, best);
}

/* A task's keys, and the sums of its first query. */
typedef struct span {
  size_t start, end;
  real *states, *earlier;
} span;

static sums_so_far sums_of(const constants *c, const span *s, size_t query, size_t first) {
  return (sums_so_far){s->states + query * state_reals(c),
                       s->earlier ? s->earlier + query * sum_reals(c) : NULL, first == s->start};
}

/* For `count` queries from `query` on. */
static void add_block(const key_head *h, size_t query, size_t count, size_t first,
                      const typed_rows *keys, const typed_rows *values, const buffers *b,
                      const span *s) {
  const constants *c = h->constants;
  score_rows(b->queries + query * keys->depth, count, keys, b->scores);
  for (size_t n = 0; n < count; n++) {
    real *scores = b->scores + n * BLOCK;
    if (c->rules.apply)
      follow_rules(h, query + n, first, keys->count, scores);
    else
      exclude(h, query + n, first, keys->count, scores);
    pad_scores(scores, keys->count);
  }
  for (size_t n = 0; n < count; n++) {
    real *scores = b->scores + n * BLOCK, *weights = b->weights + n * BLOCK;
    const sums_so_far sums = sums_of(c, s, query + n, first);
    if (c->rules.weight_high) note_leader(c, scores, first, keys->count, sums.recent);
    if (keys->count == BLOCK)
      find_weights(c, BLOCK, scores, weights, sums);
    else
      find_weights(c, keys->count, scores, weights, sums);
  }
  weigh_rows(b->weights, count, values, b->sums);
  for (size_t n = 0; n < count; n++) {
    real *sums = b->sums + n * values->depth, *recent = s->states + (query + n) * state_reals(c);
    if (!c->rules.apply && !es_is_quantized(values->type) && !are_finite(sums, values->depth))
      weigh_all_but_excluded(b->scores + n * BLOCK, b->weights + n * BLOCK, values, sums);
    EACH_VECTOR (i, values->depth) v_store(recent + i, v_load(recent + i) + v_load(sums + i));
  }
}

static bool first_query_excludes(const key_head *h, size_t key) {
  const es_attention *a = h->run;
  return (h->mask && !h->mask[(ptrdiff_t)key * a->mask.item_stride]) ||
         (h->bias &&
          load_as(a->bias.type, h->bias + (ptrdiff_t)key * a->bias.item_stride, 0) == -INFINITY);
}

/* A span's end, without the last keys if every query excludes them, as in a cache not yet full. */
static size_t end_of_included(const key_head *h, size_t start, size_t end) {
  if (h->constants->rules.apply || end - start < 2 || !first_query_excludes(h, end - 1) ||
      !first_query_excludes(h, end - 2))
    return end;
  real addends[BLOCK];
  while (end > start) {
    const size_t first = (end - 1) / BLOCK * BLOCK;
    size_t kept = 0;
    for (size_t query = 0; query < h->queries; query++) {
      read_addends(h, query, first, end - first, addends);
      size_t count = end - first;
      while (count > kept && addends[count - 1] == -INFINITY) count--;
      kept = count;
    }
    end = first + kept;
    if (kept) break;
  }
  return end;
}

static void run_span(const round_of_heads *r, size_t task, const buffers *b) {
  const key_head h = key_head_at(r->run, r->first_head + task / r->spans);
  const constants *c = h.constants;
  span s = {.start = task % r->spans * r->span_keys, .states = state_of(r, task, 0)};
  s.end = end_of_included(&h, s.start, es_min(s.start + r->span_keys, r->run->keys));
  if (s.end - s.start > CHAIN_LENGTH * BLOCK)
    s.earlier = memset(b->earlier, 0, h.queries * sum_reals(c) * sizeof(real));
  memset(s.states, 0, h.queries * state_reals(c) * sizeof(real));
  for (size_t query = 0; query < h.queries; query++) {
    real *state = s.states + query * state_reals(c);
    read_query(&h, query, b->queries + query * padded(c->depth));
    state[sum_reals(c)] = NO_SHIFT;
    set_leader(c, state, (leader){-INFINITY, 0});
  }
  for (size_t first = s.start; first < s.end; first += BLOCK) {
    const size_t count = es_min(BLOCK, s.end - first);
    const typed_rows keys = rows_of(&h, ES_KEYS, first, count, b->keys),
                     values = rows_of(&h, ES_VALUES, first, count, b->values);
    for (size_t query = 0; query < h.queries; query += QUERIES_AT_ONCE)
      add_block(&h, query, es_min(QUERIES_AT_ONCE, h.queries - query), first, &keys, &values, b,
                &s);
    const bool is_last = first + count == s.end;
    if (!s.earlier || (!is_last && (first / BLOCK + 1) % CHAIN_LENGTH)) continue;
    for (size_t query = 0; query < h.queries; query++) {
      const sums_so_far sums = sums_of(c, &s, query, first);
      carry_sums(sums.recent, sums.earlier, sum_reals(c));
      if (is_last) memcpy(sums.recent, sums.earlier, sum_reals(c) * sizeof(real));
    }
  }
}

static void run_spans(const es_job *job, size_t first, size_t end, void *scratch) {
  const buffers b = lay_out(job->plan->state, &(arena){scratch, 0});
  for (size_t task = first; task < end; task++) run_span((const round_of_heads *)job, task, &b);
}

/* The query's result is in the state of its first span. */
static void clamp_leader(const round_of_heads *r, const key_head *h, size_t first, size_t query,
                         real shift, real total) {
  const constants *c = h->constants;
  leader best = {-INFINITY, 0};
  for (size_t task = first; task < first + r->spans; task++) {
    const leader each = leader_in(c, state_of(r, task, query));
    if (each.score > best.score) best = each;
  }
  const real term = v_reduce_max(v_exp(v_set(best.score - shift), c->exp));
  if (best.score > -INFINITY) clamp_weight(h, best.key, term / total, state_of(r, first, query));
}

static void join_spans(const round_of_heads *r, const key_head *h, size_t first, size_t query) {
  const constants *c = h->constants;
  const size_t count = sum_reals(c);
  real *sums = state_of(r, first, query), shift = NO_SHIFT;
  for (size_t task = first; task < first + r->spans; task++)
    if (state_of(r, task, query)[count] > shift) shift = state_of(r, task, query)[count];
  for (size_t task = first; r->spans > 1 && task < first + r->spans; task++) {
    real *part = state_of(r, task, query);
    scale(part, count, v_exp(v_set(part[count] - shift), c->exp));
    if (part != sums)
      EACH_VECTOR (i, count) v_store(sums + i, v_load(sums + i) + v_load(part + i));
  }
  const real total = v_reduce_sum(v_load(sums + padded(c->value_depth)));
  if (c->rules.clears_nans && isnan(total)) {
    write_cleared_result(h, query, sums);
    return;
  }
  const vreal normaliser = normaliser_of(h, v_set(total));
  EACH_VECTOR (i, c->value_depth) v_store(sums + i, result_of(c, v_load(sums + i), normaliser));
  if (c->rules.weight_high) clamp_leader(r, h, first, query, shift, total);
  write_result(h, query, sums);
}

void run_few_queries(const es_job *job) {
  const es_attention *a = job->arguments;
  round_of_heads r = {.job = *job, .run = a};
  r.span_keys = es_max(SHORTEST_SPAN, es_round_up(es_divide_up(a->keys, MAX_SPANS), BLOCK));
  r.spans = es_max(1, es_divide_up(a->keys, r.span_keys));
  const size_t heads = a->batches * a->key_heads, at_once = SPANS_AT_ONCE / r.spans;
  const size_t work = 32 * es_min(r.span_keys, es_min(a->keys, 1u << 16));
  for (; r.first_head < heads; r.first_head += at_once) {
    const size_t count = es_min(at_once, heads - r.first_head);
    es_parallel(&r.job, run_spans, count * r.spans, work);
    for (size_t i = 0; i < count; i++) {
      const key_head h = key_head_at(a, r.first_head + i);
      for (size_t query = 0; query < h.queries; query++) join_spans(&r, &h, i * r.spans, query);
    }
  }
}

/* Attention for many queries. A task is a few tiles, which share the reading of each block. */
#include "tile.h"

#define TASK_QUERIES (LANES == 1 ? 48 : 192)
/* A causal tile computes as many keys as its last query sees, so wide vectors take a narrower one.
 */
#define CAUSAL_VECTORS (LANES >= 16 ? 2 : TILE_VECTORS)
#define TASK_TILES (TASK_QUERIES / (CAUSAL_VECTORS * LANES))

typedef struct task {
  tile tiles[TASK_TILES];
  key_block block;
  real *addends; /* BLOCK lines */
  /* Of the present block: whether the products have read it, and whether `is_finite` is known. */
  bool is_read, is_checked, is_finite;
} task;

static size_t sum_reals(const constants *c) { return (padded(c->value_depth) + 1) * TILE_LANES; }

static task lay_out(const constants *c, arena *a) {
  const size_t depth = padded(c->depth), value_depth = padded(c->value_depth);
  task t = {0};
  for (tile *each = t.tiles; each < t.tiles + TASK_TILES; each++) {
    each->queries = take_reals(a, (depth + 1) * TILE_LANES);
    each->shifts = take_reals(a, TILE_LANES);
    each->leaders = take_reals(a, TILE_LANES * sizeof(leader) / sizeof(real));
    each->recent = take_reals(a, sum_reals(c));
    each->earlier = take_reals(a, sum_reals(c));
  }
  t.block.keys = take_reals(a, BLOCK * (depth + 1));
  t.block.value_room = take_reals(a, BLOCK * value_depth);
  t.block.scores = take_reals(a, BLOCK * TILE_LANES);
  t.block.weights = take_reals(a, BLOCK * TILE_LANES);
  t.block.rows = take_reals(a, BLOCK * es_max(es_max(depth, value_depth), BLOCK));
  t.addends = take_reals(a, BLOCK * TILE_LANES);
  return t;
}

size_t tiles_scratch_size(const constants *c) {
  arena a = {0};
  lay_out(c, &a);
  return a.used;
}

static bool is_same_for_queries(const key_head *h, const es_heads *operand) {
  return !operand->token_stride && (h->run->sharing == 1 || !operand->head_stride);
}

typedef enum addends_kind { ALL_ZERO, NONE_EXCLUDED, SOME_EXCLUDED, ALL_EXCLUDED } addends_kind;

/* Whether the tile's addends are whole rows of the bias, which `transpose` can read where they lie.
 */
static bool has_plain_bias(const key_head *h, const tile *t, const key_block *b) {
  const es_heads *bias = &h->run->bias;
  return h->bias && !h->mask && h->run->sharing == 1 && bias->type == REAL_TYPE &&
         bias->item_stride == sizeof(real) && bias->token_stride > 0 &&
         ((uintptr_t)h->bias | (uintptr_t)bias->token_stride) % sizeof(real) == 0 &&
         b->count == BLOCK && t->count == t->vectors * LANES;
}

/* Of rows of BLOCK addends, where those past `count` are -inf. */
static addends_kind classify(const real *addends, size_t pitch, size_t rows, size_t count) {
  vbits any_bits = v_bits(v_set(0)), excluded = any_bits;
  for (size_t row = 0; row < rows; row++, addends += pitch)
    EACH_VECTOR (i, BLOCK) {
      any_bits |= v_bits(v_load(addends + i));
      excluded = v_tally(excluded, v_equal(v_load(addends + i), v_set(-INFINITY)));
    }
  if (v_count(v_equal(v_from_bits(any_bits), v_set(0))) == LANES) return ALL_ZERO;
  const size_t total = (size_t)v_reduce_sum(v_from_counts(excluded));
  return total == rows * BLOCK            ? ALL_EXCLUDED
         : total > rows * (BLOCK - count) ? SOME_EXCLUDED
                                          : NONE_EXCLUDED;
}

/* Fills the lines of addends, unless they are all zero or all excluded. */
static addends_kind read_tile_addends(const key_head *h, const tile *t, const key_block *b,
                                      real *lines) {
  const bool same = (!h->mask || is_same_for_queries(h, &h->run->mask)) &&
                    (!h->bias || is_same_for_queries(h, &h->run->bias));
  const size_t rows = same ? 1 : t->vectors * LANES;
  const real *addends = b->rows;
  size_t pitch = BLOCK;
  if (has_plain_bias(h, t, b)) {
    addends = (const real *)query_in(h, &h->run->bias, h->bias, t->first) + b->first;
    pitch = (size_t)h->run->bias.token_stride / sizeof(real);
  } else {
    for (size_t i = 0; i < rows; i++)
      read_addends(h, t->first + es_min(i, t->count - 1), b->first, b->count, b->rows + i * BLOCK);
  }
  const addends_kind kind = classify(addends, pitch, rows, b->count);
  if (kind == ALL_ZERO || kind == ALL_EXCLUDED) return kind;
  if (same)
    for (size_t j = 0; j < BLOCK; j++)
      EACH (u, TILE_VECTORS) v_store(line_of(lines, j, u), v_set(addends[j]));
  else
    transpose(addends, pitch, rows, BLOCK, lines, TILE_LANES);
  return kind;
}

static void clear_scores(const key_head *h, const tile *t, const key_block *b, size_t count) {
  const key_head clearing = clearing_head(h);
  const addends_kind kind = read_tile_addends(&clearing, t, b, b->weights);
  if (kind == ALL_EXCLUDED) memset(b->scores, 0, count * TILE_LANES * sizeof(real));
  for (size_t u = 0; kind == SOME_EXCLUDED && u < t->vectors; u++)
    for (size_t j = 0; j < count; j++) {
      real *line = line_of(b->scores, j, u);
      v_store(line, clear_excluded(v_load(line), v_load(line_of(b->weights, j, u))));
    }
}

/* `addends` is NULL for zeros. */
INLINE void apply_tile_addends(bool has_bias, const constants *c, const tile *t, real *scores,
                               real *addends, size_t count) {
  const vreal gain = v_set(c->score_gain);
  for (size_t u = 0; u < t->vectors; u++)
    for (size_t j = 0; j < count; j++) {
      real *line = line_of(scores, j, u);
      const vreal addend = addends ? v_load(line_of(addends, j, u)) : v_set(0);
      v_store(line, apply_addends(has_bias, v_load(line), addend, gain));
    }
}

static void hide_later_keys(const key_head *h, const tile *t, const key_block *b, size_t count) {
  real visible[TILE_LANES]; /* of this block */
  for (size_t i = 0; i < t->vectors * LANES; i++) {
    const size_t keys = visible_keys(h, t->first + es_min(i, t->count - 1));
    visible[i] = (real)es_min(es_max(keys, b->first) - b->first, BLOCK);
  }
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal limit = v_load(visible + u * LANES);
    for (size_t j = (size_t)visible[u * LANES]; j < count; j++) {
      real *line = line_of(b->scores, j, u);
      v_store(line, v_select(v_less(v_set((real)j), limit), v_load(line), v_set(-INFINITY)));
    }
  }
}

/* `count` is a multiple of 4. */
static void find_maxima(const tile *t, const key_block *b, size_t count, real *maxima) {
  for (size_t u = 0; u < t->vectors; u++) {
    vreal some[4];
    EACH (i, 4) some[i] = v_set(NO_SHIFT);
    for (size_t j = 0; j < count; j += 4)
      EACH (i, 4) some[i] = v_max(v_load(line_of(b->scores, j + i, u)), some[i]);
    v_store(maxima + u * LANES, v_max(v_max(some[0], some[1]), v_max(some[2], some[3])));
  }
}

/* What one pass under rules does to a tile's scores. */
typedef struct ruling {
  range products, scores;
  real score_gain;
  real *clearing; /* lines that are -inf where a score is dropped */
  real *addends;  /* lines, or NULL where all are `any_addend` */
  real any_addend;
} ruling;

INLINE vreal rule_on(bool has_bias, bool clears, const ruling *r, real *scores, size_t j,
                     size_t u) {
  vreal z = v_clamp(v_load(line_of(scores, j, u)), r->products);
  if (clears) z = clear_excluded(z, v_load(line_of(r->clearing, j, u)));
  if (has_bias) {
    const vreal addend = r->addends ? v_load(line_of(r->addends, j, u)) : v_set(r->any_addend);
    z = add_within(r->scores, z, addend, v_set(r->score_gain));
  }
  v_store(line_of(scores, j, u), z);
  return z;
}

/* It finds the maxima as it goes, so that a clamp costs no pass of its own. */
INLINE void rule_on_tile(bool has_bias, bool clears, ruling r, const tile *t, real *scores,
                         size_t count, real *maxima) {
  for (size_t u = 0; u < t->vectors; u++) {
    vreal some[4];
    size_t j = 0;
    EACH (i, 4) some[i] = v_set(NO_SHIFT);
    for (; j + 4 <= count; j += 4)
      EACH (i, 4) some[i] = v_max(rule_on(has_bias, clears, &r, scores, j + i, u), some[i]);
    for (; j < count; j++) some[0] = v_max(rule_on(has_bias, clears, &r, scores, j, u), some[0]);
    for (; j % 4; j++) v_store(line_of(scores, j, u), v_set(-INFINITY));
    v_store(maxima + u * LANES, v_max(v_max(some[0], some[1]), v_max(some[2], some[3])));
  }
}

/* Takes the scores to z and finds their maxima, under rules. `kind` is that of the bias. */
static void follow_rules(const key_head *h, const tile *t, const task *work, addends_kind kind,
                         real *maxima) {
  const constants *c = h->constants;
  const key_block *b = &work->block;
  const key_head clearing = clearing_head(h);
  const addends_kind cleared =
      h->clearing_mask ? read_tile_addends(&clearing, t, b, b->weights) : ALL_ZERO;
  ruling r = {.products = c->rules.products,
              .scores = c->rules.scores,
              .score_gain = c->score_gain,
              .clearing = b->weights,
              .addends = kind == ALL_ZERO || kind == ALL_EXCLUDED ? NULL : work->addends,
              .any_addend = kind == ALL_ZERO ? 0 : -INFINITY};
  if (cleared == ALL_EXCLUDED) {
    memset(b->scores, 0, b->count * TILE_LANES * sizeof(real));
    r.products = (range){0, 0};
  } else {
    c->products->score(h, t, b, b->count);
  }
  if (cleared == SOME_EXCLUDED)
    rule_on_tile(true, true, r, t, b->scores, b->count, maxima);
  else if (h->bias)
    rule_on_tile(true, false, r, t, b->scores, b->count, maxima);
  else if (has_limits(r.products) || b->count % 4)
    rule_on_tile(false, false, r, t, b->scores, b->count, maxima);
  else
    find_maxima(t, b, b->count, maxima);
}

static bool has_carried(size_t first_key) { return first_key >= CHAIN_LENGTH * BLOCK; }

static void scale_lines(real *lines, size_t reals, vreal factor) {
  for (size_t i = 0; i < reals; i += TILE_LANES) v_store(lines + i, v_load(lines + i) * factor);
}

/* Raises each shift that the block's maximum passes by more than the headroom. */
static void raise_shifts(const constants *c, const tile *t, const key_block *b,
                         const real *maxima) {
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal maximum = v_load(maxima + u * LANES), before = v_load(t->shifts + u * LANES);
    const vmask rises = v_less(v_set(c->headroom), maximum - before);
    if (!v_any(rises)) continue;
    const vreal after = v_select(rises, maximum, before), factor = v_exp(before - after, c->exp);
    v_store(t->shifts + u * LANES, after);
    if (b->first) scale_lines(t->recent + u * LANES, sum_reals(c), factor);
    if (has_carried(b->first)) scale_lines(t->earlier + u * LANES, sum_reals(c), factor);
  }
}

/* Whether every weight is 0, as under a finite stand-in for -inf, and no NaN would be lost. */
static bool adds_nothing(const key_head *h, const tile *t, const key_block *b, size_t count,
                         const real *maxima) {
  const constants *c = h->constants;
  EACH_VECTOR (i, t->vectors * LANES)
    if (v_any(v_less(v_set(c->exp.floor), v_load(maxima + i) - v_load(t->shifts + i))))
      return false;
  const bool float_values = !es_is_quantized(h->run->v.type);
  for (size_t j = 0; j < count; j++)
    if (!are_finite(line_of(b->scores, j, 0), t->vectors * LANES) ||
        (float_values &&
         !are_finite(b->values.data + (ptrdiff_t)j * b->values.stride, c->value_depth)))
      return false;
  return true;
}

static bool is_finite_block(const key_head *h, es_role role, const key_block *b) {
  if (es_is_quantized(h->run->plan->types[role])) return true;
  const strided_rows rows = read_block(h, role, b->first, b->count, b->rows);
  const size_t depth = role == ES_KEYS ? h->constants->depth : h->constants->value_depth;
  for (size_t j = 0; j < b->count; j++)
    if (!are_finite(rows.data + (ptrdiff_t)j * rows.stride, depth)) return false;
  return true;
}

static bool has_finite_queries(const key_head *h, const tile *t) {
  for (size_t i = 0; !es_is_quantized(h->run->q.type) && i < h->constants->depth; i++)
    if (!are_finite(line_of(t->queries, i, 0), t->vectors * LANES)) return false;
  return true;
}

/* For a block whose addends are all -inf. Under rules, a clamp may give it weight all the same, and
 * a score or a value that is not finite would still make NaN. */
static bool may_skip(const key_head *h, const tile *t, task *work) {
  const chain_rules *rules = &h->constants->rules;
  if (!rules->apply) return true;
  if (rules->scores.low > -INFINITY || !t->has_finite_queries) return false;
  if (!work->is_checked)
    work->is_finite =
        is_finite_block(h, ES_KEYS, &work->block) && is_finite_block(h, ES_VALUES, &work->block);
  work->is_checked = true;
  return work->is_finite;
}

/* Without rules: fills `count` lines of scores, with -inf for what is excluded, and finds their
 * maxima. Returns how many keys come before the first that may be excluded. */
static size_t score_and_exclude(const key_head *h, const tile *t, const task *work,
                                addends_kind kind, size_t count, real *maxima) {
  const constants *c = h->constants;
  const key_block *b = &work->block;
  c->products->score(h, t, b, count);
  if (h->clearing_mask) clear_scores(h, t, b, count);
  if (h->bias && kind == ALL_ZERO)
    apply_tile_addends(true, c, t, b->scores, NULL, count);
  else if (h->bias)
    apply_tile_addends(true, c, t, b->scores, work->addends, count);
  else if (kind == SOME_EXCLUDED)
    apply_tile_addends(false, c, t, b->scores, work->addends, count);
  const size_t seen_by_all = es_max(visible_keys(h, t->first), b->first) - b->first,
               lines = es_round_up(count, 4);
  if (seen_by_all < lines) hide_later_keys(h, t, b, lines);
  find_maxima(t, b, lines, maxima);
  return kind == SOME_EXCLUDED ? 0 : seen_by_all;
}

/* A total only grows, so a block is searched only if its maximum passes the limit already. */
static void note_leaders(const constants *c, const tile *t, const key_block *b,
                         const real *maxima) {
  const vreal limit = v_set(c->rules.weight_high / c->products->unit);
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal maximum = v_load(maxima + u * LANES),
                term = v_exp(maximum - v_load(t->shifts + u * LANES), c->exp),
                total = v_load(line_of(t->recent, padded(c->value_depth), u));
    if (!v_any(v_less(limit * total, term))) continue;
    vreal found = v_set(-1), key = v_set(0); /* none is found where all are excluded */
    for (size_t j = 0; j < b->count; j += 4)
      EACH (i, 4) {
        found = v_select(v_equal(v_load(line_of(b->scores, j + i, u)), maximum), key, found);
        key += v_set(1);
      }
    real keys[LANES];
    v_store(keys, found);
    for (size_t i = 0, lane = u * LANES; i < LANES; i++, lane++)
      if (keys[i] >= 0 && maxima[lane] > t->leaders[lane].score)
        t->leaders[lane] = (leader){maxima[lane], b->first + (size_t)keys[i]};
  }
}

static void add_block(const key_head *h, const tile *t, task *work) {
  const constants *c = h->constants;
  key_block *b = &work->block;
  const size_t end = visible_keys(h, t->first + t->count - 1);
  if (end <= b->first) return;
  const addends_kind kind = has_addends(h) ? read_tile_addends(h, t, b, work->addends) : ALL_ZERO;
  if (kind == ALL_EXCLUDED && may_skip(h, t, work)) return;
  if (!work->is_read) c->products->read_block(h, b);
  work->is_read = true;

  const size_t count = es_min(b->count, end - b->first);
  size_t first_excluded = count;
  real maxima[TILE_LANES];
  if (c->rules.apply)
    follow_rules(h, t, work, kind, maxima);
  else
    first_excluded = score_and_exclude(h, t, work, kind, count, maxima);
  raise_shifts(c, t, b, maxima);
  const bool may_weigh_nothing = kind == NONE_EXCLUDED || kind == ALL_EXCLUDED;
  if (may_weigh_nothing && adds_nothing(h, t, b, count, maxima)) return;
  c->products->add_values(h, t, b, es_round_up(count, 4), maxima, first_excluded);
  if (c->rules.weight_high) note_leaders(c, t, b, maxima);
}

/* `rows` are the results of the queries in vector `u`. */
static void clamp_weights(const key_head *h, const tile *t, size_t u, vreal totals, real *rows) {
  const constants *c = h->constants;
  const leader *leaders = t->leaders + u * LANES;
  real lanes[LANES];
  EACH (i, LANES) lanes[i] = leaders[i].score;
  const vreal terms = v_exp(v_load(lanes) - v_load(t->shifts + u * LANES), c->exp);
  v_store(lanes, terms * v_set(c->products->unit) / totals);
  for (size_t i = 0; i < LANES; i++)
    if (leaders[i].score > -INFINITY)
      clamp_weight(h, leaders[i].key, lanes[i], rows + i * padded(c->value_depth));
}

static void write_tile(const key_head *h, const tile *t, bool carried, real *rows) {
  const constants *c = h->constants;
  const constants own = *c; /* a copy, which the stores cannot alias */
  const size_t pitch = padded(c->value_depth);
  if (carried) carry_sums(t->recent, t->earlier, sum_reals(c));
  real *sums = carried ? t->earlier : t->recent;
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal normaliser = normaliser_of(h, v_load(line_of(sums, pitch, u)));
    for (size_t i = 0; i < pitch; i += 4) {
      vreal v[4];
      EACH (r, 4) v[r] = result_of(&own, v_load(line_of(sums, i + r, u)), normaliser);
#ifdef SIMD_TRANSPOSES
      v_store_quads(rows + i, pitch, v);
#else
      real lanes[4][LANES];
      EACH (r, 4) v_store(lanes[r], v[r]);
      EACH (r, 4)
        EACH (lane, LANES) rows[lane * pitch + i + r] = lanes[r][lane];
#endif
    }
    if (own.rules.weight_high) clamp_weights(h, t, u, v_load(line_of(sums, pitch, u)), rows);
    for (size_t i = u * LANES; i < es_min(t->count, (u + 1) * LANES); i++)
      if (own.rules.clears_nans && isnan(line_of(sums, pitch, 0)[i]))
        write_cleared_result(h, t->first + i, rows + i % LANES * pitch);
      else
        write_result(h, t->first + i, rows + i % LANES * pitch);
  }
}

static void run_task(const key_head *h, size_t first, task *work) {
  const constants *c = h->constants;
  const size_t end = es_min(first + TASK_QUERIES, h->queries), keys = visible_keys(h, end - 1);
  const bool narrow = h->run->plan->descriptor.causal && keys <= 8 * BLOCK;
  const size_t tiles = es_divide_up(end - first, narrow ? CAUSAL_VECTORS * LANES : TILE_LANES);
  const bool carries = has_carried(keys);
  for (size_t i = 0; i < tiles; i++) {
    tile *t = work->tiles + i;
    t->first = first;
    t->vectors = es_divide_up(es_divide_up(end - first, LANES), tiles - i);
    t->count = es_min(t->vectors * LANES, end - first);
    first += t->count;
    c->products->read_queries(h, t, work->block.rows);
    t->has_finite_queries = c->rules.apply && h->bias && has_finite_queries(h, t);
    EACH (u, TILE_VECTORS) v_store(t->shifts + u * LANES, v_set(NO_SHIFT));
    for (size_t j = 0; c->rules.weight_high && j < TILE_LANES; j++)
      t->leaders[j] = (leader){-INFINITY, 0};
    memset(t->recent, 0, sum_reals(c) * sizeof(real));
    if (carries) memset(t->earlier, 0, sum_reals(c) * sizeof(real));
  }
  key_block *b = &work->block;
  for (b->first = 0; b->first < keys; b->first += BLOCK) {
    b->count = es_min(BLOCK, keys - b->first);
    work->is_read = work->is_checked = false;
    for (const tile *t = work->tiles; t < work->tiles + tiles; t++) {
      if (b->first && b->first % (CHAIN_LENGTH * BLOCK) == 0)
        carry_sums(t->recent, t->earlier, sum_reals(c));
      add_block(h, t, work);
    }
  }
  for (size_t i = 0; i < tiles; i++) write_tile(h, work->tiles + i, carries, b->rows);
}

static size_t tasks_per_head(const es_attention *a) {
  return es_divide_up(a->queries * a->sharing, TASK_QUERIES);
}

static void run_tasks(const es_job *job, size_t first, size_t end, void *scratch) {
  const es_attention *a = job->arguments;
  task work = lay_out(job->plan->state, &(arena){scratch, 0});
  for (size_t i = first, each = tasks_per_head(a); i < end; i++) {
    const key_head h = key_head_at(a, i / each);
    /* Last queries first: under `causal` they take longest, and threads then finish together. */
    run_task(&h, (each - 1 - i % each) * TASK_QUERIES, &work);
  }
}

void run_tiles(const es_job *job) {
  const es_attention *a = job->arguments;
  const size_t scores = es_min(a->queries * a->sharing, TASK_QUERIES) * es_min(a->keys, 1u << 16);
  es_parallel(job, run_tasks, a->batches * a->key_heads * tasks_per_head(a), 4 * scores);
}

/* Attention for many queries. A task is a few tiles, which share the reading of each block. */
#include "padding.h"

#define TASK_QUERIES (LANES == 1 ? 48 : 192)
/* A causal tile computes as many keys as its last query sees, so wide vectors take a narrower one.
 */
#define CAUSAL_VECTORS (LANES >= 16 ? 2 : TILE_VECTORS)
#define MOST_TILES (3 * TASK_QUERIES / (CAUSAL_VECTORS * LANES))

/* Each task reads every block, which costs twice as much if it is rounded. */
static size_t task_queries(const constants *c) { return TASK_QUERIES * (c->rounds ? 2 : 1); }

/* So few are not worth a task of their own, and the last one takes them. */
static size_t spare_queries(const constants *c) { return task_queries(c) / 6; }

typedef struct task {
  tile tiles[MOST_TILES];
  key_block block;
  real *addends; /* BLOCK lines */
  size_t blocks_done, block_keys;
} task;

static size_t sum_reals(const constants *c) { return (padded(c->value_depth) + 1) * TILE_LANES; }

/* A unit is at least two numbers, and a term serves at least PADDING. */
static packed_rows take_packed_rows(arena *a, size_t count, size_t depth) {
  packed_rows p = {.units = take_reals(a, count * depth / 2)};
  p.terms = take_reals(a, count * depth / PADDING);
  p.scales = take_reals(a, count);
  return p;
}

static task lay_out(const constants *c, arena *a) {
  const size_t depth = padded(c->depth), value_depth = padded(c->value_depth);
  task t = {0};
  const size_t tiles = es_divide_up(task_queries(c) + spare_queries(c), CAUSAL_VECTORS * LANES);
  for (tile *each = t.tiles; each < t.tiles + tiles; each++) {
    each->queries = take_reals(a, depth * TILE_LANES);
    each->packed = take_packed_rows(a, TILE_LANES, depth);
    each->shifts = take_reals(a, TILE_LANES);
    each->leaders = take_reals(a, TILE_LANES * sizeof(leader) / sizeof(real));
    each->recent = take_reals(a, sum_reals(c));
    each->earlier = take_reals(a, sum_reals(c));
  }
  t.block.keys = take_reals(a, BLOCK * depth);
  t.block.value_room = take_reals(a, BLOCK * value_depth);
  t.block.packed = take_packed_rows(a, BLOCK, depth);
  t.block.value_units = take_reals(a, BLOCK / 2 * value_depth);
  t.block.value_sizes = take_reals(a, BLOCK);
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

/* Fills the block's `weights` with lines that are -inf where the mask clears a score. */
static addends_kind read_clearing(const key_head *h, const tile *t, const key_block *b,
                                  size_t count) {
  const key_head clearing = clearing_head(h);
  return spread_addends(read_addend_rows(&clearing, t, b->first, count, b->rows), count, false,
                        b->weights);
}

static void clear_scores(const key_head *h, const tile *t, const key_block *b, size_t count) {
  const addends_kind kind = read_clearing(h, t, b, count);
  if (kind == ALL_EXCLUDED) memset(b->scores, 0, count * TILE_LANES * sizeof(real));
  for (size_t u = 0; kind == SOME_EXCLUDED && u < t->vectors; u++)
    for (size_t j = 0; j < count; j++) {
      real *line = line_of(b->scores, j, u);
      v_store(line, clear_excluded(v_load(line), v_load(line_of(b->weights, j, u))));
    }
}

INLINE void apply_tile_addends(bool has_bias, const constants *c, const tile *t, real *scores,
                               real *addends, size_t count) {
  const vreal gain = v_set(c->score_gain);
  for (size_t u = 0; u < t->vectors; u++)
    for (size_t j = 0; j < count; j++) {
      real *line = line_of(scores, j, u);
      v_store(line, apply_addends(has_bias, v_load(line), v_load(line_of(addends, j, u)), gain));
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

/* It first fills the lines up to a multiple of 4 with -inf. A bias of zeros only `scales` to z. */
INLINE void find_maxima(bool scales, const constants *c, const tile *t, real *scores, size_t count,
                        real *maxima) {
  const vreal gain = v_set(c->score_gain);
  for (size_t j = count; j % 4; j++)
    EACH (u, TILE_VECTORS) v_store(line_of(scores, j, u), v_set(-INFINITY));
  for (size_t u = 0; u < t->vectors; u++) {
    vreal some[4];
    EACH (i, 4) some[i] = v_set(NO_SHIFT);
    for (size_t j = 0; j < count; j += 4)
      EACH (i, 4) {
        vreal z = v_load(line_of(scores, j + i, u));
        if (scales) v_store(line_of(scores, j + i, u), z *= gain);
        some[i] = v_max(z, some[i]);
      }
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
                         size_t count, real *maxima) {
  const constants *c = h->constants;
  const key_block *b = &work->block;
  const addends_kind cleared = h->clearing_mask ? read_clearing(h, t, b, count) : ALL_ZERO;
  ruling r = {.products = c->rules.products,
              .scores = c->rules.scores,
              .score_gain = c->score_gain,
              .clearing = b->weights,
              .addends = kind == ALL_ZERO || kind == ALL_EXCLUDED ? NULL : work->addends,
              .any_addend = kind == ALL_ZERO ? 0 : -INFINITY};
  if (cleared == ALL_EXCLUDED) {
    memset(b->scores, 0, count * TILE_LANES * sizeof(real));
    r.products = (range){0, 0};
  } else {
    h->products->score(h, t, b, count);
  }
  if (cleared == SOME_EXCLUDED)
    rule_on_tile(true, true, r, t, b->scores, count, maxima);
  else if (h->bias && (kind != ALL_ZERO || has_limits(r.products) || has_limits(r.scores)))
    rule_on_tile(true, false, r, t, b->scores, count, maxima);
  else if (h->bias)
    find_maxima(true, c, t, b->scores, count, maxima);
  else if (has_limits(r.products))
    rule_on_tile(false, false, r, t, b->scores, count, maxima);
  else
    find_maxima(false, c, t, b->scores, count, maxima);
}

static void scale_lines(real *lines, size_t reals, vreal factor) {
  for (size_t i = 0; i < reals; i += TILE_LANES) v_store(lines + i, v_load(lines + i) * factor);
}

/* Raises each shift that the block's maximum passes by more than the headroom. */
static void raise_shifts(const constants *c, const tile *t, size_t blocks_done,
                         const real *maxima) {
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal maximum = v_load(maxima + u * LANES), before = v_load(t->shifts + u * LANES);
    const vmask rises = v_less(v_set(c->headroom), maximum - before);
    if (!v_any(rises)) continue;
    const vreal after = v_select(rises, maximum, before), factor = v_exp(before - after, c->exp);
    v_store(t->shifts + u * LANES, after);
    if (blocks_done) scale_lines(t->recent + u * LANES, sum_reals(c), factor);
    if (blocks_done >= CHAIN_LENGTH) scale_lines(t->earlier + u * LANES, sum_reals(c), factor);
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

/* Without rules: fills `count` lines of scores, with -inf for what is excluded, and finds their
 * maxima. */
static void score_and_exclude(const key_head *h, const tile *t, const task *work, addends_kind kind,
                              size_t count, real *maxima) {
  const constants *c = h->constants;
  const key_block *b = &work->block;
  h->products->score(h, t, b, count);
  if (h->clearing_mask) clear_scores(h, t, b, count);
  if (h->bias && kind != ALL_ZERO)
    apply_tile_addends(true, c, t, b->scores, work->addends, count);
  else if (kind == SOME_EXCLUDED)
    apply_tile_addends(false, c, t, b->scores, work->addends, count);
  const size_t seen_by_all = es_max(visible_keys(h, t->first), b->first) - b->first;
  if (seen_by_all < count) hide_later_keys(h, t, b, count);
  if (h->bias && kind == ALL_ZERO)
    find_maxima(true, c, t, b->scores, count, maxima);
  else
    find_maxima(false, c, t, b->scores, count, maxima);
}

/* A total only grows, so a block is searched only if its maximum passes the limit already. */
static void note_leaders(const key_head *h, const tile *t, const key_block *b, size_t count,
                         const real *maxima) {
  const constants *c = h->constants;
  const vreal limit = v_set(c->rules.weight_high / h->products->unit);
  for (size_t u = 0; u < t->vectors; u++) {
    const vreal maximum = v_load(maxima + u * LANES),
                term = v_exp(maximum - v_load(t->shifts + u * LANES), c->exp),
                total = v_load(line_of(t->recent, padded(c->value_depth), u));
    if (!v_any(v_less(limit * total, term))) continue;
    vreal found = v_set(-1), key = v_set(0); /* none is found where all are excluded */
    for (size_t j = 0; j < count; j += 4)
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

/* What is known of a tile's scores for the first keys of a block. */
typedef struct scoring {
  size_t count;
  addends_kind kind;
  real maxima[TILE_LANES];
} scoring;

/* Scores the keys that the tile sees among the block's first `keys`. */
static void score_keys(const key_head *h, const tile *t, task *work, addend_rows addends,
                       size_t keys, scoring *s) {
  key_block *b = &work->block;
  s->count = es_min(keys, visible_keys(h, t->first + t->count - 1) - b->first);
  s->kind = addends.count && s->count
                ? spread_addends(addends, s->count, h->constants->rules.apply, work->addends)
                : ALL_ZERO;
  if (s->kind == ALL_EXCLUDED && !h->constants->rules.apply) s->count = 0;
  if (!s->count) {
    EACH (u, TILE_VECTORS) v_store(s->maxima + u * LANES, v_set(NO_SHIFT));
    return;
  }
  if (b->count < s->count) {
    b->count = has_one_row_of_addends(h) ? keys : work->block_keys; /* all that any tile needs */
    h->products->read_block(h, b);
  }
  if (h->constants->rules.apply)
    follow_rules(h, t, work, s->kind, s->count, s->maxima);
  else
    score_and_exclude(h, t, work, s->kind, s->count, s->maxima);
}

static void add_block(const key_head *h, tile *t, task *work) {
  const constants *c = h->constants;
  key_block *b = &work->block;
  const size_t keys = work->block_keys;
  if (visible_keys(h, t->first + t->count - 1) <= b->first) return;
  const addend_rows addends = read_addend_rows(h, t, b->first, keys, b->rows);
  const padding p = find_padding(t, addends, keys);
  scoring s;
  score_keys(h, t, work, addends, p.first, &s);
  if (p.first < keys && !may_skip_padding(h, t, b, p, s.maxima))
    score_keys(h, t, work, read_addend_rows(h, t, b->first, keys, b->rows), keys, &s);
  if (!s.count) return;
  raise_shifts(c, t, work->blocks_done, s.maxima);
  const bool may_weigh_nothing = s.kind == NONE_EXCLUDED || s.kind == ALL_EXCLUDED;
  if (may_weigh_nothing && adds_nothing(h, t, b, s.count, s.maxima)) return;
  h->products->add_values(h, t, b, s.count, s.maxima);
  if (c->rules.weight_high) note_leaders(h, t, b, s.count, s.maxima);
}

/* `rows` are the results of the queries in vector `u`. */
static void clamp_weights(const key_head *h, const tile *t, size_t u, vreal totals, real *rows) {
  const constants *c = h->constants;
  const leader *leaders = t->leaders + u * LANES;
  real lanes[LANES];
  EACH (i, LANES) lanes[i] = leaders[i].score;
  const vreal terms = v_exp(v_load(lanes) - v_load(t->shifts + u * LANES), c->exp);
  v_store(lanes, terms * v_set(h->products->unit) / totals);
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
  const size_t own_pitch = pitch == c->value_depth && !c->rules.weight_high
                               ? pitch_in_place(h, &h->run->output, h->output)
                               : 0;
  for (size_t u = 0; u < t->vectors; u++) {
    const bool in_place = own_pitch && (u + 1) * LANES <= t->count;
    real *to =
        in_place ? (real *)query_in(h, &h->run->output, h->output, t->first + u * LANES) : rows;
    const size_t to_pitch = in_place ? own_pitch : pitch;
    const vreal normaliser = normaliser_of(h, v_load(line_of(sums, pitch, u)));
    for (size_t i = 0; i < pitch; i += 4) {
      vreal v[4];
      EACH (r, 4) v[r] = result_of(&own, v_load(line_of(sums, i + r, u)), normaliser);
#ifdef SIMD_TRANSPOSES
      v_store_quads(to + i, to_pitch, v);
#else
      real lanes[4][LANES];
      EACH (r, 4) v_store(lanes[r], v[r]);
      EACH (r, 4)
        EACH (lane, LANES) to[lane * to_pitch + i + r] = lanes[r][lane];
#endif
    }
    if (own.rules.weight_high) clamp_weights(h, t, u, v_load(line_of(sums, pitch, u)), rows);
    for (size_t i = u * LANES; i < es_min(t->count, (u + 1) * LANES); i++)
      if (own.rules.clears_nans && isnan(line_of(sums, pitch, 0)[i]))
        write_cleared_result(h, t->first + i, rows + i % LANES * pitch);
      else if (!in_place)
        write_result(h, t->first + i, rows + i % LANES * pitch);
  }
}

static void add_blocks(const key_head *h, task *work, size_t tiles, size_t first, size_t end) {
  const constants *c = h->constants;
  key_block *b = &work->block;
  for (b->first = first; b->first < end; b->first += BLOCK, work->blocks_done++) {
    b->first_measured = work->block_keys = es_min(BLOCK, end - b->first);
    b->count = 0, b->length = 0;
    for (tile *t = work->tiles; t < work->tiles + tiles; t++) {
      if (work->blocks_done && work->blocks_done % CHAIN_LENGTH == 0)
        carry_sums(t->recent, t->earlier, sum_reals(c));
      add_block(h, t, work);
    }
  }
}

/* A value that is not finite spoils every lane of its channel, even with a weight of 0. */
static bool may_have_met_bad_value(const constants *c, const tile *t, bool carried) {
  vreal some[4] = {0};
  for (size_t at = 0; at < padded(c->value_depth); at += 4)
    EACH (i, 4) {
      some[i] += v_load(line_of(t->recent, at + i, 0));
      if (carried) some[i] += v_load(line_of(t->earlier, at + i, 0));
    }
  const vreal all = v_add_each(4, some);
  return !v_any(v_equal(all - all, v_set(0)));
}

/* Returns false, having written nothing, if it must run again with `hides_values`. */
static bool run_task(const key_head *h, size_t first, size_t end, task *work) {
  const constants *c = h->constants;
  const size_t keys = visible_keys(h, end - 1);
  /* Padding can be skipped only after keys that outweigh it, so any at the start comes last. */
  const size_t start = has_addends(h) ? count_leading_padding(h, first, end) : 0;
  const bool narrow = h->run->plan->descriptor.causal && keys <= 8 * BLOCK;
  const size_t tiles = es_divide_up(end - first, narrow ? CAUSAL_VECTORS * LANES : TILE_LANES);
  const bool carries =
      es_divide_up(start, BLOCK) + es_divide_up(keys - start, BLOCK) > CHAIN_LENGTH;
  for (size_t i = 0; i < tiles; i++) {
    tile *t = work->tiles + i;
    t->first = first;
    t->vectors = es_divide_up(es_divide_up(end - first, LANES), tiles - i);
    t->count = es_min(t->vectors * LANES, end - first);
    first += t->count;
    h->products->read_queries(h, t, work->block.rows);
    t->length = -1;
    EACH (u, TILE_VECTORS) v_store(t->shifts + u * LANES, v_set(NO_SHIFT));
    for (size_t j = 0; c->rules.weight_high && j < TILE_LANES; j++)
      t->leaders[j] = (leader){-INFINITY, 0};
    memset(t->recent, 0, sum_reals(c) * sizeof(real));
    if (carries) memset(t->earlier, 0, sum_reals(c) * sizeof(real));
  }
  work->blocks_done = 0;
  add_blocks(h, work, tiles, start, keys);
  add_blocks(h, work, tiles, 0, start);
  const bool may_hide =
      h->products == &real_products && !c->rules.apply && !work->block.hides_values;
  for (size_t i = 0; may_hide && i < tiles; i++)
    if (may_have_met_bad_value(c, work->tiles + i, carries)) return false;
  for (size_t i = 0; i < tiles; i++) write_tile(h, work->tiles + i, carries, work->block.rows);
  return true;
}

static size_t tasks_per_head(const es_attention *a) {
  const constants *c = a->plan->state;
  return es_divide_up(es_max(a->queries * a->sharing, task_queries(c)) - spare_queries(c),
                      task_queries(c));
}

static const products *products_for(const es_attention *a) {
  const constants *c = a->plan->state;
  /* With fewer queries or keys, rounding would cost as much as it saves. */
  const size_t fewest = c->depth + c->value_depth < 64 ? 64 : 40;
  return c->rounds && es_min(a->queries * a->sharing, a->keys) < fewest ? &real_products
                                                                        : c->products;
}

static void run_tasks(const es_job *job, size_t first, size_t end, void *scratch) {
  const es_attention *a = job->arguments;
  task work = lay_out(job->plan->state, &(arena){scratch, 0});
  for (size_t i = first, each = tasks_per_head(a); i < end; i++) {
    key_head h = key_head_at(a, i / each);
    /* Last queries first: under `causal` they take longest, and threads then finish together. */
    const size_t query = (each - 1 - i % each) * task_queries(h.constants),
                 end_query = i % each ? query + task_queries(h.constants) : h.queries;
    h.products = products_for(a);
    h.has_same_mask =
        is_same_for_queries(&h, &a->mask, h.mask ? h.mask : h.clearing_mask, query, end_query);
    h.has_same_bias = is_same_for_queries(&h, &a->bias, h.bias, query, end_query);
    work.block.hides_values = false;
    while (!run_task(&h, query, end_query, &work)) work.block.hides_values = true;
  }
}

void run_tiles(const es_job *job) {
  const es_attention *a = job->arguments;
  const size_t scores =
      es_min(a->queries * a->sharing, task_queries(job->plan->state)) * es_min(a->keys, 1u << 16);
  es_parallel(job, run_tasks, a->batches * a->key_heads * tasks_per_head(a), 4 * scores);
}

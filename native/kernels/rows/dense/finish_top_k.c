/* Top-k and its logarithm: rank each chunk of logits as it passes, then normalise the k best. */
#include "ranking.h"
#include "shortlist.h"
#include "statistics.h"

/* A heap is quickest for a few entries, and a shortlist for more. */
static bool uses_shortlist(const es_plan *plan) {
  const es_descriptor *d = &plan->descriptor;
  const size_t fewest = d->length <= 100 ? 4 : d->length <= 512 ? 8 : d->length <= 2048 ? 12 : 24;
  return d->k >= fewest && can_shortlist(d->length) && vectors_can_order(0);
}

#define MAX_COMPARED 40 /* the length up to which rows may compare all their pairs */

/* The scratch memory holds shortlists; or a heap for each row, and then their entries; or a copy of
 * rows that lie side by side. */
static size_t scratch_size(const es_plan *plan, size_t rows) {
  const es_descriptor *d = &plan->descriptor;
  const size_t copy =
      d->length <= MAX_COMPARED ? d->length * es_round_up(rows, LANES) * sizeof(real) : 0;
  if (uses_shortlist(plan)) return es_max(copy, shortlists_size(rows, d->k, d->length));
  const size_t each = sizeof(ranking) + d->k * sizeof(entry);
  /* es_create refuses PTRDIFF_MAX. */
  return each > PTRDIFF_MAX / 2 / rows ? PTRDIFF_MAX : es_max(copy, rows * each);
}

INLINE void write_indices_of_size(size_t size, char *to, size_t step, const size_t *indices,
                                  size_t count) {
  for (size_t i = 0; i < count; i++, to += step * size) {
    if (size == 1) *(uint8_t *)to = (uint8_t)indices[i];
    if (size == 2) memcpy(to, &(uint16_t){(uint16_t)indices[i]}, size);
    if (size == 4) memcpy(to, &(uint32_t){(uint32_t)indices[i]}, size);
    if (size == 8) memcpy(to, &(uint64_t){indices[i]}, size);
  }
}

static void write_indices(const es_job *job, size_t first, size_t step, const size_t *indices,
                          size_t count) {
  const size_t size = es_item_size(job->plan->types[ES_INDICES]);
  char *to = (char *)job->data[ES_INDICES] + first * size;
  switch (size) {
  case 1: write_indices_of_size(1, to, step, indices, count); break;
  case 2: write_indices_of_size(2, to, step, indices, count); break;
  case 4: write_indices_of_size(4, to, step, indices, count); break;
  default: write_indices_of_size(8, to, step, indices, count);
  }
}

/* Writes `count` of a row's results, from the one at `place` on. Where `inner` is 1, they may run
 * on into the next rows. */
INLINE void write_results(const es_job *job, size_t row, size_t place, size_t count,
                          const real *values, const size_t *indices) {
  const es_descriptor *d = &job->plan->descriptor;
  const size_t first = es_index_in_row(row, place, d->k, d->inner);
  if (es_writes_wide_floats(job->plan) && (count < 8 || d->inner > 1))
    for (size_t i = 0; i < count; i++)
      es_store_wide_float(job->plan->output.type, job->output, first + i * d->inner, values[i]);
  else
    encode_block(&job->plan->output, job->output,
                 d->inner == 1 ? flat_block(first, count) : (block){first, 1, count, d->inner, 1},
                 values);
  write_indices(job, first, d->inner, indices, count);
}

/* `below` is each logit less its row's maximum. */
INLINE vreal normalised(const es_plan *plan, exp_gain exp_of, vreal below, vreal rest,
                        vreal log_sum) {
  return plan->descriptor.op == ES_LOG_TOP_K ? v_fms(below, v_set((real)input_gain(plan)), log_sum)
                                             : v_exp(below, exp_of) / (v_set(1) + rest);
}

/* A row without a distribution has no order, but that its excluded entries come last. */
static void write_unranked(const es_job *job, size_t row) {
  const es_descriptor *d = &job->plan->descriptor;
  const real masked = d->op == ES_LOG_TOP_K ? -INFINITY : 0;
  real logits[RESTAGED], values[RESTAGED];
  size_t indices[RESTAGED], place = 0;
  for (int excluded = 0; excluded < 2; excluded++)
    for (size_t at = 0; at < d->length && place < d->k; at += RESTAGED) {
      const size_t staged = restage(job, row, at, RESTAGED, logits);
      size_t count = 0;
      for (size_t i = 0; i < staged && place + count < d->k; i++) {
        if ((logits[i] == -INFINITY) != excluded) continue;
        values[count] = es_is_masked(job, row, at + i) ? masked : NAN;
        indices[count++] = at + i;
      }
      if (count) write_results(job, row, place, count, values, indices);
      place += count;
    }
}

/* Writes the i-th row's results from its sorted heap, or else from its sorted shortlist. */
INLINE void write_ranked(const statistics *s, size_t i, const entry *heap, entries list) {
  enum { PIECE = 128 };
  const es_plan *plan = s->job->plan;
  const exp_gain exp_of = make_exp_gain(input_gain(plan));
  const real maximum = heap ? heap->logit : *list.logits;
  real values[PIECE];
  size_t indices[PIECE];
  for (size_t place = 0, k = plan->descriptor.k; place < k; place += PIECE) {
    const size_t count = es_min(PIECE, k - place);
    EACH_VECTOR (j, count) {
      real gaps[LANES] = {0};
      for (size_t lane = 0; heap && lane < es_min(LANES, count - j); lane++) {
        gaps[lane] = heap[place + j + lane].logit - maximum;
        indices[j + lane] = heap[place + j + lane].index;
      }
      const vreal below = heap ? v_load(gaps) : v_load(list.logits + place + j) - v_set(maximum);
      v_store(values + j,
              normalised(plan, exp_of, below, v_set(s->sums[i]), v_set(s->normalisers[i])));
    }
    for (size_t j = 0; !heap && j < count; j++) indices[j] = position_at(list, place + j);
    write_results(s->job, s->row + i, place, count, values, indices);
  }
}

/* The best position of a row, from the input and without vectors. */
static size_t best_position(const es_job *job, size_t row) {
  real values[RESTAGED];
  ranking best = {&(entry){0}, 1, 0};
  for (size_t at = 0; at < job->plan->descriptor.length; at += RESTAGED)
    rank_logits(&best, values, 1, at, restage(job, row, at, RESTAGED, values));
  return best.entries->index;
}

/* Rows that lie side by side need no ranking for their one best entry: it is the first position
 * that holds the maximum. The scratch memory then holds those positions, as reals. */
static bool needs_only_positions(const statistics *s) {
  const es_descriptor *d = &s->job->plan->descriptor;
  return s->side_by_side && d->k == 1 && d->length < 1 << 24;
}

static void find_positions(const statistics *s, size_t position, size_t count) {
  const row_logits x = s->read_chunk(s);
  const vreal none = v_set((real)s->job->plan->descriptor.length);
  real *positions = s->scratch;
  EACH_VECTOR (i, s->rows) {
    const vreal maximum = v_load(s->maxima + i);
    vreal found = none, at = v_set((real)(position + count));
    for (size_t j = count; j-- > 0;) {
      at = at - v_set(1);
      found = v_select(v_equal(v_load(x.values + j * x.step + i), maximum), at, found);
    }
    v_store(positions + i, position ? v_min(found, v_load(positions + i)) : found);
  }
}

static void write_positions(const statistics *s) {
  const es_job *job = s->job;
  const bool log = job->plan->descriptor.op == ES_LOG_TOP_K;
  const real *positions = s->scratch, *maxima = s->maxima;
  real values[MAX_ROWS];
  EACH_VECTOR (i, s->rows) {
    const vreal rest = v_load(s->sums + i);
    v_store(values + i, log ? v_set(0) - v_log1p(rest) : v_set(1) / (v_set(1) + rest));
  }
  encode_block(&job->plan->output, job->output, flat_block(s->row, s->rows), values);
  size_t indices[MAX_ROWS];
  const size_t rows = s->rows;
  bool any_unranked = false;
  indices[0] = 0; /* the compiler cannot see that there is a row */
  for (size_t i = 0; i < rows; i++) {
    any_unranked |= isnan(values[i]);
    indices[i] = vectors_can_order(maxima[i]) ? (size_t)(int32_t)positions[i]
                                              : best_position(job, s->row + i);
  }
  write_indices(job, s->row, 1, indices, rows);
  for (size_t i = 0; any_unranked && i < rows; i++)
    if (isnan(values[i])) write_unranked(job, s->row + i);
}

/* In short rows that lie side by side, each entry's place is the count of those that beat it. */
static bool compares_all(const statistics *s) {
  return LANES > 1 && s->side_by_side && s->rows > 2 &&
         s->job->plan->descriptor.length <= MAX_COMPARED && vectors_can_order(0);
}

static void copy_rows(const statistics *s, size_t position, size_t count) {
  const row_logits x = s->read_chunk(s);
  const size_t length = s->job->plan->descriptor.length;
  EACH_VECTOR (i, s->rows)
    for (size_t j = 0; j < count; j++)
      v_store((real *)s->scratch + i * length + (position + j) * LANES,
              v_load(x.values + j * x.step + i));
}

/* For the vector of rows from the i-th on. */
static void write_compared(const statistics *s, size_t i) {
  const es_plan *plan = s->job->plan;
  const size_t length = plan->descriptor.length, k = plan->descriptor.k,
               rows = es_min(LANES, s->rows - i);
  const exp_gain exp_of = make_exp_gain(input_gain(plan));
  const real *logits = (const real *)s->scratch + i * length;
  real results[MAX_COMPARED][LANES], values[LANES * MAX_COMPARED + 1];
  real_bits places[MAX_COMPARED][LANES];
  size_t indices[LANES * MAX_COMPARED + 1];
  for (size_t j = 0; j < length; j++) {
    const vreal v = v_load(logits + j * LANES);
    vbits worse_before = {0}, better_after = {0};
    _Pragma("GCC unroll 4") for (size_t other = 0; other < j; other++) worse_before =
        v_tally(worse_before, v_less(v_load(logits + other * LANES), v));
    _Pragma("GCC unroll 4") for (size_t other = j + 1; other < length; other++) better_after =
        v_tally(better_after, v_less(v, v_load(logits + other * LANES)));
    const vreal rank = v_from_counts(better_after - worse_before + (real_bits)j);
    const vreal place =
        v_select(v_less(rank, v_set((real)k)), v_fma(v_lane_numbers(), v_set((real)k), rank),
                 v_set(LANES * MAX_COMPARED)); /* the last takes all that are left out */
    v_store(places[j], v_from_bits(v_bits(place + v_set(ROUNDER)) - v_bits(v_set(ROUNDER))));
    v_store(results[j], normalised(plan, exp_of, v - v_load(s->maxima + i), v_load(s->sums + i),
                                   v_load(s->normalisers + i)));
  }
  memset(values, 0, LANES * k * sizeof *values); /* a NaN leaves gaps */
  memset(indices, 0, LANES * k * sizeof *indices);
  for (size_t j = 0; j < length; j++) {
    size_t to[LANES];
    EACH (lane, LANES) to[lane] = (size_t)places[j][lane];
    EACH (lane, LANES) values[to[lane]] = results[j][lane];
    EACH (lane, LANES) indices[to[lane]] = j;
  }
  const size_t together = plan->descriptor.inner == 1 ? rows : 1;
  for (size_t r = 0; r < rows; r += together)
    write_results(s->job, s->row + i + r, 0, together * k, values + r * k, indices + r * k);
}

static void scan_into_heaps(const statistics *s, size_t position, size_t count, real ceiling) {
  const size_t k = s->job->plan->descriptor.k, rows = s->rows;
  ranking *rankings = s->scratch;
  for (size_t i = 0; !position && i < rows; i++)
    rankings[i] = (ranking){(entry *)(rankings + rows) + i * k, k, 0};
  if (rows == 1 && !could_rank(rankings, ceiling)) return;
  const row_logits x = s->read_chunk(s);
  for (size_t i = 0; i < rows; i++)
    rank_logits(rankings + i, x.values + i * x.row_step, x.step, position, count);
}

static void scan_into_shortlists(const statistics *s, size_t position, size_t count, real ceiling) {
  const es_descriptor *d = &s->job->plan->descriptor;
  shortlist *lists = s->scratch;
  if (!position) start_shortlists(lists, s->rows, d->k, d->length);
  if (s->rows == 1 && !could_enter(lists, ceiling)) return;
  const row_logits x = s->read_chunk(s);
  for (size_t i = 0; i < s->rows; i++)
    add_to_shortlist(lists + i, x.values + i * x.row_step, x.step, position, count);
}

static void scan(const statistics *s, size_t position, size_t count, real ceiling) {
  if (needs_only_positions(s))
    find_positions(s, position, count);
  else if (compares_all(s))
    copy_rows(s, position, count);
  else if (uses_shortlist(s->job->plan))
    scan_into_shortlists(s, position, count, ceiling);
  else
    scan_into_heaps(s, position, count, ceiling);
}

static void finish(const statistics *s) {
  if (needs_only_positions(s)) {
    write_positions(s);
    return;
  }
  find_log_sums(s);
  const bool compares = compares_all(s);
  EACH_VECTOR (i, compares ? s->rows : 0) write_compared(s, i);
  for (size_t i = 0; i < s->rows; i++) {
    if (isnan(s->normalisers[i])) {
      write_unranked(s->job, s->row + i);
    } else if (compares) {
      continue;
    } else if (uses_shortlist(s->job->plan)) {
      write_ranked(s, i, NULL, sort_shortlist((shortlist *)s->scratch + i));
    } else {
      ranking *best = (ranking *)s->scratch + i;
      if (best->k > 1) sort_ranking(best);
      write_ranked(s, i, best->entries, (entries){0});
    }
  }
}

const finisher top_k_finisher = {scratch_size, scan, finish};

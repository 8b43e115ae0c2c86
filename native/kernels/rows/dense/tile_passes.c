#include "tile_passes.h"

/* Calls `pass(count, lane, ...)` on each bundle of a chunk's lanes, then on each vector left over.
 * A pass goes down the lines with `count` vectors side by side, so none waits for another. */
#define ACROSS(c, pass, ...)                                                                       \
  do {                                                                                             \
    size_t lane = 0;                                                                               \
    for (; lane + BUNDLE_LANES <= (c).lanes; lane += BUNDLE_LANES)                                 \
      pass(BUNDLE, lane, c, __VA_ARGS__);                                                          \
    for (; BUNDLE > 1 && lane < (c).lanes; lane += LANES) pass(1, lane, c, __VA_ARGS__);           \
  } while (0)

INLINE void raise_maxima(size_t count, size_t lane, chunk c, real *maxima) {
  vreal running[BUNDLE];
  EACH (u, count) running[u] = c.position ? v_load(maxima + lane + u * LANES) : v_set(NO_MAXIMUM);
  for (const real *line = c.lines + lane; c.count--; line += c.pitch)
    EACH (u, count) running[u] = v_max(running[u], v_load(line + u * LANES));
  EACH (u, count) v_store(maxima + lane + u * LANES, running[u]);
}

void find_maxima(chunk c, lane_arrays a) { ACROSS(c, raise_maxima, a.maxima); }

/* For a chunk that is `count` vectors wide: keeps each lane's maximum so far in `left_out`,
 * and returns all the others. */
INLINE chunk split_lines(size_t count, chunk c, real *left_out, real *others) {
  const size_t skipped = !c.position; /* the first line has nothing to be compared with */
  vreal running[BUNDLE];
  EACH (u, count) running[u] = v_load((skipped ? c.lines : left_out) + u * LANES);
  const real *line = c.lines + skipped * c.pitch;
  for (size_t j = 0; j < c.count - skipped; j++, line += c.pitch)
    EACH (u, count)
      v_store(others + (j * count + u) * LANES, keep_larger(running + u, v_load(line + u * LANES)));
  EACH (u, count) v_store(left_out + u * LANES, running[u]);
  return (chunk){others,        others,       c.position + skipped, c.count - skipped,
                 count * LANES, count * LANES};
}

/* Adds the terms of a chunk that is `count` vectors wide, and with `keep` stores them. Chains end
 * at the same lines, wherever the chunks do. */
INLINE void add_lines(size_t count, bool keep, chunk c, const real *maxima, exp_gain gain,
                      vsum sums[], lookahead next) {
  vreal minus_maxima[BUNDLE];
  EACH (u, count) minus_maxima[u] = v_set(0) - v_load(maxima + u * LANES);
  for (size_t j = 0, end = CHAIN_LENGTH - c.position % CHAIN_LENGTH; j < c.count;
       end += CHAIN_LENGTH) {
    vreal chains[BUNDLE] = {0}, d[BUNDLE];
    for (const size_t stop = es_min(c.count, end); j < stop; j++, c.lines += c.pitch) {
      if (count > 1) look_ahead(&next, BUNDLE_LANES, 1);
      EACH (u, count) d[u] = v_load(c.lines + u * LANES) + minus_maxima[u];
      if (keep) {
        v_exp_each(count, d, gain);
        EACH (u, count) v_store(c.results + u * LANES, d[u]);
        c.results += c.pitch;
        EACH (u, count) chains[u] += d[u];
      } else {
        v_add_exps(count, d, gain, chains);
      }
    }
    EACH (u, count) sums[u] = v_sum_add(sums[u], chains[u]);
  }
}

/* The next tile's input, a line at a time, and the output that comes next. */
INLINE lookahead lines_ahead(const tile *t, size_t position, size_t in, size_t out) {
  const size_t at = position * t->stride;
  const size_t written =
      is_direct(t->shape) && keeps_terms(t->job->plan) ? t->next_first : t->first;
  return (lookahead){(uintptr_t)t->job->input + (t->next_first + at) * in,
                     (uintptr_t)t->job->output + (written + at) * out, t->stride * in,
                     t->stride * out};
}

/* `next` is for the first lane, and `sizes` are the bytes of an input and of an output. */
INLINE void sum_terms(size_t count, size_t lane, chunk c, bool keep, lane_arrays a,
                      const tiling *shape, lookahead next, const size_t sizes[2]) {
  next.input += lane * sizes[0], next.output += lane * sizes[1];
  vsum sums[BUNDLE] = {0};
  if (c.position)
    EACH (u, count)
      sums[u] = (vsum){v_load(a.sums + lane + u * LANES), v_load(a.sum_errors + lane + u * LANES)};
  chunk summed = {c.lines + lane, c.results + lane, c.position, c.count, c.pitch, count * LANES};
  real others[CHUNK_LINES * BUNDLE_LANES];
  if (!keep) {
    real *left_out = (rests_find_maxima(shape) ? a.maxima : a.left_out) + lane;
    summed = split_lines(count, summed, left_out, others);
    /* A row whose maximum is not finite has no distribution, and this makes its sum NaN. */
    if (c.position + c.count == shape->lines && shape->wrap == 1)
      EACH (u, count) sums[u].total += v_load(left_out + u * LANES) - v_load(left_out + u * LANES);
  }
  add_lines(count, keep, summed, a.maxima + lane, shape->exp, sums, next);
  EACH (u, count) {
    v_store(a.sums + lane + u * LANES, sums[u].total);
    v_store(a.sum_errors + lane + u * LANES, sums[u].error);
  }
}

void sum_chunk(chunk c, lane_arrays a, bool keep, const tile *owner) {
  const es_plan *plan = owner->job->plan;
  const size_t sizes[] = {es_type_size(plan->input.type),
                          es_writes_rows(plan) ? es_type_size(plan->output.type) : 0};
  const lookahead next = lines_ahead(owner, c.position, sizes[0], sizes[1]);
  if (keep)
    ACROSS(c, sum_terms, true, a, owner->shape, next, sizes);
  else
    ACROSS(c, sum_terms, false, a, owner->shape, next, sizes);
}

void spread_over_lanes(real *array, size_t rows, size_t lanes) {
  for (size_t done = rows; done < lanes; done *= 2)
    memcpy(array + done, array, done * sizeof(real));
}

/* Swaps each wrapped row's maximum into its first lane. */
static void gather_maxima(real *array, size_t rows, size_t lanes) {
  for (size_t half = lanes / 2; half >= rows; half /= 2)
    for (size_t i = 0; i < half; i++) {
      const real pair[] = {array[i], array[i + half]};
      const bool swap = pair[0] < pair[1]; /* as an index, since a branch would be a coin toss */
      array[i] = pair[swap];
      array[i + half] = pair[!swap];
    }
}

void merge_maxima(lane_arrays a, size_t rows, size_t lanes) {
  gather_maxima(a.maxima, rows, lanes);
  spread_over_lanes(a.maxima, rows, lanes);
}

void merge_sums(bool keep, lane_arrays a, size_t rows, size_t lanes, exp_gain gain) {
  if (!keep) { /* every lane has left out a logit, but a row must leave out only one */
    gather_maxima(a.left_out, rows, lanes);
    for (size_t i = 0; i < rows; i++) {
      if (!isfinite(a.left_out[i])) a.sums[i] = NAN;
      a.left_out[i] = -INFINITY;
    }
    for (size_t i = 0; i < lanes; i += LANES)
      v_store(a.sums + i,
              v_load(a.sums + i) + v_exp(v_load(a.left_out + i) - v_load(a.maxima + i), gain));
  }
  for (size_t half = lanes / 2; half >= rows; half /= 2)
    for (size_t i = 0; i < half; i++) a.sums[i] += a.sums[i + half];
}

INLINE void normalise(size_t count, size_t lane, chunk c, bool log, lane_arrays a, real gain) {
  vreal maxima[BUNDLE], normalisers[BUNDLE];
  EACH (u, count) {
    maxima[u] = v_load(a.maxima + lane + u * LANES);
    normalisers[u] = v_load(a.normalisers + lane + u * LANES);
  }
  const real *from = (log ? c.lines : c.results) + lane;
  for (real *to = c.results + lane; c.count--; from += c.pitch, to += c.pitch) {
    vreal v[BUNDLE];
    EACH (u, count) v[u] = v_load(from + u * LANES);
    EACH (u, count)
      v_store(to + u * LANES,
              log ? v_fms(v[u] - maxima[u], v_set(gain), normalisers[u]) : v[u] * normalisers[u]);
  }
}

void normalise_chunk(chunk c, lane_arrays a, bool log, real gain) {
  if (log)
    ACROSS(c, normalise, true, a, gain);
  else
    ACROSS(c, normalise, false, a, gain);
}

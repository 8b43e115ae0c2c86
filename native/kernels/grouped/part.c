/* Every operation on a part is three passes: the maxima, the sums, and the results. */
#include "chunk.h"
#include "kernels/maths.h"
#include "unshifted.h"

/* A sum for each group and column. A part that streams builds them up in `totals`. */
typedef struct sums {
  real *values;
  long_sum *totals;
} sums;

typedef struct work {
  const part *part;
  es_op op;
  double gain;
  bool streams;
  size_t entries; /* of each table */
  real *buffers[BUFFERS];
  real *origins, *tops; /* the maxima: of per-channel input as it rounds, and of the logits */
  /* Of exp(z - max z). The logarithms leave out the winners, and count them in the second sum;
   * the gradients sum the output's gradient there, for softmax weighted by those terms. */
  sums first, second;
} work;

/* What the second pass makes of a chunk, and the third needs. */
typedef struct terms {
  real *values; /* exp(z - max z); for log-softmax, the logits less their maximum */
  const real *gradient;
} terms;

#define EACH_VECTOR(i, count) for (size_t i = 0, end_ = (count); i < end_; i += LANES)

static size_t padded(size_t entries) { return es_round_up(entries, SLACK) + SLACK; }

/* Only what the plan uses takes room, since a table may have millions of entries. */
static size_t count_sums(const es_plan *plan) { return plan->descriptor.op == ES_SOFTMAX ? 1 : 2; }

size_t part_scratch_size(const es_plan *plan, size_t scattered_entries) {
  if (scattered_entries > SIZE_MAX / 256) return PTRDIFF_MAX; /* which es_create refuses */
  const size_t tables = count_sums(plan) + 1 + (plan->input.channels != 0);
  return (BUFFERS * padded(CHUNK) + tables * padded(es_max(scattered_entries, CHUNK))) *
             sizeof(real) +
         count_sums(plan) * padded(es_max(scattered_entries, TILE)) * sizeof(long_sum);
}

static void *take(char **next, size_t entries, size_t size) {
  return (*next += padded(entries) * size) - padded(entries) * size;
}

static work begin(const part *p, char *next) {
  const es_plan *plan = p->job->plan;
  const grouping *g = &p->grouping;
  work w = {.part = p,
            .op = plan->descriptor.op,
            .gain = input_gain(plan),
            .streams = !g->starts,
            .entries = g->groups * g->width};
  for (size_t i = 0; i < BUFFERS; i++) w.buffers[i] = take(&next, CHUNK, sizeof(real));
  for (size_t i = 0; i < count_sums(plan); i++) {
    sums *each = i ? &w.second : &w.first;
    each->values = take(&next, w.entries, sizeof(real));
    if (w.streams) each->totals = take(&next, w.entries, sizeof(long_sum));
  }
  w.tops = take(&next, w.entries, sizeof(real));
  /* The bound on logsumexp grows with the maximum, so it alone can take rounded logits. */
  if (plan->input.channels && w.op != ES_LOGSUMEXP)
    w.origins = take(&next, w.entries, sizeof(real));
  return w;
}

/* Returns the logits of the last chunk. */
static const real *find_maxima(const work *w, const real *origins, real *table) {
  const real *logits = NULL;
  if (w->streams) EACH_VECTOR(i, w->entries) v_store(table + i, v_set(-INFINITY));
  for (chunk c = {0}; next_chunk(w->part, w->buffers[SPARE], &c);) {
    logits = read_logits(&c, origins, w->buffers[LOGITS]);
    (w->streams ? raise_maxima : fold_maxima)(&c.grouping, logits, table);
  }
  return logits;
}

/* Fills `values`, and for the logarithms also the two summands in SPREAD and SECOND. */
INLINE void exponentiate_as(es_op op, const work *w, size_t count, const real *logits,
                            real *values) {
  const exp_gain gain = make_exp_gain(w->gain);
  real *tops = w->buffers[SPREAD], *winners = w->buffers[SECOND];
  for (size_t i = 0; i < count; i += BUNDLE_LANES) {
    vreal d[BUNDLE];
    vmask wins[BUNDLE];
    EACH (u, BUNDLE) {
      const size_t at = i + u * LANES;
      d[u] = v_load(logits + at) - v_load(tops + at);
      /* An infinite winner has a logsumexp, but makes the log-softmax of its group NaN. */
      wins[u] = op == ES_LOGSUMEXP ? v_equal(v_load(logits + at), v_load(tops + at))
                                   : v_equal(d[u], v_set(0));
      if (op == ES_LOG_SOFTMAX) v_store(values + at, d[u]);
      if (op != ES_SOFTMAX) v_store(winners + at, v_select(wins[u], v_set(1), v_set(0)));
    }
    v_exp_each(BUNDLE, d, gain);
    EACH (u, BUNDLE) {
      if (op == ES_SOFTMAX)
        v_store(values + i + u * LANES, d[u]);
      else
        v_store(tops + i + u * LANES, v_clear(wins[u], d[u]));
    }
  }
}

/* A part that streams leaves its terms in the output if it can, and need not make them again. */
static real *place_in_output(const work *w, const chunk *c) {
  const bool read_past = c->count % SLACK || (c->grouping.width > 1 && !c->grouping.slots);
  return w->streams && es_is_softmax(w->op) && !read_past ? chunk_output(c) : NULL;
}

/* `logits` is NULL unless the chunk's are at hand. */
static terms make_terms(const work *w, const chunk *c, const real *logits, real *values) {
  if (!logits) logits = read_logits(c, w->origins, w->buffers[LOGITS]);
  if (!values) values = w->buffers[TERMS];
  spread(&c->grouping, w->tops, w->buffers[SPREAD]);
  if (w->op == ES_LOG_SOFTMAX)
    exponentiate_as(ES_LOG_SOFTMAX, w, c->count, logits, values);
  else if (w->op == ES_LOGSUMEXP)
    exponentiate_as(ES_LOGSUMEXP, w, c->count, logits, values);
  else
    exponentiate_as(ES_SOFTMAX, w, c->count, logits, values);
  return (terms){values, es_is_grad(w->op) ? read_gradient(c, w->buffers[GRADIENT]) : NULL};
}

static void add_up(const work *w, const chunk *c, const real *values, sums into) {
  if (!w->streams) {
    fold_sums(&c->grouping, values, into.values);
    return;
  }
  if (!c->member) memset(into.totals, 0, w->entries * sizeof(long_sum));
  add_totals(&c->grouping, values, into.totals);
  if (c->member + c->grouping.members < w->part->grouping.members) return;
  round_totals(into.totals, w->entries, into.values);
}

/* Returns the terms of the last chunk. */
static terms find_sums(const work *w, const real *logits) {
  const bool logarithm = w->op == ES_LOG_SOFTMAX || w->op == ES_LOGSUMEXP;
  real *second = w->buffers[SECOND];
  terms t = {0};
  for (chunk c = {0}; next_chunk(w->part, w->buffers[SPARE], &c);) {
    t = make_terms(w, &c, w->streams ? NULL : logits, place_in_output(w, &c));
    add_up(w, &c, logarithm ? w->buffers[SPREAD] : t.values, w->first);
    if (w->op == ES_SOFTMAX_GRAD)
      EACH_VECTOR(i, c.count) v_store(second + i, v_load(t.values + i) * v_load(t.gradient + i));
    if (w->op != ES_SOFTMAX)
      add_up(w, &c, w->op == ES_LOG_SOFTMAX_GRAD ? t.gradient : second, w->second);
  }
  return t;
}

/* The first sums become their reciprocals or logarithms, and a gradient's second ones ratios. */
static void finish_sums(const work *w) {
  real *first = w->first.values, *second = w->second.values;
  const vreal one = v_set(1), epsilon = v_set(w->part->epsilon);
  if (w->op == ES_LOG_SOFTMAX || w->op == ES_LOGSUMEXP) {
    EACH_VECTOR(i, w->entries) {
      vreal ties = v_max(v_load(second + i) - one, v_set(0));
      v_store(first + i, v_log1p(v_load(first + i) + ties));
    }
    return;
  }
  EACH_VECTOR(i, w->entries) {
    vreal sum = v_load(first + i) + epsilon;
    v_store(first + i, one / sum);
    if (w->op != ES_SOFTMAX) v_store(second + i, v_load(second + i) / sum);
  }
}

static void write_logsumexp(const work *w) {
  const part *p = w->part;
  const es_plan *plan = p->job->plan;
  const double beta = plan->descriptor.beta;
  const double zero = ((beta > 0) - (beta < 0)) * plan->input.zero_point;
  const size_t width = p->grouping.width;
  for (size_t group = 0, i = 0; group < p->grouping.groups; group++) {
    const size_t row = p->result + (p->ids ? p->ids[group] : group) * plan->descriptor.inner;
    for (size_t column = 0; column < width; column++, i++) {
      const real value = (real)((w->tops[i] - zero) * w->gain + w->first.values[i]);
      if (plan->output.type == REAL_TYPE)
        store_as(REAL_TYPE, p->job->output, row + column, value);
      else
        store_as(ES_FLOAT32, p->job->output, row + column, value);
    }
  }
}

/* The results of the vectors from `first` up to `end`. */
INLINE void finish_as(es_op op, const work *w, terms t, size_t first, size_t end, real *results) {
  const real *factors = w->buffers[SPREAD], *ratios = w->buffers[SECOND];
  const vreal gain = v_set((real)(es_is_grad(op) ? w->part->job->plan->descriptor.beta : w->gain));
#pragma GCC unroll 2
  for (size_t i = first; i < end; i += LANES) {
    vreal v = v_load(t.values + i);
    if (op == ES_SOFTMAX)
      v = v * v_load(factors + i);
    else if (op == ES_LOG_SOFTMAX)
      v = v_fms(v, gain, v_load(factors + i));
    else if (op == ES_SOFTMAX_GRAD)
      v = v * v_load(factors + i) * (v_load(t.gradient + i) - v_load(ratios + i)) * gain;
    else
      v = (v_load(t.gradient + i) - v * v_load(ratios + i)) * gain;
    v_store(results + i, v);
  }
}

static void finish(const work *w, terms t, size_t first, size_t end, real *results) {
  switch (w->op) {
  case ES_SOFTMAX: finish_as(ES_SOFTMAX, w, t, first, end, results); break;
  case ES_LOG_SOFTMAX: finish_as(ES_LOG_SOFTMAX, w, t, first, end, results); break;
  case ES_SOFTMAX_GRAD: finish_as(ES_SOFTMAX_GRAD, w, t, first, end, results); break;
  default: finish_as(ES_LOG_SOFTMAX_GRAD, w, t, first, end, results);
  }
}

static void write_members(const work *w, terms t) {
  real *buffer = w->buffers[TERMS];
  for (chunk c = {0}; next_chunk(w->part, w->buffers[SPARE], &c);) {
    if (w->streams && !(t.values = place_in_output(w, &c))) t = make_terms(w, &c, NULL, NULL);
    if (w->op != ES_LOG_SOFTMAX_GRAD) spread(&c.grouping, w->first.values, w->buffers[SPREAD]);
    if (es_is_grad(w->op)) spread(&c.grouping, w->second.values, w->buffers[SECOND]);

    real *output = chunk_output(&c);
    const size_t direct = output ? c.count / LANES * LANES : 0;
    finish(w, t, 0, direct, output);
    finish(w, t, direct, c.count, buffer);
    write_results(&c, buffer, direct);
  }
}

void run_part(const part *p, void *scratch) {
  work w = begin(p, scratch);
  if (softmax_unshifted(p, w.buffers, w.first.totals, w.first.values)) return;
  if (w.origins) find_maxima(&w, NULL, w.origins);
  const terms last = find_sums(&w, find_maxima(&w, w.origins, w.tops));
  finish_sums(&w);
  if (w.op == ES_LOGSUMEXP)
    write_logsumexp(&w);
  else
    write_members(&w, last);
}

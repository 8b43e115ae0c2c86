/* Each grouped operation: what it sums, and how it makes its results from the sums. */
#include "finish.h"

#include "folds.h"
#include "kernels/maths.h"
#include "statistics.h"
#include "unshifted.h"

static double gain_of(const statistics *s) { return input_gain(s->task->job->plan); }

/* The results of the vector at `i`, from its groups' entries in one or two tables. */
typedef vreal result_fn(member_values m, size_t i, const real *first, const real *second,
                        vreal gain);

/* Writes a result for each member. `second` may be NULL. */
INLINE void write_members(const statistics *s, member_values last, result_fn *result,
                          const real *first, const real *second, double gain) {
  real *const firsts = s->buffers.by_member[0], *const seconds = s->buffers.by_member[1];
  real *const results = s->buffers.results;
  const vreal gains = v_set((real)gain);
  for (chunk c = {0}; next_chunk(s->task, s->buffers.spare, &c);) {
    const member_values again = members_again(s, &c, last);
    const member_values m = {again.kept, again.gradient, {0}}; /* a copy that stays in registers */
    spread(&c.grouping, first, firsts);
    if (second) spread(&c.grouping, second, seconds);
    real *output = chunk_output(&c);
    const size_t count = c.count, direct = output ? count / LANES * LANES : 0;
#pragma GCC unroll 2
    for (size_t i = 0; i < direct; i += LANES)
      v_store(output + i, result(m, i, firsts, seconds, gains));
#pragma GCC unroll 2
    for (size_t i = direct; i < count; i += LANES)
      v_store(results + i, result(m, i, firsts, seconds, gains));
    write_results(&c, results, direct);
  }
}

/* Softmax keeps its terms and sums them. */

static member_values make_terms(const statistics *s, const chunk *c, const real *logits,
                                real *terms) {
  const exp_gain gain = make_exp_gain(gain_of(s));
  const real *maxima = s->buffers.by_member[0];
  for (size_t i = 0, count = c->count; i < count; i += BUNDLE_LANES) {
    vreal d[BUNDLE];
    EACH (u, BUNDLE) d[u] = v_load(logits + i + u * LANES) - v_load(maxima + i + u * LANES);
    v_exp_each(BUNDLE, d, gain);
    EACH (u, BUNDLE) v_store(terms + i + u * LANES, d[u]);
  }
  return (member_values){.kept = terms, .summands = {terms}};
}

static const real *find_reciprocals(const statistics *s) {
  const vreal epsilon = v_set(s->task->epsilon);
  const real *totals = s->sums[0];
  real *reciprocals = s->normalisers[0];
  EACH_VECTOR (i, s->entries) v_store(reciprocals + i, v_set(1) / (v_load(totals + i) + epsilon));
  return reciprocals;
}

INLINE vreal softmax(member_values m, size_t i, const real *reciprocals, const real *none,
                     vreal gain) {
  (void)none, (void)gain;
  return v_load(m.kept + i) * v_load(reciprocals + i);
}

static void finish_softmax(const statistics *s, member_values last) {
  write_members(s, last, softmax, find_reciprocals(s), NULL, 1);
}

/* The logarithms sum the terms of all but the maxima, and count the maxima. Log-softmax also keeps
 * each logit less its maximum. */

INLINE member_values make_rests(bool keeps, const statistics *s, const chunk *c, const real *logits,
                                real *shifted) {
  const exp_gain gain = make_exp_gain(gain_of(s));
  const real *maxima = s->buffers.by_member[0];
  real *terms = s->buffers.by_member[0], *counts = s->buffers.by_member[1];
  for (size_t i = 0, count = c->count; i < count; i += BUNDLE_LANES) {
    vreal d[BUNDLE];
    vmask is_maximum[BUNDLE];
    EACH (u, BUNDLE) {
      const size_t at = i + u * LANES;
      d[u] = v_load(logits + at) - v_load(maxima + at);
      /* A group with an infinite maximum has a logsumexp, but its log-softmax is NaN. */
      is_maximum[u] =
          keeps ? v_equal(d[u], v_set(0)) : v_equal(v_load(logits + at), v_load(maxima + at));
      if (keeps) v_store(shifted + at, d[u]);
      v_store(counts + at, v_select(is_maximum[u], v_set(1), v_set(0)));
    }
    v_exp_each(BUNDLE, d, gain);
    EACH (u, BUNDLE) v_store(terms + i + u * LANES, v_clear(is_maximum[u], d[u]));
  }
  return (member_values){.kept = shifted, .summands = {terms, counts}};
}

static member_values make_shifted_logits(const statistics *s, const chunk *c, const real *logits,
                                         real *kept) {
  return make_rests(true, s, c, logits, kept);
}

static member_values make_rests_alone(const statistics *s, const chunk *c, const real *logits,
                                      real *kept) {
  return make_rests(false, s, c, logits, kept);
}

static const real *find_log_sums(const statistics *s) {
  const real *rests = s->sums[0], *counts = s->sums[1];
  real *log_sums = s->normalisers[0];
  EACH_VECTOR (i, s->entries) {
    const vreal ties = v_max(v_load(counts + i) - v_set(1), v_set(0));
    v_store(log_sums + i, v_log1p(v_load(rests + i) + ties));
  }
  return log_sums;
}

INLINE vreal log_softmax(member_values m, size_t i, const real *log_sums, const real *none,
                         vreal gain) {
  (void)none;
  return v_fms(v_load(m.kept + i), gain, v_load(log_sums + i));
}

static void finish_log_softmax(const statistics *s, member_values last) {
  write_members(s, last, log_softmax, find_log_sums(s), NULL, gain_of(s));
}

static void finish_logsumexp(const statistics *s, member_values last) {
  (void)last;
  const task *t = s->task;
  const es_plan *plan = t->job->plan;
  const double gain = gain_of(s), zero = staged_zero(plan);
  const real *log_sums = find_log_sums(s);
  /* Copies, which the stores cannot alias. */
  const size_t groups = t->grouping.groups, width = t->grouping.width,
               inner = plan->descriptor.inner;
  const es_type type = plan->output.type;
  const real *maxima = s->maxima;
  void *output = t->job->output;
  for (size_t group = 0, i = 0; group < groups; group++) {
    const size_t row = t->first_result + (t->ids ? t->ids[group] : group) * inner;
    for (size_t column = 0; column < width; column++, i++)
      es_store_wide_float(type, output, row + column, (maxima[i] - zero) * gain + log_sums[i]);
  }
}

/* The gradients keep the terms too. They also sum the output's gradient, which for softmax is
 * weighted by the terms, and need that sum's ratio to the total. */

static member_values make_gradients(const statistics *s, const chunk *c, const real *logits,
                                    real *kept) {
  member_values m = make_terms(s, c, logits, kept);
  m.summands[1] = m.gradient = read_gradient(c, s->buffers.gradient);
  return m;
}

static member_values make_weighted_gradients(const statistics *s, const chunk *c,
                                             const real *logits, real *kept) {
  member_values m = make_gradients(s, c, logits, kept);
  const real *gradient = m.gradient;
  real *weighted = s->buffers.by_member[1];
  EACH_VECTOR (i, c->count) v_store(weighted + i, v_load(kept + i) * v_load(gradient + i));
  m.summands[1] = weighted;
  return m;
}

static const real *find_ratios(const statistics *s) {
  const real *totals = s->sums[0], *gradients = s->sums[1];
  real *ratios = s->normalisers[1];
  EACH_VECTOR (i, s->entries) v_store(ratios + i, v_load(gradients + i) / v_load(totals + i));
  return ratios;
}

INLINE vreal softmax_grad(member_values m, size_t i, const real *reciprocals, const real *ratios,
                          vreal beta) {
  const vreal p = v_load(m.kept + i) * v_load(reciprocals + i);
  return p * (v_load(m.gradient + i) - v_load(ratios + i)) * beta;
}

static void finish_softmax_grad(const statistics *s, member_values last) {
  const real *ratios = find_ratios(s); /* while the totals are still there */
  write_members(s, last, softmax_grad, find_reciprocals(s), ratios,
                s->task->job->plan->descriptor.beta);
}

INLINE vreal log_softmax_grad(member_values m, size_t i, const real *ratios, const real *none,
                              vreal beta) {
  (void)none;
  return (v_load(m.gradient + i) - v_load(m.kept + i) * v_load(ratios + i)) * beta;
}

static void finish_log_softmax_grad(const statistics *s, member_values last) {
  write_members(s, last, log_softmax_grad, find_ratios(s), NULL,
                s->task->job->plan->descriptor.beta);
}

static const finisher finishers[] = {
    [ES_SOFTMAX] = {1, make_terms, make_terms, finish_softmax, .keeps_in_output = true},
    [ES_LOG_SOFTMAX] = {2, make_shifted_logits, make_shifted_logits, finish_log_softmax,
                        .keeps_in_output = true},
    [ES_LOGSUMEXP] = {2, make_rests_alone, .finish = finish_logsumexp, .rounds_logits = true},
    [ES_SOFTMAX_GRAD] = {2, make_weighted_gradients, make_gradients, .finish = finish_softmax_grad},
    [ES_LOG_SOFTMAX_GRAD] = {2, make_gradients, make_gradients, .finish = finish_log_softmax_grad},
};

size_t task_scratch_size(const es_plan *plan, size_t scattered_entries) {
  return statistics_size(plan, &finishers[plan->descriptor.op], scattered_entries);
}

void run_task(const task *t, void *scratch) {
  const es_op op = t->job->plan->descriptor.op;
  const statistics s = lay_out_statistics(t, &finishers[op], scratch);
  if (op == ES_SOFTMAX && softmax_unshifted(&s)) return;
  s.finisher->finish(&s, find_statistics(&s));
}

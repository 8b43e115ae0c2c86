/* Each visit to a table of scattered groups may miss the cache, and two of the four visits are for
 * the maxima. Those only keep exp in range, so moderate logits can do without them.
 *
 * That costs no accuracy. exp reduces its argument with one fused product, which is exact, so it is
 * as good at 60 as near 0. Its gain is rounded, but that moves a group's logits alike and cancels.
 */
#include "unshifted.h"

#include "folds.h"
#include "kernels/maths.h"
#include "scattered.h"

/* With every finite |z| below this, each exp(z), and any sum of 2^32 of them, is a normal float. */
#define MODERATE 60

/* The table visits run this many members apart from the arithmetic, so each hides the other. */
#define LAG 32

static bool suits(const task *t) {
  const bool fuses = LANES > 1; /* a scalar v_fms may round its product */
  /* An epsilon is relative to the maximum; one as small as this changes no float32 result. */
  return ES_REAL_BITS == 32 && fuses && t->grouping.slots && t->epsilon < (real)0x1p-30;
}

/* v_exp may round gain * d, which suits a difference from the maximum but not a logit of 60.
 * Here the product stays exact. -inf gives 0, and NaN and +inf give NaN. */
INLINE vreal exp_moderate(vreal logits, exp_gain gain) {
  vreal power;
  exp_factors(1, &logits, &power, gain);
  return logits * power;
}

/* Counts the finite logits beyond `limit`. The others need no maximum to do what they must. */
INLINE vbits tally_extreme(vbits counts, vreal logits, real limit) {
  const vreal size = v_from_bits(v_bits(logits) & ((real_bits)-1 >> 1));
  return v_tally(counts, v_less(v_set(limit), size + (logits - logits)));
}

/* Returns whether the chunk is moderate. */
INLINE bool add_terms(size_t width, const chunk *c, const real *logits, real *terms,
                      long_sum *totals) {
  const double input = input_gain(c->task->job->plan);
  const exp_gain gain = make_exp_gain(input);
  const real limit = (real)(MODERATE / input);
  const uint32_t *slots = c->grouping.slots;
  const size_t members = c->grouping.members, count = c->count;
  vbits extreme = v_bits(v_set(0));
  size_t i = 0, added = 0;
  for (size_t member = 0; member + LANES <= members; member += LANES) {
    for (size_t column = 0; column < width; column++, i += LANES) {
      extreme = tally_extreme(extreme, v_load(logits + i), limit);
      v_store(terms + i, exp_moderate(v_load(logits + i), gain));
    }
    if (member < LAG) continue;
    add_scattered(width, slots + added, 0, LANES, terms + added * width, totals);
    added += LANES;
  }
  for (; i < count; i += LANES) {
    const vmask inside = v_less(v_lane_numbers(), v_set((real)(count - i)));
    extreme = tally_extreme(extreme, v_select(inside, v_load(logits + i), v_set(0)), limit);
    v_store(terms + i, exp_moderate(v_load(logits + i), gain));
  }
  add_scattered(width, slots, added, members, terms, totals);
  return !v_any(v_less(v_set(0), v_from_counts(extreme)));
}

/* A true division, so that a lone member gets exactly 1 and no result passes it. */
INLINE void divide(const real *logits, exp_gain gain, const real *sums, size_t i, real *results) {
  v_store(results + i, exp_moderate(v_load(logits + i), gain) / v_load(sums + i));
}

INLINE void write_quotients(size_t width, const chunk *c, const real *logits, const real *table,
                            const chunk_buffers *buffers) {
  const exp_gain gain = make_exp_gain(input_gain(c->task->job->plan));
  const uint32_t *slots = c->grouping.slots;
  const size_t members = c->grouping.members, count = c->count;
  real *sums = buffers->by_member[0], *output = chunk_output(c);
  real *results = output ? output : buffers->kept;
  size_t i = 0, member = 0;
  for (; member + LANES <= members; member += LANES) {
    spread_scattered(width, slots + member, 0, LANES, table, sums + member * width);
    if (member < LAG) continue;
    for (size_t column = 0; column < width; column++, i += LANES)
      divide(logits, gain, sums, i, results);
  }
  spread_scattered(width, slots, member, members, table, sums);
  for (; i + LANES <= count; i += LANES) divide(logits, gain, sums, i, results);
  if (i < count) divide(logits, gain, sums, i, buffers->kept);
  write_results(c, buffers->kept, output ? i : 0);
}

bool softmax_unshifted(const statistics *s) {
  const task *t = s->task;
  const chunk_buffers *buffers = &s->buffers;
  long_sum *totals = s->running_sums[0];
  real *sums = s->sums[0];
  if (!suits(t)) return false;
  const size_t width = t->grouping.width, entries = s->entries;
  memset(totals, 0, entries * sizeof *totals);
  for (chunk c = {0}; next_chunk(t, buffers->spare, &c);) {
    const real *logits = read_logits(&c, NULL, buffers->logits);
    if (!WITH_WIDTH(width, add_terms, &c, logits, buffers->kept, totals)) return false;
  }
  round_sums(totals, entries, sums);
  for (chunk c = {0}; next_chunk(t, buffers->spare, &c);) {
    const real *logits = read_logits(&c, NULL, buffers->logits);
    WITH_WIDTH(width, write_quotients, &c, logits, sums, buffers);
  }
  return true;
}

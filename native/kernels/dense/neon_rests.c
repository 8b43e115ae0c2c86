/* The rest of a float32 row, for all but softmax. Leaving the winner out of the sum costs NEON
 * three instructions a vector, so the pass for the pivot notes a block that holds it, and the other
 * blocks go without. A tie in one of those rightly adds its 1. */
#include "neon.h"

#ifdef TUNED_NEON

#define BLOCK_VECTORS 16
#define BLOCK (BLOCK_VECTORS * LANES)
#define SHORTEST_ROW (4 * BLOCK)

/* Raises `pivot` to the largest of the blocks, and returns one that holds it, or else 0. */
INLINE size_t find_winner(const real *x, size_t blocks, real *pivot) {
  vreal best = v_set(*pivot);
  vbits found = {0}, number = {0};
  for (const real *end = x + blocks * BLOCK; x < end; x += BLOCK, number += 1) {
    vreal some[BUNDLE];
    EACH (u, BUNDLE) some[u] = v_load(x + u * LANES);
    EACH (u, BLOCK_VECTORS - BUNDLE)
      some[u % BUNDLE] = v_max(some[u % BUNDLE], v_load(x + (BUNDLE + u) * LANES));
    const vreal largest = v_max(v_max(some[0], some[1]), v_max(some[2], some[3]));
    found = vbslq_u32(v_less(best, largest), number, found);
    best = v_max(best, largest);
  }
  *pivot = v_reduce_max(best);
  return (size_t)v_reduce_max(vcvtq_f32_u32(found & v_equal(best, v_set(*pivot))));
}

/* Adds every term of the blocks from `x` to `end`, and prefetches `ahead` bytes further on. */
INLINE vsum add_blocks(vsum sum, const real *x, const real *end, vreal pivot, exp_gain gain,
                       uintptr_t ahead) {
  for (; x < end; x += BLOCK) {
    vreal chain = v_set(0);
    EACH (i, BLOCK_VECTORS / BUNDLE) {
      vreal d[BUNDLE];
      __builtin_prefetch((const void *)((uintptr_t)(x + i * BUNDLE_LANES) + ahead));
      EACH (u, BUNDLE) d[u] = v_load(x + i * BUNDLE_LANES + u * LANES) - pivot;
      v_exp_each(BUNDLE, d, gain);
      chain = i ? chain + v_add_each(BUNDLE, d) : v_add_each(BUNDLE, d);
      __asm__ volatile("" : "+w"(chain) : : "memory"); /* or gcc overlaps bundles, and spills */
    }
    sum = v_sum_add(sum, chain);
  }
  return sum;
}

static void measure_rests(const passes *p, const span *s, const void *input, lookahead next) {
  const size_t n = s->length, blocks = n / BLOCK;
  const uintptr_t ahead = next.input - (uintptr_t)input;
  const vmask repeated = v_less(v_lane_numbers(), v_set((real)(LANES - n % LANES)));
  const exp_gain gain = p->exp;
  const real *x = input;
  for (size_t r = 0; r < s->rows; r++, x += n) {
    /* What follows the blocks: whole vectors, then the last lanes of one that overlaps them. */
    const logits after = {REAL_TYPE, x + blocks * BLOCK, LANES, n % BLOCK / LANES};
    const vreal last = v_select(repeated, v_set(-INFINITY), v_load(x + n - LANES));
    s->pivots[r] = v_reduce_max(largest_of(after, v_max(last, v_set(NO_PIVOT))));
    const real *winner = x + BLOCK * find_winner(x, blocks, s->pivots + r);
    const vreal pivot = v_set(s->pivots[r]);

    terms t = {0};
    t.sum.total =
        some_terms(1, false, (logits){REAL_TYPE, &last, 0, 1}, 0, pivot, gain, NULL, &t.winners);
    const real *plain = x;
    logits careful = {REAL_TYPE, winner, LANES, BLOCK_VECTORS};
    for (int part = 0; part < 2; part++, plain = winner + BLOCK, careful = after) {
      next = (lookahead){(uintptr_t)careful.data + ahead, (uintptr_t)x, sizeof(real), 0};
      t.sum = add_blocks(t.sum, plain, careful.data, pivot, gain, ahead);
      t = add_terms(t, false, careful, pivot, gain, NULL, &next);
    }
    s->sums[r] = v_reduce_sum(t.sum.total) + (v_reduce_sum(v_from_counts(t.winners)) - 1);
  }
}

static bool accepts(const es_plan *plan, es_needs *needs) {
  return plan->input.type == REAL_TYPE && plan->descriptor.beta > 0 && !keeps_terms(plan) &&
         plan->descriptor.length >= SHORTEST_ROW && generic_rows(plan, needs);
}

static es_status prepare(es_plan *plan) {
  const es_status status = prepare_passes(plan);
  ((passes *)plan->state)->measure = measure_rests;
  return status;
}

const es_kernel es_neon_rests_kernel = {"block_rows", true, accepts, prepare, run_generic_rows};

#endif

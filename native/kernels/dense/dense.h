/* What the dense kernels share. Each finds a row's largest logit, its pivot; sums exp(gain * d)
 * with d = logit - pivot; and maps the terms, or d, to the output. */
#ifndef ES_KERNELS_DENSE_H
#define ES_KERNELS_DENSE_H

#include "kernels/maths.h"
#include "kernels/staging.h"

#define short_rows_kernel ES_NAME(short_rows_kernel)
#define rows_kernel ES_NAME(rows_kernel)
#define long_rows_kernel ES_NAME(long_rows_kernel)
#define columns_kernel ES_NAME(columns_kernel)
#define byte_tiles_kernel ES_NAME(byte_tiles_kernel)
extern const es_kernel short_rows_kernel, rows_kernel, long_rows_kernel, columns_kernel,
    byte_tiles_kernel;

/* The pivot of a row that has no finite entry. Being finite, it leaves every term 0, not NaN. */
#define NO_PIVOT (-REAL_MAX)

/* Softmax keeps its terms and sums them all. The other operations need the sum's logarithm, so
 * they take the `rest`: the sum without one winner, which keeps its precision however small. */
static inline bool keeps_terms(const es_plan *plan) { return plan->descriptor.op == ES_SOFTMAX; }

/* Addresses to prefetch while the exp pass keeps the memory system idle, and their bytes for each
 * element. They are integers because they may lie past the tensor. */
typedef struct lookahead {
  uintptr_t input, output;
  size_t input_size, output_size;
} lookahead;

INLINE void look_ahead(lookahead *next, size_t elements) {
  if (!next) return;
  EACH (line, (elements * sizeof(real) + 63) / 64) {
    const size_t step = es_min(elements, 64 / sizeof(real));
    __builtin_prefetch((const void *)next->input);
    __builtin_prefetch((const void *)next->output);
    next->input += step * next->input_size;
    next->output += step * next->output_size;
  }
}

/* Sums so far, lane by lane. Without kept terms, the winners are counted instead of added. */
typedef struct terms {
  vsum sum;
  vbits winners;
} terms;

/* `vectors` vectors of logits that lie `step` elements apart. */
typedef struct logits {
  es_type type;
  const void *data;
  size_t step, vectors;
} logits;

INLINE vreal largest_of(logits x, vreal start) {
  vreal best[BUNDLE];
  size_t i = 0;
  EACH (u, BUNDLE) best[u] = start;
  for (; i + BUNDLE <= x.vectors; i += BUNDLE)
    EACH (u, BUNDLE) best[u] = v_max(best[u], v_load_as(x.type, x.data, (i + u) * x.step));
  for (; i < x.vectors; i++) best[0] = v_max(best[0], v_load_as(x.type, x.data, i * x.step));
  return BUNDLE == 1
             ? best[0]
             : v_max(v_max(best[0], best[1 % BUNDLE]), v_max(best[2 % BUNDLE], best[3 % BUNDLE]));
}

/* The sum of the terms of `count` vectors from the i-th on. */
INLINE vreal some_terms(size_t count, bool keep, logits x, size_t i, vreal pivot, exp_gain gain,
                        real *kept, vbits *winners) {
  vreal d[BUNDLE];
  EACH (u, count) d[u] = v_load_as(x.type, x.data, (i + u) * x.step) - pivot;
  v_exp_each(count, d, gain);
  if (keep)
    EACH (u, count) v_store(kept + (i + u) * x.step, d[u]);
  else
    EACH (u, count) {
      const vmask wins = v_equal(d[u], v_set(1));
      *winners = v_tally(*winners, wins);
      d[u] = v_clear(wins, d[u]);
    }
  return v_add_each(count, d);
}

/* The exp pass of every float kernel. With `keep`, the terms go to `kept`, which may be `x`. */
INLINE terms add_terms(terms so_far, bool keep, logits x, vreal pivot, exp_gain gain, real *kept,
                       lookahead *next) {
  size_t i = 0;
  while (x.vectors - i >= BUNDLE) {
    const size_t stop = es_min(i + CHAIN_LENGTH * BUNDLE, x.vectors - BUNDLE + 1);
    vreal chain = v_set(0);
    for (; i < stop; i += BUNDLE) {
      if (LANES > 1) look_ahead(next, BUNDLE_LANES);
      chain += some_terms(BUNDLE, keep, x, i, pivot, gain, kept, &so_far.winners);
    }
    so_far.sum = v_sum_add(so_far.sum, chain);
  }
#if BUNDLE > 1
  if (i == x.vectors) return so_far;
  vreal last = v_set(0);
  if (x.vectors - i >= 2) {
    look_ahead(next, 2 * LANES);
    last = some_terms(2, keep, x, i, pivot, gain, kept, &so_far.winners);
    i += 2;
  }
  if (i < x.vectors) last += some_terms(1, keep, x, i, pivot, gain, kept, &so_far.winners);
  so_far.sum = v_sum_add(so_far.sum, last);
#endif
  return so_far;
}

#endif

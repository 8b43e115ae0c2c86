/* What the dense families share. Each finds a row's maximum and sums its terms, which are
 * exp(gain * (logit - maximum)). The operation then finishes those statistics: statistics.h. */
#ifndef ES_KERNELS_DENSE_H
#define ES_KERNELS_DENSE_H

#include "kernels/maths.h"
#include "kernels/rows/staging/staging.h"

#define short_rows_kernel ES_NAME(short_rows_kernel)
#define rows_kernel ES_NAME(rows_kernel)
#define long_rows_kernel ES_NAME(long_rows_kernel)
#define columns_kernel ES_NAME(columns_kernel)
#define byte_tiles_kernel ES_NAME(byte_tiles_kernel)
#define channel_rows_kernel ES_EXPAND_NAME(channel_rows_kernel, ES_SIMD, 32)
extern const es_kernel channel_rows_kernel, short_rows_kernel, rows_kernel, long_rows_kernel,
    columns_kernel, byte_tiles_kernel;

/* The maximum of a row that has no finite entry. Being finite, it makes every term 0, not NaN. */
#define NO_MAXIMUM (-REAL_MAX)

/* A sum is one of two kinds. An operation that keeps the terms gets their total. Any other needs
 * the logarithm, so it gets the rest: the total less the maximum's own term of 1. The rest keeps
 * its precision however small it is. */
static inline bool keeps_terms(const es_plan *plan) { return es_rows_of(plan)->rules.keeps_terms; }

/* A kernel that works by table cannot exclude an entry. It keeps a second plan for masked runs,
 * which this makes on another `kernel`, with its tables in `state`. */
static inline es_status prepare_masked_plan(const es_plan *plan, const es_kernel *kernel,
                                            void *state, es_plan *masked) {
  *masked = *plan;
  masked->kernel = kernel;
  masked->state = state;
  return kernel->prepare(masked);
}

static inline void run_masked_plan(const es_plan *masked, const es_job *job) {
  es_job copy = *job;
  copy.plan = masked;
  masked->kernel->run(&copy);
}

/* Addresses to prefetch while the exp pass leaves the memory system idle, and the bytes of a
 * step. They are integers because they may lie past the tensor. */
typedef struct lookahead {
  uintptr_t input, output;
  size_t input_step, output_step;
} lookahead;

INLINE void look_ahead(lookahead *next, size_t elements, size_t steps) {
  EACH (line, (elements * sizeof(real) + 63) / 64) {
    __builtin_prefetch((const void *)(next->input + 64 * line));
    __builtin_prefetch((const void *)(next->output + 64 * line));
  }
  next->input += steps * next->input_step;
  next->output += steps * next->output_step;
}

/* `vectors` vectors of logits that lie `step` elements apart. */
typedef struct logit_vectors {
  es_type type;
  const void *data;
  size_t step, vectors;
} logit_vectors;

INLINE vreal lane_maxima_of(logit_vectors x, vreal start) {
  vreal maxima[BUNDLE];
  size_t i = 0;
  EACH (u, BUNDLE) maxima[u] = start;
  for (; i + BUNDLE <= x.vectors; i += BUNDLE)
    EACH (u, BUNDLE) maxima[u] = v_max(maxima[u], v_load_as(x.type, x.data, (i + u) * x.step));
  for (; i < x.vectors; i++) maxima[0] = v_max(maxima[0], v_load_as(x.type, x.data, i * x.step));
  return BUNDLE == 1 ? maxima[0]
                     : v_max(v_max(maxima[0], maxima[1 % BUNDLE]),
                             v_max(maxima[2 % BUNDLE], maxima[3 % BUNDLE]));
}

/* Leaves the larger of each lane in `kept`, and returns the smaller. A NaN lives on in one. */
INLINE vreal keep_larger(vreal *kept, vreal v) {
  const vreal smaller = v_min(*kept, v);
  *kept = v_max(v, *kept);
  return smaller;
}

/* Returns each lane's maximum over `x` and `maxima`. All the other values go to `others`, a vector
 * for each of `x`, so that the exp pass can sum the rest without looking for the maximum. */
INLINE vreal split_lane_maxima(logit_vectors x, vreal maxima, real *others) {
  size_t i = 0;
  for (; i + BUNDLE <= x.vectors; i += BUNDLE, others += BUNDLE_LANES) {
    vreal v[BUNDLE];
    EACH (u, BUNDLE) v[u] = v_load_as(x.type, x.data, (i + u) * x.step);
    /* `maxima` comes last, so that each bundle waits only one step for the one before. */
    EACH (u, BUNDLE)
      v_store(others + u * LANES,
              u + 1 < BUNDLE ? keep_larger(v, v[u + 1]) : keep_larger(&maxima, v[0]));
  }
  for (; i < x.vectors; i++, others += LANES)
    v_store(others, keep_larger(&maxima, v_load_as(x.type, x.data, i * x.step)));
  return maxima;
}

/* Finds a row's maximum among those of its lanes, and writes the smaller ones as one more vector of
 * `others`. Returns the rest so far: 1 for each further lane that ties, or -1 if none is finite. */
INLINE real split_row_maximum(vreal lane_maxima, real *maximum, real *others) {
  *maximum = v_reduce_max(v_max(lane_maxima, v_set(NO_MAXIMUM)));
  const vmask is_maximum = v_equal(lane_maxima, v_set(*maximum));
  const vreal excluded = lane_maxima - v_set(INFINITY); /* or NaN, where the row holds +inf */
  v_store(others, v_select(is_maximum, excluded, lane_maxima));
  return (real)v_count(is_maximum) - 1;
}

/* The sum of the terms of `count` vectors from the i-th on. */
INLINE vreal some_terms(size_t count, bool keep, logit_vectors x, size_t i, vreal maximum,
                        exp_gain gain, real *kept) {
  vreal d[BUNDLE];
  /* A sum, unlike a difference, lets x86 take the logits straight from memory. */
  EACH (u, count) d[u] = v_load_as(x.type, x.data, (i + u) * x.step) + (v_set(0) - maximum);
  if (!keep) return v_exp_sum(count, d, gain);
  v_exp_each(count, d, gain);
  EACH (u, count) v_store(kept + (i + u) * x.step, d[u]);
  return v_add_each(count, d);
}

#if defined(ES_SIMD_AVX2) && ES_REAL_BITS == 32
#define EXPS_IN_PAIRS

/* With 16 registers a bundle of exps spills, and waits on its own long chains. So these go in
 * pairs, and each pair is reduced while the one before is finished. */
typedef struct reduced_pair {
  vreal fraction[2], power[2];
} reduced_pair;

/* A term is power + polynomial * (fraction * power), whose chain is a step shorter than v_exp's.
 * The fraction is scaled up, and the polynomial down, so that their products do not underflow. */
#define FRACTION_SCALE 0x1p20f

INLINE reduced_pair reduce_pair(logit_vectors x, size_t i, vreal maximum, exp_gain gain) {
  reduced_pair p;
  EACH (u, 2) p.fraction[u] = v_load_as(x.type, x.data, (i + u) * x.step) + (v_set(0) - maximum);
  exp_reduce(2, p.fraction, p.power, gain, FRACTION_SCALE);
  return p;
}

INLINE vreal finish_pair(bool keep, reduced_pair p, real *kept, size_t i, size_t step) {
  vreal terms[2];
  real unit = 1;
  EACH (c, EXP_DEGREE) unit /= FRACTION_SCALE;
  EACH (u, 2) terms[u] = v_set(exp2_coefficients[0] * unit);
  EACH (u, 2) p.power[u] = v_from_bits(v_bits(p.power[u]) << FRACTION_BITS);
  EACH (c, EXP_DEGREE - 1) {
    unit *= FRACTION_SCALE;
    EACH (u, 2) terms[u] = v_fma(terms[u], p.fraction[u], v_set(exp2_coefficients[c + 1] * unit));
  }
  EACH (u, 2) terms[u] = v_fma(terms[u], p.fraction[u] * p.power[u], p.power[u]);
  if (keep)
    EACH (u, 2) v_store(kept + (i + u) * step, terms[u]);
  return terms[0] + terms[1];
}

/* From this many vectors on, the bound's ln n covers chains that are twice as long. */
#define LONG_CHAINS 256

/* Of all the whole bundles. */
INLINE vsum add_in_pairs(vsum sum, bool keep, logit_vectors x, vreal maximum, exp_gain gain,
                         real *kept, lookahead *next) {
  if (x.vectors < BUNDLE) return sum;
  const size_t last = x.vectors / BUNDLE * BUNDLE - 2;
  const size_t chain_vectors = (x.vectors < LONG_CHAINS ? 2 : 4) * CHAIN_LENGTH;
  reduced_pair pair = reduce_pair(x, 0, maximum, gain);
  for (size_t i = 0;;) {
    vreal chain = v_set(0);
    for (const size_t stop = es_min(i + chain_vectors, last); i < stop; i += 2) {
      look_ahead(next, 2 * LANES, 2 * LANES);
      const reduced_pair following = reduce_pair(x, i + 2, maximum, gain);
      chain += finish_pair(keep, pair, kept, i, x.step);
      pair = following;
    }
    if (i == last) {
      look_ahead(next, 2 * LANES, 2 * LANES);
      return v_sum_add(sum, chain + finish_pair(keep, pair, kept, i, x.step));
    }
    sum = v_sum_add(sum, chain);
  }
}
#endif

/* The exp pass along a row. With `keep`, the terms go to `kept`, which may be `x`. */
INLINE vsum add_terms(vsum sum, bool keep, logit_vectors x, vreal maximum, exp_gain gain,
                      real *kept, lookahead *next) {
  size_t i = 0;
#ifdef EXPS_IN_PAIRS
  sum = add_in_pairs(sum, keep, x, maximum, gain, kept, next);
  i = x.vectors / BUNDLE * BUNDLE;
#else
  while (x.vectors - i >= BUNDLE) {
    const size_t stop = es_min(i + CHAIN_LENGTH * BUNDLE, x.vectors - BUNDLE + 1);
    vreal chain = v_set(0);
    for (; i < stop; i += BUNDLE) {
      if (LANES > 1) look_ahead(next, BUNDLE_LANES, BUNDLE_LANES);
      chain += some_terms(BUNDLE, keep, x, i, maximum, gain, kept);
    }
    sum = v_sum_add(sum, chain);
  }
#endif
#if BUNDLE > 1
  if (i == x.vectors) return sum;
  vreal last = v_set(0);
  if (x.vectors - i >= 2) {
    look_ahead(next, 2 * LANES, 2 * LANES);
    last = some_terms(2, keep, x, i, maximum, gain, kept);
    i += 2;
  }
  if (i < x.vectors) last += some_terms(1, keep, x, i, maximum, gain, kept);
  sum = v_sum_add(sum, last);
#endif
  return sum;
}

#endif

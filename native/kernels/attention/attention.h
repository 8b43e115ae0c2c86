/* What the attention kernels share. Keys go by in blocks, so the scores are never stored.
 *
 * A score is query_factor * q * k, in stored units. Each query keeps sums of its weights and of its
 * weighted values, where a weight is exp(gain * (score - shift)). The shift stands in for the
 * maximum. */
#ifndef ES_KERNELS_ATTENTION_H
#define ES_KERNELS_ATTENTION_H

#include "kernels/kernels.h"
#include "kernels/maths.h"
#include "ops/attention.h"
#include "simd/storage.h"

/* Keys. Integer weights are rounded against their own block's largest, and a block that is wholly
 * excluded is skipped. */
#define BLOCK 64

#if LANES * ES_REAL_BITS == 512 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

/* A load that stays inside its loop. Where registers are one short, the compiler would otherwise
 * keep this in one, and a sum in memory, for which every turn must wait. */
INLINE vreal v_load_anew(const real **p, size_t index) {
  __asm__ volatile("" : "+r"(*p) : "m"(*(const real(*)[LANES])(*p + index)));
  return v_load(*p + index);
}

/* Rows of reals are padded with zeros to a multiple of this, which every vector divides. */
#define PADDING 16
static inline size_t padded(size_t count) { return es_round_up(count, PADDING); }

typedef struct products products;

typedef struct range {
  real low, high;
} range;

/* An es_chain_rules, as the kernels use it. */
typedef struct chain_rules {
  bool apply, clears_nans;
  range products;   /* of scores; without a bias, it holds the score range too */
  range scores;     /* of z */
  real weight_high; /* 0 for none */
} chain_rules;

/* The key whose weight may pass `weight_high`. That is at least a half, so no other's can. */
typedef struct leader {
  real score;
  size_t key;
} leader;

/* The plan's state. */
typedef struct constants {
  size_t depth, value_depth;
  /* The sign of beta. For floats it also holds a power of two, so that no score is larger than z,
   * which may be finite where q * k is not. */
  real query_factor;
  real score_gain; /* takes a score to z */
  exp_gain exp;    /* of scores or, with a bias, of z */
  /* The shift rises only when a score passes it by this. Each rise then shrinks the old sums so
   * much that the errors of many rises cannot add up. */
  real headroom;
  real output_gain, output_zero; /* take a mean of stored values to the stored result */
  const products *products;
  bool rounds; /* whether those round floats */
  chain_rules rules;
} constants;

/* A key head, and the queries of all the heads that share it. They are numbered by token and then
 * by head, so that neighbours see the same keys. */
typedef struct key_head {
  const es_attention *run;
  const constants *constants;
  const products *products; /* for tiles */
  size_t queries;
  const char *q, *k, *v, *mask, *bias, *output;
  const char *clearing_mask;         /* in place of `mask`, under `mask_keeps_bias` */
  bool has_same_mask, has_same_bias; /* for all the queries of the present task of tiles */
} key_head;

#define key_head_at ES_NAME(key_head_at)
key_head key_head_at(const es_attention *run, size_t number);

/* A query's place in an operand that starts at `start` for this key head. */
static inline const char *query_in(const key_head *h, const es_heads *operand, const char *start,
                                   size_t query) {
  const size_t sharing = h->run->sharing;
  if (sharing == 1) return start + (ptrdiff_t)query * operand->token_stride;
  return start + (ptrdiff_t)(query / sharing) * operand->token_stride +
         (ptrdiff_t)(query % sharing) * operand->head_stride;
}

/* How many keys a query may see. */
static inline size_t visible_keys(const key_head *h, size_t query) {
  const es_attention *a = h->run;
  if (!a->plan->descriptor.causal) return a->keys;
  const size_t later = a->queries - 1 - (a->sharing == 1 ? query : query / a->sharing);
  return a->keys > later ? a->keys - later : 0;
}

/* Rows that lie `stride` bytes apart, and need no alignment. */
typedef struct strided_rows {
  const char *data;
  ptrdiff_t stride;
} strided_rows;

/* Keys, or values, from `first` on, as they are stored. */
static inline strided_rows stored_block(const key_head *h, es_role role, size_t first) {
  const ptrdiff_t stride = (role == ES_KEYS ? &h->run->k : &h->run->v)->token_stride;
  return (strided_rows){(role == ES_KEYS ? h->k : h->v) + (ptrdiff_t)first * stride, stride};
}

/* `count` of those as padded reals, less their zero point. They are read where they lie if they can
 * be, and otherwise decoded into `buffer`. */
#define read_block ES_NAME(read_block)
strided_rows read_block(const key_head *h, es_role role, size_t first, size_t count, real *buffer);

/* Likewise, times `query_factor`, and always into `row`. */
#define read_query ES_NAME(read_query)
void read_query(const key_head *h, size_t query, real *row);

static inline bool has_addends(const key_head *h) { return h->mask || h->bias; }

/* A key head whose addends are -inf where `h` clears a score to 0. */
static inline key_head clearing_head(const key_head *h) {
  key_head clearing = *h;
  clearing.mask = h->clearing_mask;
  clearing.bias = NULL;
  return clearing;
}

/* The mask and the bias as BLOCK addends: -inf where a key is excluded, and past `count`. */
#define read_addends ES_NAME(read_addends)
void read_addends(const key_head *h, size_t query, size_t first, size_t count, real *addends);

/* Encodes a row that is already in the output's units. */
#define write_result ES_NAME(write_result)
void write_result(const key_head *h, size_t query, const real *row);

/* Writes the result of a query whose weights of NaN are cleared to 0. `row` is room for it. */
#define write_cleared_result ES_NAME(write_cleared_result)
void write_cleared_result(const key_head *h, size_t query, real *row);

/* Takes out of a result in the output's units what `key`'s weight has beyond `weight_high`. */
#define clamp_weight ES_NAME(clamp_weight)
void clamp_weight(const key_head *h, size_t key, real weight, real *row);

/* With a bias this gives z, where a sum of finite numbers saturates. Otherwise it only excludes. */
INLINE vreal apply_addends(bool has_bias, vreal scores, vreal addends, vreal score_gain) {
  if (has_bias) {
    const vreal z = v_fma(scores, score_gain, addends);
    const vreal limited = v_min(v_set(REAL_MAX), v_max(v_set(-REAL_MAX), z));
    scores = v_select(v_equal((scores - scores) + (addends - addends), v_set(0)), limited, z);
  }
  return v_select(v_equal(addends, v_set(-INFINITY)), addends, scores);
}

INLINE vreal clear_excluded(vreal scores, vreal addends) {
  return v_clear(v_equal(addends, v_set(-INFINITY)), scores);
}

static inline bool has_limits(range r) { return r.low > -INFINITY || r.high < INFINITY; }

/* NaN stays NaN. */
INLINE vreal v_clamp(vreal v, range r) { return v_min(v_set(r.high), v_max(v_set(r.low), v)); }

/* Under rules, the z of scores that are already in the product range. */
INLINE vreal add_within(range r, vreal scores, vreal addends, vreal score_gain) {
  return v_clamp(v_fma(scores, score_gain, addends), r);
}

/* The shift before any key. Being finite, it gives an excluded key the weight 0, and not NaN. */
#define NO_SHIFT (-REAL_MAX)

/* Blocks add to `recent`. After each CHAIN_LENGTH of them, that moves into `earlier`, and the
 * rounding error stays behind. So the error does not grow with the number of keys. */
static inline void carry_sums(real *recent, real *earlier, size_t count) {
  EACH_VECTOR (i, count) {
    const vreal before = v_load(earlier + i), after = before + v_load(recent + i);
    v_store(recent + i, v_load(recent + i) - (after - before));
    v_store(earlier + i, after);
  }
}

INLINE bool has_any_bit(vbits bits) {
  return v_any(v_less(v_set(0), v_from_counts((bits | -bits) >> (ES_REAL_BITS - 1))));
}

/* `count` is whole vectors, or is padded to them. */
static inline bool are_finite(const void *reals, size_t count) {
  vbits differences = v_bits(v_set(0));
  EACH_VECTOR (i, count)
    differences |= v_bits(v_load_as(REAL_TYPE, reals, i) - v_load_as(REAL_TYPE, reals, i));
  return v_count(v_equal(v_from_bits(differences), v_set(0))) == LANES;
}

/* What takes sums of weighted values to the output's steps. A query with no weight gives 0, except
 * in a chain that has keys and no guard. */
INLINE vreal normaliser_of(const key_head *h, vreal total) {
  const constants *c = h->constants;
  const real of_no_weight = c->rules.apply && !c->rules.clears_nans && h->run->keys ? NAN : 0;
  return v_select(v_equal(total, v_set(0)), v_set(of_no_weight), v_set(c->output_gain) / total);
}

/* An infinite sum gives NaN, whether or not it was carried. */
INLINE vreal result_of(const constants *c, vreal sum, vreal normaliser) {
  return v_fma(sum, normaliser, v_set(c->output_zero) + (sum - sum));
}

/* Hands out aligned arrays. From NULL, it only counts their bytes. */
typedef struct arena {
  char *start;
  size_t used;
} arena;

static inline void *take_reals(arena *a, size_t count) {
  void *array = a->start ? a->start + a->used : NULL;
  a->used += es_round_up(count * sizeof(real), ES_ALIGNMENT);
  return array;
}

/* Up to this many queries for a key head may go to few_queries.c, and more go to tiles.c. With so
 * few, a tile would leave half its lanes idle or, with AVX2, have too few sums to hide their
 * latency. */
#define FEW_QUERIES (LANES == 8 && ES_REAL_BITS == 32 ? 12 : (LANES + 1) / 2)

#define few_queries_needs ES_NAME(few_queries_needs)
es_needs few_queries_needs(const constants *c);
#define run_few_queries ES_NAME(run_few_queries)
void run_few_queries(const es_job *job);

#define tiles_scratch_size ES_NAME(attention_tiles_scratch_size)
size_t tiles_scratch_size(const constants *c);
#define run_tiles ES_NAME(run_attention_tiles)
void run_tiles(const es_job *job);

#endif

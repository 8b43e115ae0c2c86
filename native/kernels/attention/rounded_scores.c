/* The scores of queries and keys that are rounded to bytes.
 *
 * A CPU without byte dot products can still multiply pairs of bytes, and sum them in 16 bits. That
 * is twice as quick as words. The scales are then chosen so that those sums are exact. */
#include "rounding.h"

#ifdef SIMD_DOTS
#include "kernels/hadamard.h"

#define LARGEST_STEP 127
#define QUERY_ZERO 128
#define KEY_ZERO (128 - DOT_OFFSET)

#ifdef ES_BYTE_DOTS
#define IN_PAIRS false
INLINE vbits end_chain(vdots sums) { return (vbits)sums; }
INLINE vreal size_for_half(bool of_key, vreal square) {
  return (void)of_key, (void)square, v_set(0);
}
#else
#define IN_PAIRS true
#define DOTS_IN_PAIRS
INLINE vbits end_chain(vpairs sums) { return v_join_pairs(sums); }

/* Each 16-bit sum takes half a chain, and fits if the lengths of the two halves have a product that
 * does. Rounding adds under 1.5 steps to each. A key's is the shorter, as its pairs limit it
 * anyway. */
#define LONGEST_KEY_HALF 152
#define LONGEST_QUERY_HALF 212
INLINE vreal size_for_half(bool of_key, vreal square) {
  return v_sqrt(square) *
         v_set((real)LARGEST_STEP / (of_key ? LONGEST_KEY_HALF : LONGEST_QUERY_HALF));
}
#endif
#include "dots.h"

/* The channels whose products are summed in one go. In pairs, more would need coarser steps. */
INLINE size_t chain_of(size_t depth) { return IN_PAIRS ? PADDING : depth; }

/* Bytes are too coarse for a row with outliers, so queries and keys are rotated alike. The rotation
 * takes groups of 16, 32 or 64 channels, and multiplies each score by that number. */
static size_t rotated_together(size_t depth) {
  return depth % 64 == 0 ? 64 : depth % 32 == 0 ? 32 : 16;
}

/* The stages between `count` vectors that lie `apart` reals apart. Without the signs, a row's
 * offset would gather in one channel. With these, no channel gets more than twice its share. */
INLINE void rotate_some(size_t count, const real *from, size_t apart, real *to, size_t to_apart) {
  vreal v[8];
  EACH (i, count) v[i] = i == 3 || i == 6 ? -v_load(from + i * apart) : v_load(from + i * apart);
  hadamard_across(count, v);
  EACH (i, count) v_store(to + i * to_apart, v[i]);
}

INLINE void rotate_sets(size_t count, real *lines) {
  for (real *line = lines; line < lines + 8 * LANES; line += LANES)
    rotate_some(count, line, 8 * LANES, line, 8 * LANES);
}

/* Into lines of one vector: first within each set of eight channels, and then between the sets. */
INLINE void rotate(const real *lines, size_t pitch, size_t depth, real *to) {
  for (size_t at = 0; at < depth; at += 8)
    rotate_some(8, lines + at * pitch, pitch, to + at * LANES, LANES);
  const size_t together = rotated_together(depth);
  for (size_t at = 0; at < depth; at += together)
    together == 64   ? rotate_sets(8, to + at * LANES)
    : together == 32 ? rotate_sets(4, to + at * LANES)
                     : rotate_sets(2, to + at * LANES);
}

/* For pairs, it also bounds the length of each half of a chain, and the sum of each pair in a key.
 * That pair's product with two unsigned bytes then cannot saturate. */
INLINE vreal size_of_rows(bool are_keys, const real *lines, size_t depth) {
  vreal sizes[2] = {0}, longest = v_set(0);
  for (size_t chain = 0; chain < depth; chain += chain_of(depth)) {
    vreal squares[4] = {0};
    for (size_t at = chain; at < chain + chain_of(depth); at += 4)
      EACH (half, 2) {
        const vreal a = v_load(lines + (at + 2 * half) * LANES),
                    b = v_load(lines + (at + 2 * half + 1) * LANES);
        sizes[half] = v_max_magnitude(a, v_max_magnitude(b, sizes[half]));
        if (IN_PAIRS && are_keys) sizes[half] = v_max_magnitude(a + b, sizes[half]);
        squares[half] = v_fma(a, a, squares[half]);
        squares[half + 2] = v_fma(b, b, squares[half + 2]);
      }
    longest = v_max(v_max(squares[0] + squares[2], squares[1] + squares[3]), longest);
  }
  return v_max_magnitude(size_for_half(are_keys, longest), v_max_magnitude(sizes[0], sizes[1]));
}

/* Rounds a vector of rotated rows, one in each lane, and returns whether any is unusual. Such a row
 * gets the scale NaN. A term is what the other side's zero point adds to a chain, negated. */
INLINE bool round_rows(bool are_keys, const real *lines, size_t depth, packed_rows to) {
  const size_t pitch = are_keys ? PADDING : TILE_LANES;
  const uint32_t other_zero = are_keys ? QUERY_ZERO : KEY_ZERO;
  const vreal size = size_of_rows(are_keys, lines, depth),
              factor = v_set(LARGEST_STEP) / v_max(v_set(SMALLEST_SIZE), size),
              rounder = v_set(ROUNDER + (are_keys ? KEY_ZERO : QUERY_ZERO));
  for (size_t chain = 0; chain < depth; chain += chain_of(depth)) {
    const size_t count = chain_of(depth);
    /* The product of the two zero points stays in the query's term. */
    const vbits start = v_bits(are_keys ? rounder : v_set(ROUNDER)) * -(uint32_t)(count / 2);
    vbits halves[2] = {start, start};
    for (size_t at = chain; at < chain + count; at += 4) {
      vreal rounded[4];
      EACH (i, 4) rounded[i] = v_fma(v_load(lines + (at + i) * LANES), factor, rounder);
      EACH (i, 4) halves[i / 2] += v_bits(rounded[i]);
      v_store(to.units + at / 4 * pitch, v_from_bits(join_bytes(rounded)));
    }
    EACH (i, 2) halves[i] *= -other_zero;
    const vbits term =
        IN_PAIRS ? merge_bits(0xffff, halves[0], halves[1] << 16) : halves[0] + halves[1];
    if (other_zero) v_store(to.terms + chain / PADDING * BLOCK, v_from_bits(term));
  }
  const real gain = are_keys ? 1 : 1 / (real)rotated_together(depth);
  v_store(to.scales, if_usual(size) * v_set(gain / LARGEST_STEP));
  return has_nan(if_usual(size));
}

void round_queries(const constants *c, tile *t, real *room) {
  const packed_rows p = t->packed;
  t->packed.has_unusual = false;
  EACH_VECTOR (i, t->count) {
    rotate(t->queries + i, TILE_LANES, padded(c->depth), room);
    t->packed.has_unusual |=
        round_rows(false, room, padded(c->depth),
                   (packed_rows){p.units + i, p.terms + i, p.scales + i, false});
  }
}

void round_keys(const constants *c, key_block *b) {
  const size_t depth = padded(c->depth);
  const packed_rows p = b->packed;
  b->packed.has_unusual = false;
  EACH_VECTOR (j, es_round_up(b->count, LINES)) {
    rotate(key_in(b->keys, depth, j), PADDING, depth, b->rows);
    b->packed.has_unusual |=
        round_rows(true, b->rows, depth,
                   (packed_rows){key_in(p.units, depth / 4, j), p.terms + j, p.scales + j, false});
  }
}

/* Until the last chain, the lines of scores hold integers. */
INLINE void score_chain(size_t vectors, bool is_first, bool is_last, size_t at, size_t depth,
                        const tile *t, const key_block *b, size_t count) {
  const packed_rows q = t->packed, k = b->packed;
  const real *const terms = k.terms + at / PADDING * BLOCK;
  real *scores = b->scores;
  for (size_t j = 0; j < count; j += LINES, scores += LINES * TILE_LANES) {
    vsums sums[LINES][TILE_VECTORS];
    EACH (r, LINES) {
      const vbits term = broadcast_integer(terms + j + r);
      EACH (u, vectors)
        sums[r][u] = (vsums)(KEY_ZERO ? term + v_bits(v_load(q.terms + u * LANES)) : term);
    }
    multiply(vectors, line_of(q.units, at / 4, 0), keys_from(k.units, depth / 4, j, at / 4),
             chain_of(depth) / 4, sums);
    EACH (r, LINES) {
      const vreal key_scale = v_set(k.scales[j + r]);
      EACH (u, vectors) {
        vbits sum = end_chain(sums[r][u]);
        if (!is_first) sum += v_bits(v_load(line_of(scores, r, u)));
        v_store(line_of(scores, r, u),
                is_last ? v_from_signed(sum) * (key_scale * v_load(q.scales + u * LANES))
                        : v_from_bits(sum));
      }
    }
  }
}

INLINE void score_with(size_t vectors, size_t depth, const tile *t, const key_block *b,
                       size_t count) {
  if (depth == chain_of(depth)) {
    score_chain(vectors, true, true, 0, depth, t, b, count);
    return;
  }
  size_t at = chain_of(depth);
  score_chain(vectors, true, false, 0, depth, t, b, count);
  for (; at + chain_of(depth) < depth; at += chain_of(depth))
    score_chain(vectors, false, false, at, depth, t, b, count);
  score_chain(vectors, false, true, at, depth, t, b, count);
}

/* Replaces the scores that an unusual query or key has made NaN. */
static void score_unusual(const key_head *h, const tile *t, const key_block *b, size_t count) {
  key_block in_reals = *b;
  in_reals.scores = b->rows;
  real_products.score(h, t, &in_reals, count);
  for (size_t j = 0; j < count; j++)
    for (size_t u = 0; u < t->vectors; u++) {
      real *line = line_of(b->scores, j, u);
      const vreal z = v_load(line);
      v_store(line, v_select(v_equal(z, z), z, v_load(line_of(in_reals.scores, j, u))));
    }
}

void score_rounded(const key_head *h, const tile *t, const key_block *b, size_t count) {
  WITH_VECTORS(t, score_with, padded(h->constants->depth), t, b, count);
  if (t->packed.has_unusual || b->packed.has_unusual) score_unusual(h, t, b, count);
}

#endif

/* A tile has one query in each lane, so its scores, shifts and sums need no reductions. Its arrays
 * are lines of TILE_LANES reals: one for each depth, key or value channel. */
#ifndef ES_KERNELS_ATTENTION_TILE_H
#define ES_KERNELS_ATTENTION_TILE_H

#include "attention.h"

#define TILE_VECTORS 3
#define TILE_LANES (TILE_VECTORS * LANES)

/* The lines that a product sums at once. With TILE_VECTORS each, they fill most registers. */
#define LINES (REGISTERS / 4)

/* Queries or keys as integers. See dots.h. */
typedef struct packed_rows {
  real *units;
  real *terms;      /* integers that take the zero points out of a score */
  real *scales;     /* for each row, if it was rounded */
  bool has_unusual; /* see rounding.h */
} packed_rows;

typedef struct tile {
  size_t first, count, vectors; /* its queries */
  real *queries;                /* as reals, unless the products are of stored integers */
  packed_rows packed;
  real length; /* a bound on the queries' lengths; negative until padding.c needs it */
  real *shifts;
  leader *leaders;        /* kept only under a limit on the weights */
  real *recent, *earlier; /* sums: a line for each padded value channel, then the weights' */
} tile;

/* A block of keys and values, in the forms that the products want, and a tile's memory for it. */
typedef struct key_block {
  size_t first, count; /* the keys that the products have read */
  real *keys;          /* see key_in */
  strided_rows values; /* a row of padded channels for each key */
  real *value_room;    /* for those, unless they are read where they lie */
  packed_rows packed;
  real *value_units, *value_sizes;
  uint64_t unusual_values; /* a bit for each key */
  bool hides_values; /* whether real products must keep out an excluded value that is not finite */
  size_t first_measured;
  real length;            /* a bound on the lengths of the keys from that one on */
  real *scores, *weights; /* BLOCK lines each */
  real *rows;             /* room for a tile's, or a block's, rows of any operand */
} key_block;

/* The two matrix products, in reals or in integers. Each function may spoil the block's `rows`. */
struct products {
  void (*read_queries)(const key_head *h, tile *t, real *rows);
  void (*read_block)(const key_head *h, key_block *b);
  /* Fills the first `count` lines of scores, and may spoil the rest. */
  void (*score)(const key_head *h, const tile *t, const key_block *b, size_t count);
  /* Adds `count` keys to the recent sums. Lines of -inf follow theirs, up to a multiple of 4.
   * `maxima` are this block's. */
  void (*add_values)(const key_head *h, const tile *t, const key_block *b, size_t count,
                     const real *maxima);
  real unit; /* what a term of 1 adds to the total */
};

/* A build with byte dot products shares its ES_NAME with one that lacks them. */
#ifdef ES_BYTE_DOTS
#define DOTS_NAME(name) ES_NAME(name##_with_byte_dots)
#else
#define DOTS_NAME(name) ES_NAME(name##_with_word_dots)
#endif

#define integer_products DOTS_NAME(integer_products)
#define rounded_products DOTS_NAME(rounded_products)
#define real_products ES_NAME(real_products)
extern const products real_products, integer_products, rounded_products;

INLINE real *line_of(real *lines, size_t line, size_t vector) {
  return lines + line * TILE_LANES + vector * LANES;
}

/* The reals from one query's row to the next's, if a transposition can use the rows of an operand
 * where they lie, or else 0. The operand starts at `start` for this key head. */
static inline size_t pitch_in_place(const key_head *h, const es_heads *operand, const char *start) {
  const bool is_plain = h->run->sharing == 1 && operand->type == REAL_TYPE &&
                        operand->item_stride == sizeof(real) && operand->token_stride > 0 &&
                        ((uintptr_t)start | (uintptr_t)operand->token_stride) % sizeof(real) == 0;
  return is_plain ? (size_t)operand->token_stride / sizeof(real) : 0;
}

/* Item i of row r becomes item r of line i, times `factor` unless that is NULL. `rows` is whole
 * vectors, and `items` a multiple of 4.
 */
INLINE void transpose_times(const real *factor, const real *from, size_t row_pitch, size_t rows,
                            size_t items, real *to, size_t line_pitch) {
  for (size_t r = 0; r < rows; r += LANES, from += LANES * row_pitch)
    for (size_t i = 0; i < items; i += 4) {
#ifdef SIMD_TRANSPOSES
      vreal v[4];
      v_load_quads(from + i, row_pitch, v);
      EACH (c, 4) v_store(to + (i + c) * line_pitch + r, factor ? v[c] * v_set(*factor) : v[c]);
#else
      EACH (c, 4)
        EACH (lane, LANES)
          to[(i + c) * line_pitch + r + lane] =
              from[lane * row_pitch + i + c] * (factor ? *factor : 1);
#endif
    }
}

static inline void transpose(const real *from, size_t row_pitch, size_t rows, size_t items,
                             real *to, size_t line_pitch) {
  transpose_times(NULL, from, row_pitch, rows, items, to, line_pitch);
}

/* Keys lie in panels of PADDING, so that a product reads them in order. Each panel has a row for
 * each of `items` items, which is a multiple of 4. */
INLINE real *key_in(real *panels, size_t items, size_t key) {
  return panels + key / PADDING * PADDING * items + key % PADDING;
}

INLINE strided_rows keys_from(real *panels, size_t items, size_t key, size_t item) {
  return (strided_rows){(const char *)(key_in(panels, items, key) + item * PADDING),
                        PADDING * sizeof(real)};
}

/* Calls `function` with a tile's number of vectors as a constant. */
#define WITH_VECTORS(t, function, ...)                                                             \
  ((t)->vectors == 3   ? function(3, __VA_ARGS__)                                                  \
   : (t)->vectors == 2 ? function(2, __VA_ARGS__)                                                  \
                       : function(1, __VA_ARGS__))

#endif

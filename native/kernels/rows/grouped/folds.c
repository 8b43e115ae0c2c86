#include "folds.h"

#include "kernels/maths.h"
#include "scattered.h"

/* Most groups have at most this many members, and take no branch that depends on their size. */
#define SMALL_GROUP (LANES == 1 ? 1 : LANES == 2 ? 8 : 16)

/* Twice the dense kernels' chain: a typical group fits one, and is still within the bound. */
#define CHAIN 16

typedef enum fold { MAXIMUM, SUM } fold;

INLINE vreal combine(fold how, vreal a, vreal b) {
  if (how == SUM) return a + b;
  return v_max(a, b);
}

INLINE vreal fold_chain(fold how, const real *p, size_t count, size_t stride) {
  vreal result = v_load(p);
  while (--count) result = combine(how, result, v_load(p += stride));
  return result;
}

/* Folds `count` vectors, at least one, that lie `stride` reals apart. */
INLINE vreal fold_vectors(fold how, const real *p, size_t count, size_t stride) {
  if (how == MAXIMUM || count <= CHAIN) return fold_chain(how, p, count, stride);
  vsum sum = {v_set(0), v_set(0)};
  for (size_t done = 0; done < count; done += CHAIN / 2)
    sum =
        v_sum_add(sum, fold_chain(SUM, p + done * stride, es_min(CHAIN / 2, count - done), stride));
  return sum.total;
}

/* Folds `count` reals, from 1 to SMALL_GROUP, into one vector. */
INLINE vreal fold_small(fold how, const real *p, size_t count) {
  static const real beyond[32] = {[16] = 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  vreal v[SMALL_GROUP / LANES];
  EACH (i, SMALL_GROUP / LANES) {
    vmask outside = v_less(v_set(0), v_load(beyond + 16 - count + i * LANES));
    v[i] = v_load(p + i * LANES);
    v[i] = how == SUM ? v_clear(outside, v[i]) : v_select(outside, v_set(-INFINITY), v[i]);
    if (i) v[0] = combine(how, v[0], v[i]);
  }
  return v[0];
}

INLINE void fold_runs(fold how, const grouping *g, const real *p, real *table) {
  const uint32_t *starts = g->starts;
  for (size_t group = 0, groups = g->groups; group < groups; group++) {
    const size_t count = starts[group + 1] - starts[group],
                 whole = (count - 1) / SMALL_GROUP * SMALL_GROUP;
    vreal v;
    if (__builtin_expect(count <= SMALL_GROUP, SMALL_GROUP > 1))
      v = fold_small(how, p, count);
    else
      v = combine(how, fold_vectors(how, p, whole / LANES, LANES),
                  fold_small(how, p + whole, count - whole));
    table[group] = how == SUM ? v_reduce_sum(v) : v_reduce_max(v);
    p += count;
  }
}

/* Lanes past the last column spill into the entries of later groups, which then overwrite them. */
INLINE void fold_rows(fold how, const grouping *g, const real *p, real *table) {
  const uint32_t *starts = g->starts;
  const size_t width = g->width;
  for (size_t group = 0, groups = g->groups; group < groups; group++, table += width) {
    const size_t count = starts[group + 1] - starts[group];
    for (size_t column = 0; column < width; column += LANES)
      v_store(table + column, fold_vectors(how, p + column, count, width));
    p += count * width;
  }
}

INLINE void fold_listed(fold how, const grouping *g, const real *values, real *table) {
  if (g->width == 1)
    fold_runs(how, g, values, table);
  else
    fold_rows(how, g, values, table);
}

void fold_maxima(const grouping *g, const real *values, real *table) {
  fold_listed(MAXIMUM, g, values, table);
}

void fold_sums(const grouping *g, const real *values, real *table) {
  fold_listed(SUM, g, values, table);
}

/* One large group is a single scattered member once it is folded. */
static const uint32_t only_slot[1 + ES_SLOTS_AHEAD] = {0};

void raise_maxima(const grouping *g, const real *values, real *table) {
  if (g->slots) {
    WITH_WIDTH(g->width, raise_scattered, g->slots, 0, g->members, values, table);
    return;
  }
  real row[MAX_WIDTH + SLACK];
  fold_maxima(g, values, row);
  raise_scattered(g->width, only_slot, 0, 1, row, table);
}

void add_to_sums(const grouping *g, const real *values, long_sum *table) {
  if (g->slots) {
    WITH_WIDTH(g->width, add_scattered, g->slots, 0, g->members, values, table);
    return;
  }
  real row[MAX_WIDTH + SLACK];
  fold_sums(g, values, row);
  add_scattered(g->width, only_slot, 0, 1, row, table);
}

void round_sums(const long_sum *restrict totals, size_t count, real *restrict table) {
  for (size_t i = 0; i < count; i += 8) /* a fixed count, which compilers turn into vectors */
    for (size_t j = 0; j < 8; j++) table[i + j] = value_of(totals[i + j]);
}

/* Whatever spills past a group or a row is overwritten by a later store. */
void spread(const grouping *g, const real *table, real *p) {
  const uint32_t *starts = g->starts;
  const size_t groups = g->groups, width = g->width;
  if (g->slots) {
    WITH_WIDTH(width, spread_scattered, g->slots, 0, g->members, table, p);
  } else if (width == 1) {
    for (size_t group = 0; group < groups; group++) {
      const vreal v = v_set(table[group]);
      const size_t count = starts[group + 1] - starts[group];
      EACH (i, SMALL_GROUP / LANES) v_store(p + i * LANES, v);
      for (size_t done = SMALL_GROUP; done < count; done += SMALL_GROUP)
        EACH (i, SMALL_GROUP / LANES) v_store(p + done + i * LANES, v);
      p += count;
    }
  } else {
    for (size_t group = 0; group < groups; group++, table += width) {
      const size_t count = (starts[group + 1] - starts[group]) * width;
      for (size_t column = es_round_up(width, LANES); column;) {
        const vreal v = v_load(table + (column -= LANES));
        for (size_t at = 0; at < count; at += width) v_store(p + at + column, v);
      }
      p += count;
    }
  }
}

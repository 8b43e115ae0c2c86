/* The only steps that know which values share a group: folding them into a table with an entry for
 * each group and column, and spreading a table back. All other arithmetic runs over flat arrays,
 * so that vectors are full however small the groups are. */
#ifndef ES_KERNELS_GROUPED_FOLDS_H
#define ES_KERNELS_GROUPED_FOLDS_H

#include "kernels/kernels.h"
#include "simd/simd.h"

/* The reals past the end of an array or a table that any step may read or write. */
#define SLACK 64

/* `members` rows of `width` reals, one after another. */
typedef struct grouping {
  size_t members, width;
  const uint32_t *slots; /* the group of each member, in narrow rows; or NULL, and then: */
  size_t groups;
  const uint32_t *starts; /* where each group starts and the last ends, counted from starts[0] */
} grouping;

/* A sum of any number of reals whose error does not grow with their count. */
#if ES_REAL_BITS == 32
typedef double long_sum;

INLINE void add_to(long_sum *sum, real term) { *sum += term; }
INLINE real value_of(long_sum sum) { return (real)sum; }
#else
typedef struct long_sum {
  double sum, lost;
} long_sum;

INLINE void add_to(long_sum *t, real term) {
  const double sum = t->sum + term, taken = sum - t->sum;
  *t = (long_sum){sum, t->lost + ((t->sum - (sum - taken)) + (term - taken))};
}
INLINE real value_of(long_sum t) { return t.sum + t.lost; }
#endif

/* With `starts`: these write each entry of `table`. A group with a NaN has any maximum. */
#define fold_maxima ES_NAME(fold_maxima)
void fold_maxima(const grouping *g, const real *values, real *table);
#define fold_sums ES_NAME(fold_sums)
void fold_sums(const grouping *g, const real *values, real *table);

/* With `slots`, or one group: these fold into what the table holds. */
#define raise_maxima ES_NAME(raise_maxima)
void raise_maxima(const grouping *g, const real *values, real *table);
#define add_totals ES_NAME(add_totals)
void add_totals(const grouping *g, const real *values, long_sum *table);

#define round_totals ES_NAME(round_totals)
void round_totals(const long_sum *totals, size_t count, real *table);

/* Gives each member its group's entries. */
#define spread ES_NAME(spread)
void spread(const grouping *g, const real *table, real *values);

/* Wider rows are taken in tiles of this many columns. */
#define TILE 32

#endif

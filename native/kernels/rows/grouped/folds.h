/* The only steps that know which values share a group: folding them into a table with an entry for
 * each group and column, and spreading a table back. All other arithmetic runs over flat arrays,
 * so that vectors are full however small the groups are. */
#ifndef ES_KERNELS_GROUPED_FOLDS_H
#define ES_KERNELS_GROUPED_FOLDS_H

#include "grouping.h"

/* With `starts`: these write each entry of `table`. A group with a NaN has any maximum. */
#define fold_maxima ES_NAME(fold_maxima)
void fold_maxima(const grouping *g, const real *values, real *table);
#define fold_sums ES_NAME(fold_sums)
void fold_sums(const grouping *g, const real *values, real *table);

/* With `slots`, or one group: these fold into what the table holds. */
#define raise_maxima ES_NAME(raise_maxima)
void raise_maxima(const grouping *g, const real *values, real *table);
#define add_to_sums ES_NAME(add_to_sums)
void add_to_sums(const grouping *g, const real *values, long_sum *table);

#define round_sums ES_NAME(round_sums)
void round_sums(const long_sum *totals, size_t count, real *table);

/* Gives each member its group's entries. */
#define spread ES_NAME(spread)
void spread(const grouping *g, const real *table, real *values);

#endif

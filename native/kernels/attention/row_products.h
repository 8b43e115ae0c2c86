/* The two products for a few queries at once. Lanes run along the depth. */
#ifndef ES_KERNELS_ATTENTION_ROW_PRODUCTS_H
#define ES_KERNELS_ATTENTION_ROW_PRODUCTS_H

#include "attention.h"

#define QUERIES_AT_ONCE (FEW_QUERIES < 3 ? FEW_QUERIES : REGISTERS == 32 ? 4 : 3)

/* `count` keys or values, whose depth needs no padding. They are decoded as they are loaded. */
typedef struct typed_rows {
  es_type type;
  real zero_point;
  strided_rows rows;
  size_t count, depth;
} typed_rows;

/* Fills a row of BLOCK scores for each padded query. Those past the last key mean nothing. */
#define score_rows ES_NAME(score_rows)
void score_rows(const real *queries, size_t count, const typed_rows *keys, real *scores);

/* Fills a padded row of weighted sums for each query, from its row of BLOCK weights. */
#define weigh_rows ES_NAME(weigh_rows)
void weigh_rows(const real *weights, size_t count, const typed_rows *values, real *sums);

/* The same sums for one query, slowly, where a weight of 0 would not hide an excluded value. */
#define weigh_all_but_excluded ES_NAME(weigh_all_but_excluded)
void weigh_all_but_excluded(const real *scores, const real *weights, const typed_rows *values,
                            real *sums);

#endif

/* The linear layer, as its kernels see it. */
#ifndef ES_OPS_LINEAR_H
#define ES_OPS_LINEAR_H

#include "float_rows.h"
#include "packed.h"

extern const es_build es_linear_builds[]; /* from kernels/linear */

/* Its plan->parameters. */
typedef struct es_linear_parameters {
  const char *packed;
  es_packed_layout layout;
} es_linear_parameters;

_Static_assert(sizeof(es_linear_parameters) <= sizeof(es_parameters), "no room in a plan");

static inline const es_linear_parameters *es_linear_of(const es_plan *plan) {
  return (const es_linear_parameters *)&plan->parameters;
}

/* Weights as they come to be packed. */
typedef struct es_matrix {
  const char *data;
  ptrdiff_t output_stride, input_stride; /* in bytes */
  es_tensor_info info;
} es_matrix;

/* Writes all of the packed weights but their header. It is in kernels/linear too. */
es_status es_pack_matrix(const es_matrix *matrix, const es_packed_layout *layout, char *packed);

#endif

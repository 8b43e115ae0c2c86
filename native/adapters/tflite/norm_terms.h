/* A norm that a model writes out in arithmetic. Converters each have their own form, so the nodes
 * are read one by one, and each result is given its meaning. */
#ifndef ES_DELEGATE_NORM_TERMS_H
#define ES_DELEGATE_NORM_TERMS_H

#include "steps.h"

#define ES_MAX_TERMS 32

/* A tensor that is computed from x and constants alone. */
typedef struct es_term {
  int tensor, code;
  unsigned meaning;
  int operands[2]; /* earlier terms, or -1 */
  int constant;    /* the tensor among its inputs that is no term, or ES_NO_TENSOR */
  es_step step;    /* its node, and a RESHAPE's shape or the axes of a MEAN or a SUM */
  bool keeps_axes;
  bool is_needed, is_result;
  /* What it holds so far of the norm's parameters. The tensors come from es_find_row. */
  int root; /* the term that last changed the reciprocal root in it, or 0 */
  double epsilon;
  int factors, bias;
} es_term;

/* The first term is x. There may be several results, such as one with factors and one without. */
typedef struct es_found_norm {
  size_t length; /* of a row */
  size_t size;
  es_term terms[ES_MAX_TERMS];
} es_found_norm;

/* Whether a norm along the last axis starts at `first`. */
bool es_find_norm(const es_graph *graph, es_operator *first, es_found_norm *norm);

/* ES_LAYER_NORM or ES_RMS_NORM, for a result. */
es_op es_norm_of(const es_term *result);

/* Gives each term its shape for the present one of x. False unless they still make a norm. */
bool es_lay_out_norm(const es_found_norm *norm, const tfl_context *context,
                     es_shape shapes[ES_MAX_TERMS]);

#endif

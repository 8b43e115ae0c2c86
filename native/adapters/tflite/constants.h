/* A model's constants, which it may store narrower, behind a DEQUANTIZE. */
#ifndef ES_DELEGATE_CONSTANTS_H
#define ES_DELEGATE_CONSTANTS_H

#include "graph.h"

/* The constant that holds the tensor's values, or ES_NO_TENSOR. */
int es_find_constant(const es_graph *graph, int tensor);

/* Whether the tensor is a constant of one element. */
bool es_constant_number(const es_graph *graph, int tensor, double *number);

/* As es_find_constant, for one number or for one row of `length`. */
int es_find_row(const es_graph *graph, int tensor, size_t length);

/* An entry of what es_find_row has found, or `otherwise` for ES_NO_TENSOR. */
float es_row_entry(const tfl_context *context, int row, size_t position, float otherwise);

#endif

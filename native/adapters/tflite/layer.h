/* A FULLY_CONNECTED and the nodes behind it that one linear layer stands for. */
#ifndef ES_DELEGATE_LAYER_H
#define ES_DELEGATE_LAYER_H

#include "steps.h"

#define ES_MAX_LAYER_STEPS 8

/* activation((x * matrix' + bias) * factors + shift) + residual. Each of those is the index of a
 * tensor, or ES_NO_TENSOR, and all but x and the residual are constants. */
typedef struct es_found_layer {
  int x, matrix, bias, factors, shift, residual, result;
  size_t outputs, inputs;
  es_activation activation;
  bool keeps_axes;
  /* The nodes behind the product. Each is an ES_RESHAPE, an ES_ADD if it broadcasts with its
   * `tensor`, or an ES_PASS. */
  size_t size;
  es_step steps[ES_MAX_LAYER_STEPS];
  es_operator *dequantize; /* of the matrix, if only this layer reads it; or NULL */
} es_found_layer;

/* Returns why it is no such layer, or NULL. */
const char *es_find_layer(const es_graph *graph, const es_operator *product, es_found_layer *layer);

/* For the present shapes of its inputs. Returns what does not fit, or NULL. `sum` is the shape in
 * which the residual is added. */
const char *es_lay_out_layer(const es_found_layer *layer, const tfl_context *context,
                             es_shape *result, es_shape *sum);

#endif

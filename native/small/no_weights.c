/* A small build has no linear layer. These say so, and let the adapters link. */
#include "edgesoftmax.h"

es_status es_weights_size(size_t outputs, size_t inputs, size_t *bytes) {
  return (void)outputs, (void)inputs, (void)bytes, ES_ERROR_UNSUPPORTED;
}

es_status es_pack_weights(const es_operand *matrix, void *memory, size_t memory_size,
                          es_weights *weights) {
  return (void)matrix, (void)memory, (void)memory_size, (void)weights, ES_ERROR_UNSUPPORTED;
}

es_status es_open_weights(const void *packed, size_t bytes, es_weights *weights) {
  return (void)packed, (void)bytes, (void)weights, ES_ERROR_UNSUPPORTED;
}

es_status es_run_linear_layers(const es_layer *layers, size_t count, size_t outer, void *workspace,
                               const es_lent_threads *threads) {
  (void)layers, (void)count, (void)outer, (void)workspace, (void)threads;
  return ES_ERROR_UNSUPPORTED;
}

#include "operations.h"

/* X(es_op constant, name) for each operation. A file in this folder defines es_NAME_operation. */
#define EACH_OPERATION(X)                                                                          \
  X(ES_SOFTMAX, softmax)                                                                           \
  X(ES_LOG_SOFTMAX, log_softmax)                                                                   \
  X(ES_LOGSUMEXP, logsumexp)                                                                       \
  X(ES_TOP_K, top_k)                                                                               \
  X(ES_LOG_TOP_K, log_top_k)                                                                       \
  X(ES_SOFTMAX_GRAD, softmax_grad)                                                                 \
  X(ES_LOG_SOFTMAX_GRAD, log_softmax_grad)                                                         \
  X(ES_CROSS_ENTROPY, cross_entropy)                                                               \
  X(ES_ATTENTION, attention)                                                                       \
  X(ES_SAMPLE, sample)                                                                             \
  X(ES_QUANTIZE, quantize)                                                                         \
  X(ES_DEQUANTIZE, dequantize)                                                                     \
  X(ES_LINEAR, linear)                                                                             \
  X(ES_LAYER_NORM, layer_norm)                                                                     \
  X(ES_RMS_NORM, rms_norm)

#define DECLARE(op, name) extern const es_operation es_##name##_operation;
EACH_OPERATION(DECLARE)

#define COUNT(op, name) +1

es_status es_find_operation(es_request *request) {
  const es_descriptor *d = request->descriptor;
  if (!d) return ES_ERROR_NULL;
  if (d->size != sizeof *d) return ES_ERROR_STRUCT_SIZE;
  if (d->op < 1 || d->op > EACH_OPERATION(COUNT)) return ES_ERROR_DESCRIPTOR;
#if ES_SMALL /* which has softmax and log-softmax. Only their names differ, and it shows none */
  request->operation = &es_softmax_operation;
  return d->op <= ES_LOG_SOFTMAX ? ES_OK : ES_ERROR_UNSUPPORTED;
#else
#define ENTRY(op, name) [op] = &es_##name##_operation,
  static const es_operation *const operations[] = {EACH_OPERATION(ENTRY)};
  request->operation = operations[d->op];
  return ES_OK;
#endif
}

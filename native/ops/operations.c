#include "operations.h"

#define EACH_SMALL_OPERATION(X) X(ES_SOFTMAX, softmax) X(ES_LOG_SOFTMAX, log_softmax)

/* X(es_op constant, name) for each operation. A file in this folder defines es_NAME_operation. */
#define EACH_OPERATION(X)                                                                          \
  EACH_SMALL_OPERATION(X)                                                                          \
  X(ES_LOGSUMEXP, logsumexp)                                                                       \
  X(ES_TOP_K, top_k)                                                                               \
  X(ES_LOG_TOP_K, log_top_k)                                                                       \
  X(ES_SOFTMAX_GRAD, softmax_grad)                                                                 \
  X(ES_LOG_SOFTMAX_GRAD, log_softmax_grad)                                                         \
  X(ES_CROSS_ENTROPY, cross_entropy)                                                               \
  X(ES_ATTENTION, attention)                                                                       \
  X(ES_SAMPLE, sample)                                                                             \
  X(ES_QUANTIZE, quantize)                                                                         \
  X(ES_DEQUANTIZE, dequantize)

#define DECLARE(op, name) extern const es_operation es_##name##_operation;
EACH_OPERATION(DECLARE)

#define COUNT(op, name) +1
#define ENTRY(op, name) [op - 1] = &es_##name##_operation,
static const es_operation *const operations[] = {
#if ES_SMALL
    EACH_SMALL_OPERATION(ENTRY)
#else
    EACH_OPERATION(ENTRY)
#endif
};

es_status es_find_operation(es_request *request) {
  const es_descriptor *d = request->descriptor;
  if (!d) return ES_ERROR_NULL;
  if (d->size != sizeof *d) return ES_ERROR_STRUCT_SIZE;
  if (d->op < 1 || d->op > EACH_OPERATION(COUNT)) return ES_ERROR_DESCRIPTOR;
  if ((size_t)d->op > sizeof operations / sizeof *operations) return ES_ERROR_UNSUPPORTED;
  request->operation = operations[d->op - 1];
  return ES_OK;
}

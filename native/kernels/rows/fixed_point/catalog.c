/* The kernels of ES_MODE_TFLITE. */
#include "tflite.h"

const es_kernel *const es_tflite_kernels[] = {
#if ES_WITH_INT8 || ES_WITH_UINT8
    &es_tflite_softmax_q8.kernel, &es_tflite_log_softmax_q8.kernel,
#endif
#if ES_WITH_INT16
    &es_tflite_softmax_q16.kernel,
#endif
    NULL};

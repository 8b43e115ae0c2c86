#include "portable.h"

const es_kernel *const es_tflite_kernels[] = {NULL};

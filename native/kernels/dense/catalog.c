#include "kernels/kernels.h"

const es_kernel *const ES_NAME(dense_kernels)[] = {NULL};

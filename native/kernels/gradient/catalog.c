#include "kernels/kernels.h"

const es_kernel *const ES_NAME(gradient_kernels)[] = {NULL};

#include "kernels/kernels.h"

const es_kernel *const ES_NAME(grouped_kernels)[] = {NULL};

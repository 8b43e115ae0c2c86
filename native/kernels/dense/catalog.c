#include "dense.h"

const es_kernel *const ES_NAME(dense_kernels)[] = {&short_rows_kernel, &long_rows_kernel,
                                                   &rows_kernel, &columns_kernel, NULL};

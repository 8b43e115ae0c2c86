#include "kernels.h"

const es_catalog ES_NAME(catalog) = {ES_NAME(dense_kernels), ES_NAME(gradient_kernels),
                                     ES_NAME(grouped_kernels)};

/* One copy of the fixed-point functions, for all the kernels of a build. */
#include "tflite.h"

int32_t es_fixed_exp(int32_t x) { return vi_first(vi_fixed_exp(vi_set(x))); }

es_multiplier es_inverse_of(uint64_t sum) { return es_fixed_inverse(sum); }

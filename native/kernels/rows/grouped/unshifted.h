#ifndef ES_KERNELS_GROUPED_UNSHIFTED_H
#define ES_KERNELS_GROUPED_UNSHIFTED_H

#include "statistics.h"

/* Softmax of scattered groups whose logits are all moderate, in the memory of `s`. For any other
 * task, it returns false and leaves the output alone. */
#define softmax_unshifted ES_NAME(softmax_unshifted)
bool softmax_unshifted(const statistics *s);

#endif

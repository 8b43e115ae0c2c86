#ifndef ES_KERNELS_GROUPED_UNSHIFTED_H
#define ES_KERNELS_GROUPED_UNSHIFTED_H

#include "chunk.h"

/* Softmax of scattered groups whose logits are all moderate. For any other part, it returns false
 * and leaves the output alone. The tables have an entry for each group and column. */
#define softmax_unshifted ES_NAME(softmax_unshifted)
bool softmax_unshifted(const part *p, real *const buffers[BUFFERS], long_sum *totals, real *sums);

#endif

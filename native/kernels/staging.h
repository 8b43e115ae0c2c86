/* Blocks of a tensor as plain reals, so that one algorithm serves every type, sign of beta and
 * mask. */
#ifndef ES_KERNELS_STAGING_H
#define ES_KERNELS_STAGING_H

#include "kernels.h"
#include "simd/storage.h"

/* `lines` runs of `count` elements. In the tensor, the first starts at element `first` and the
 * others follow `stride` apart; in a buffer of reals they lie `pitch` apart. */
typedef struct block {
  size_t first, count, lines, stride, pitch;
} block;

static inline block flat_block(size_t first, size_t count) {
  return (block){first, count, 1, 0, 0};
}

/* Per-tensor integers come out as raw steps, whose scale belongs in the gain; all else as it is. */
#define decode_block ES_NAME(decode_block)
void decode_block(const es_tensor_info *info, const void *tensor, block where, real *buffer);

/* Takes real values, and applies the tensor's quantization. */
#define encode_block ES_NAME(encode_block)
void encode_block(const es_tensor_info *info, void *tensor, block where, const real *buffer);

/* Decodes the job's input into logits u, with z = input_gain * u plus a constant: the sign of beta
 * is applied, excluded entries are -inf, and +inf stays +inf. */
#define stage_block ES_NAME(stage_block)
void stage_block(const es_job *job, block where, real *buffer);

/* Encodes results into the job's output. With `remask`, masked entries first get 0 (log: -inf),
 * which only rows that came out as NaN need. */
#define unstage_block ES_NAME(unstage_block)
void unstage_block(const es_job *job, block where, real *buffer, bool remask);

static inline double input_gain(const es_plan *plan) {
  return plan->descriptor.beta ? fabs(plan->descriptor.beta) * plan->input.scale : 1;
}

/* Whether the input already is what stage_block would make of it. */
static inline bool is_staged(const es_job *job) {
  return job->plan->input.type == REAL_TYPE && job->plan->descriptor.beta > 0 && !job->mask;
}

#endif

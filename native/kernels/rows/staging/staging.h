/* Blocks of a tensor as plain reals, so that one algorithm serves every type, sign of beta, mask
 * and bias. */
#ifndef ES_KERNELS_STAGING_H
#define ES_KERNELS_STAGING_H

#include "kernels/kernels.h"
#include "ops/rows.h"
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

/* Decodes the job's input into staged logits u, for which z = input_gain * (u - staged_zero). They
 * have the sign of beta and any bias in them. An excluded entry is -inf, and +inf stays +inf. */
#define stage_block ES_NAME(stage_block)
void stage_block(const es_job *job, block where, real *buffer);

/* Encodes results into the job's output. With `remask`, masked entries first get 0 (log: -inf). */
#define unstage_block ES_NAME(unstage_block)
void unstage_block(const es_job *job, block where, real *buffer, bool remask);

/* Copies `count` values, with `fill` for those that the mask excludes. `to` may be `from`. */
#define apply_mask ES_NAME(apply_mask)
void apply_mask(const es_view *mask, size_t first, size_t count, const real *from, real *to,
                real fill);

/* Only a row without a distribution spoils its masked entries, and its normaliser shows that. */
static inline bool needs_remask(const es_job *job, const real *normalisers, size_t rows) {
  bool spoilt = false;
  for (size_t i = 0; es_mask_of(job) && i < rows; i++) spoilt |= !isfinite(normalisers[i]);
  return spoilt;
}

static inline double input_gain(const es_plan *plan) {
  const double beta = plan->descriptor.beta;
  return beta && !es_has_bias(plan) ? fabs(beta) * plan->input.scale : 1;
}

static inline double staged_zero(const es_plan *plan) {
  const double beta = plan->descriptor.beta;
  return es_has_bias(plan) ? 0 : ((beta > 0) - (beta < 0)) * plan->input.zero_point;
}

/* Whether stage_block, without a mask, does no more than decode_block. */
static inline bool only_decodes(const es_plan *plan) {
  return plan->descriptor.beta > 0 && !es_has_bias(plan);
}

/* Whether the input already is what stage_block would make of it. */
static inline bool is_staged(const es_job *job) {
  return job->plan->input.type == REAL_TYPE && only_decodes(job->plan) && !es_mask_of(job);
}

#endif

#include "staging.h"

#include "kernels/channels.h"

/* The elements of a mask or a bias that are gathered at a time. */
#define MASK_CHUNK 1024
#define BIAS_CHUNK (2048 / sizeof(real))

/* How many lines ahead a strided block prefetches. Hardware does not follow such strides. */
#define LINES_AHEAD 8

/* A last vector that overlaps the one before covers the tail, so `from` and `to` must be apart. */
INLINE void convert(es_type source, es_type target, const void *from, void *to, size_t count,
                    real gain, real offset) {
  const bool scaled = es_is_quantized(target);
  size_t i = 0;
  if (count < LANES) {
    for (; i < count; i++) {
      real value = load_as(source, from, i);
      store_as(target, to, i, scaled ? value * gain + offset : value);
    }
    return;
  }
  for (; i + BUNDLE_LANES <= count; i += BUNDLE_LANES) {
    vreal v[BUNDLE];
    EACH (u, BUNDLE) v[u] = v_load_as(source, from, i + u * LANES);
    if (scaled)
      EACH (u, BUNDLE) v[u] = v_fma(v[u], v_set(gain), v_set(offset));
    v_store_bundle_as(target, to, i, v);
  }
  for (; i < count; i += LANES) {
    size_t at = es_min(i, count - LANES);
    vreal v = v_load_as(source, from, at);
    v_store_as(target, to, at, scaled ? v_fma(v, v_set(gain), v_set(offset)) : v);
  }
}

INLINE void prefetch_line(const char *line, block where, size_t size) {
  if (where.lines < 8 * LINES_AHEAD) return; /* much of it would fall past a shorter block */
  uintptr_t ahead = (uintptr_t)line + LINES_AHEAD * where.stride * size;
  for (size_t at = 0; at < where.count * size; at += 64)
    __builtin_prefetch((const void *)(ahead + at));
}

INLINE void decode_lines(es_type type, const char *tensor, block where, real *buffer) {
  for (size_t line = 0; line < where.lines; line++) {
    const char *from = tensor + (where.first + line * where.stride) * es_type_size(type);
    prefetch_line(from, where, es_type_size(type));
    convert(type, REAL_TYPE, from, buffer + line * where.pitch, where.count, 1, 0);
  }
}

INLINE void encode_lines(es_type type, char *tensor, block where, const real *buffer, real gain,
                         real offset) {
  for (size_t line = 0; line < where.lines; line++) {
    char *to = tensor + (where.first + line * where.stride) * es_type_size(type);
    prefetch_line(to, where, es_type_size(type));
    convert(REAL_TYPE, type, buffer + line * where.pitch, to, where.count, gain, offset);
  }
}

/* From steps to real values. Plain C in pieces of a fixed size, which the compiler turns into
 * vectors. */
INLINE void scale_run(bool stepping, const double *restrict scales,
                      const int32_t *restrict zero_points, real *restrict values, size_t count) {
  size_t i = 0;
#define SCALE(i)                                                                                   \
  values[i] = (values[i] - (real)zero_points[stepping ? i : 0]) * (real)scales[stepping ? i : 0]
  for (; i + 8 <= count; i += 8)
    for (size_t lane = 0; lane < 8; lane++) SCALE(i + lane);
  for (; i < count; i++) SCALE(i);
#undef SCALE
}

void decode_block(const es_tensor_info *info, const void *tensor, block where, real *buffer) {
  switch (info->type) {
#define DECODE(name, type)                                                                         \
  case type: decode_lines(type, tensor, where, buffer); break;
    EACH_STORED_TYPE(DECODE)
  }
  if (!info->channels) return;
  for (size_t line = 0; line < where.lines; line++, buffer += where.pitch)
    EACH_CHANNEL_RUN (run, info, where.first + line * where.stride, where.count) {
      const double *scales = info->scales + run.channel;
      const int32_t *zero_points = info->zero_points + run.channel;
      if (info->channel_stride == 1)
        scale_run(true, scales, zero_points, buffer + run.done, run.count);
      else
        scale_run(false, scales, zero_points, buffer + run.done, run.count);
    }
}

static void encode_channels(const es_tensor_info *info, void *tensor, block where,
                            const real *buffer) {
  for (size_t line = 0; line < where.lines; line++, buffer += where.pitch) {
    const size_t first = where.first + line * where.stride;
    EACH_CHANNEL_RUN (run, info, first, where.count)
      for (size_t i = 0; i < run.count; i++) {
        const size_t at = run.done + i, channel = run.channel + (info->channel_stride == 1 ? i : 0);
        store_as(info->type, tensor, first + at,
                 (real)(buffer[at] / info->scales[channel] + info->zero_points[channel]));
      }
  }
}

void encode_block(const es_tensor_info *info, void *tensor, block where, const real *buffer) {
  if (info->channels) {
    encode_channels(info, tensor, where, buffer);
    return;
  }
  const real gain = 1 / (real)info->scale, offset = (real)info->zero_point;
  switch (info->type) {
#define ENCODE(name, type)                                                                         \
  case type: encode_lines(type, tensor, where, buffer, gain, offset); break;
    EACH_STORED_TYPE(ENCODE)
  }
}

/* Negates the finite values, or for a beta of 0 clears them; infinities keep their meaning. It
 * works on the bits, since arithmetic could flush a denormal that top-k must rank. */
static void apply_sign(real *values, size_t count, bool negate) {
  const real_bits sign = (real_bits)1 << (ES_REAL_BITS - 1), kept = negate ? ~(real_bits)0 : 0;
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    vreal v = v_load(values + i);
    v_store(values + i,
            v_select(v_equal(v - v, v_set(0)), v_from_bits((v_bits(v) ^ sign) & kept), v));
  }
  for (; i < count; i++) values[i] = !isfinite(values[i]) ? values[i] : negate ? -values[i] : 0;
}

void apply_mask(const es_view *mask, size_t first, size_t count, const real *from, real *to,
                real fill) {
  uint8_t copy[MASK_CHUNK];
  for (size_t done = 0; done < count; done += MASK_CHUNK, from += MASK_CHUNK, to += MASK_CHUNK) {
    size_t run = es_min(MASK_CHUNK, count - done), i = 0;
    const uint8_t *keep = es_view_read(mask, first + done, run, copy);
    for (; i + LANES <= run; i += LANES)
      v_store(to + i, v_select(v_zero_bytes(keep + i), v_set(fill), v_load(from + i)));
    for (; i < run; i++) to[i] = keep[i] ? load_as(REAL_TYPE, from, i) : fill;
  }
}

typedef struct biasing {
  vreal zero, gain;      /* of the decoded input */
  vreal lowest, highest; /* where z saturates */
} biasing;

INLINE vreal v_if_finite(vreal v, vreal finite, vreal otherwise) {
  return v_select(v_equal(v - v, v_set(0)), finite, otherwise);
}

INLINE vreal v_saturate(const biasing *c, vreal z) {
  return v_max(c->lowest, v_min(c->highest, z));
}

/* For any operands. One that is not finite keeps its meaning, whatever beta is; -inf comes first.
 */
INLINE vreal v_add_any_bias(const biasing *c, vreal x, vreal bias, vreal z) {
  const vreal excluded = v_set(-INFINITY), half = v_set(0.5f), special = x + bias;
  /* A scalar v_fma may not be fused, so its product can overflow where the sum would not. */
  if (LANES == 1) z = v_if_finite(z, z, v_fma(x - c->zero, c->gain * half, bias * half) * v_set(2));
  z = v_if_finite(x, v_if_finite(bias, v_saturate(c, z), special), special);
  return v_select(v_equal(x, excluded), excluded, v_select(v_equal(bias, excluded), excluded, z));
}

INLINE vreal v_add_bias(const biasing *c, vreal x, vreal bias) {
  const vreal z = v_fma(x - c->zero, c->gain, bias);
  const vmask excluded = v_equal(bias, v_set(-INFINITY));
  const vreal kept = v_clear(excluded, z);
  if (__builtin_expect(v_count(v_equal(kept, v_saturate(c, kept))) == LANES, true))
    return v_select(excluded, bias, z);
  return v_add_any_bias(c, x, bias, z);
}

/* `to` may be `from`. */
static void add_bias(const biasing *constants, const real *from, const real *bias, real *to,
                     size_t count) {
  const biasing c = *constants;
  size_t i = 0;
  for (; i + LANES <= count; i += LANES)
    v_store(to + i, v_add_bias(&c, v_load(from + i), v_load(bias + i)));
  if (i == count) return;
  /* The tail takes the same instructions, so that no result depends on where its row lies. */
  real x[LANES] = {0}, b[LANES] = {0};
  memcpy(x, (const void *)(from + i), (count - i) * sizeof(real));
  memcpy(b, (const void *)(bias + i), (count - i) * sizeof(real));
  v_store(x, v_add_bias(&c, v_load(x), v_load(b)));
  memcpy(to + i, x, (count - i) * sizeof(real));
}

static void apply_bias(const es_job *job, size_t first, size_t count, const real *from, real *to) {
  const es_plan *plan = job->plan;
  const es_tensor_info info = {.type = plan->types[ES_BIAS]};
  const real largest = ES_REAL_BITS == 64 && es_has_float64(plan) ? REAL_MAX : FLT_MAX;
  const biasing c = {v_set((real)plan->input.zero_point),
                     v_set((real)(plan->descriptor.beta * plan->input.scale)), v_set(-largest),
                     v_set(largest)};
  real gathered[BIAS_CHUNK], decoded[BIAS_CHUNK];
  for (size_t done = 0; done < count; done += BIAS_CHUNK) {
    const size_t run = es_min(BIAS_CHUNK, count - done);
    const void *bias = es_view_read(es_bias_of(job), first + done, run, gathered);
    if (info.type != REAL_TYPE) {
      decode_block(&info, bias, flat_block(0, run), decoded);
      bias = decoded;
    }
    add_bias(&c, from + done, bias, to + done, run);
  }
}

void stage_block(const es_job *job, block where, real *buffer) {
  const es_plan *plan = job->plan;
  const double beta = plan->descriptor.beta;
  /* Reals need no decoding where a later step copies them anyway. */
  const bool decodes =
      plan->input.type != REAL_TYPE || !(es_bias_of(job) || (es_mask_of(job) && beta > 0));
  if (decodes) decode_block(&plan->input, job->input, where, buffer);
  if (only_decodes(plan) && !es_mask_of(job)) return;
  for (size_t line = 0; line < where.lines; line++, buffer += where.pitch) {
    const size_t first = where.first + line * where.stride;
    const real *from = decodes ? buffer : (const real *)job->input + first;
    if (es_bias_of(job))
      apply_bias(job, first, where.count, from, buffer);
    else if (beta <= 0)
      apply_sign(buffer, where.count, beta < 0);
    if (es_mask_of(job))
      apply_mask(es_mask_of(job), first, where.count, es_bias_of(job) ? buffer : from, buffer,
                 -INFINITY);
  }
}

void unstage_block(const es_job *job, block where, real *buffer, bool remask) {
  const real fill = es_rows_of(job->plan)->rules.keeps_terms ? 0 : -INFINITY;
  for (size_t line = 0; remask && line < where.lines; line++) {
    real *values = buffer + line * where.pitch;
    apply_mask(es_mask_of(job), where.first + line * where.stride, where.count, values, values,
               fill);
  }
  encode_block(&job->plan->output, job->output, where, buffer);
}

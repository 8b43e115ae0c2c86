#include "staging.h"

#define MASK_CHUNK 1024

/* How far ahead, in lines, a strided block asks for memory; hardware does not follow such strides.
 */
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

/* Walks the channels of consecutive elements without dividing. */
typedef struct channel_cursor {
  size_t channel, left;
} channel_cursor;

static channel_cursor channel_at(const es_tensor_info *info, size_t index) {
  return (channel_cursor){es_channel_of(info, index),
                          info->channel_stride - index % info->channel_stride};
}

static void advance(const es_tensor_info *info, channel_cursor *at) {
  if (--at->left) return;
  at->left = info->channel_stride;
  if (++at->channel == info->channels) at->channel = 0;
}

void decode_block(const es_tensor_info *info, const void *tensor, block where, real *buffer) {
  switch (info->type) {
#define DECODE(name, type)                                                                         \
  case type: decode_lines(type, tensor, where, buffer); break;
    EACH_STORED_TYPE(DECODE)
  }
  if (!info->channels) return;
  for (size_t line = 0; line < where.lines; line++, buffer += where.pitch) {
    channel_cursor at = channel_at(info, where.first + line * where.stride);
    for (size_t i = 0; i < where.count; i++, advance(info, &at))
      buffer[i] =
          (buffer[i] - (real)info->zero_points[at.channel]) * (real)info->scales[at.channel];
  }
}

static void encode_channels(const es_tensor_info *info, void *tensor, block where,
                            const real *buffer) {
  for (size_t line = 0; line < where.lines; line++, buffer += where.pitch) {
    size_t first = where.first + line * where.stride;
    channel_cursor at = channel_at(info, first);
    for (size_t i = 0; i < where.count; i++, advance(info, &at))
      store_as(info->type, tensor, first + i,
               (real)(buffer[i] / info->scales[at.channel] + info->zero_points[at.channel]));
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

static void apply_mask(const es_mask_view *mask, size_t first, size_t count, const real *from,
                       real *to, real fill) {
  uint8_t copy[MASK_CHUNK];
  for (size_t done = 0; done < count; done += MASK_CHUNK, from += MASK_CHUNK, to += MASK_CHUNK) {
    size_t run = es_min(MASK_CHUNK, count - done), i = 0;
    const uint8_t *keep = es_mask_read(mask, first + done, run, copy);
    for (; i + LANES <= run; i += LANES)
      v_store(to + i, v_select(v_zero_bytes(keep + i), v_set(fill), v_load(from + i)));
    for (; i < run; i++) to[i] = keep[i] ? load_as(REAL_TYPE, from, i) : fill;
  }
}

void stage_block(const es_job *job, block where, real *buffer) {
  const es_plan *plan = job->plan;
  const double beta = plan->descriptor.beta;
  const bool mask_copies = job->mask && plan->input.type == REAL_TYPE && beta > 0;
  if (!mask_copies) decode_block(&plan->input, job->input, where, buffer);
  if (beta > 0 && !job->mask) return;
  for (size_t line = 0; line < where.lines; line++, buffer += where.pitch) {
    size_t first = where.first + line * where.stride;
    if (beta <= 0) apply_sign(buffer, where.count, beta < 0);
    if (job->mask)
      apply_mask(job->mask, first, where.count,
                 mask_copies ? (const real *)job->input + first : buffer, buffer, -INFINITY);
  }
}

void unstage_block(const es_job *job, block where, real *buffer, bool remask) {
  const real fill = job->plan->descriptor.op == ES_LOG_SOFTMAX ? -INFINITY : 0;
  for (size_t line = 0; remask && line < where.lines; line++) {
    real *values = buffer + line * where.pitch;
    apply_mask(job->mask, where.first + line * where.stride, where.count, values, values, fill);
  }
  encode_block(&job->plan->output, job->output, where, buffer);
}

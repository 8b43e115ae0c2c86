/* Rotates and rounds weights. It works in double without vectors, so every CPU packs the same
 * bytes. It needs no memory of its own: each block is rotated once to find the scales, and again to
 * round. */
#include "ops/linear.h"
#include "rotation.h"
#include "simd/storage.h"

#define LARGEST_WEIGHT 127
/* No two neighbours sum to more. Then their products with unsigned bytes fit AVX2's 16-bit sums. */
#define LARGEST_PAIR 128

INLINE void read_as(es_type type, const char *from, ptrdiff_t stride, size_t count, real *to) {
  for (size_t i = 0; i < count; i++) to[i] = load_as(type, from + (ptrdiff_t)i * stride, 0);
}

static void apply_scales(const es_tensor_info *info, size_t index, size_t count, real *reals) {
  for (size_t i = 0; i < count;) {
    const bool has_channels = info->channels;
    const size_t channel = has_channels ? es_channel_of(info, index + i) : 0;
    const size_t run =
        has_channels ? info->channel_stride - (index + i) % info->channel_stride : count;
    const double scale = has_channels ? info->scales[channel] : info->scale;
    const int32_t zero_point = has_channels ? info->zero_points[channel] : info->zero_point;
    for (const size_t end = i + es_min(run, count - i); i < end; i++)
      reals[i] = (reals[i] - zero_point) * scale;
  }
}

typedef struct block {
  size_t first, size;
  real signs[ES_LARGEST_BLOCK], weights[ES_LARGEST_BLOCK];
} block;

/* Fills the block's weights for one output. False if one is not a finite float32. */
static bool read_rotated(const es_matrix *m, size_t inputs, size_t output, block *b) {
  const size_t count = es_min(b->size, inputs - b->first);
  const char *from =
      m->data + (ptrdiff_t)output * m->output_stride + (ptrdiff_t)b->first * m->input_stride;
  switch (m->info.type) {
#define READ(name, constant)                                                                       \
  case constant: read_as(constant, from, m->input_stride, count, b->weights); break;
    EACH_STORED_TYPE(READ)
  }
  if (es_is_quantized(m->info.type))
    apply_scales(&m->info, output * inputs + b->first, count, b->weights);
  memset(b->weights + count, 0, (b->size - count) * sizeof(real));
  bool suit = true;
  for (size_t i = 0; i < count; i++) suit &= fabs(b->weights[i]) <= FLT_MAX;
  rotate_block(b->size, b->weights, b->signs, b->weights, &(extremes){0});
  return suit;
}

/* The smallest step that keeps both limits. */
static real least_step(const block *b) {
  real single = 0, pair = 0;
  for (const real *w = b->weights; w < b->weights + b->size; w += 2) {
    single = v_max(v_max(fabs(w[0]), fabs(w[1])), single);
    pair = v_max(fabs(w[0] + w[1]), pair);
  }
  return v_max(single / LARGEST_WEIGHT, pair / LARGEST_PAIR) / ROTATION_GAIN;
}

/* `column` is the output's first weight in its panel. Returns the sum of the rounded weights. */
static int32_t round_block(const block *b, float scale, int8_t *column) {
  const real gain = 1 / ((real)scale * ROTATION_GAIN);
  int32_t sum = 0;
  for (size_t i = 0; i < b->size; i += 4)
    EACH (j, 4) {
      const int8_t weight = (int8_t)v_bits(b->weights[i + j] * gain + ROUNDER);
      sum += column[(b->first + i) * ES_PANEL_OUTPUTS + j] = weight;
    }
  return sum;
}

static bool next_block(size_t depth, block *b) {
  b->first += b->size;
  if (b->first == depth) return false;
  b->size = es_block_size(depth - b->first);
  fill_signs(b->first, b->size, b->signs);
  return true;
}

static es_status pack_panel(const es_matrix *m, const es_packed_layout *l, size_t first,
                            char *packed) {
  const size_t count = es_min(ES_PANEL_OUTPUTS, l->outputs - first);
  int8_t *panel = (int8_t *)packed + l->panels + first * l->depth;
  if (count < ES_PANEL_OUTPUTS) memset(panel, 0, ES_PANEL_OUTPUTS * l->depth);
  real steps[ES_PANEL_OUTPUTS] = {0};
  float scales[ES_PANEL_OUTPUTS];
  int32_t sums[ES_PANEL_OUTPUTS] = {0};
  block b;
  for (b.first = b.size = 0; next_block(l->depth, &b);)
    for (size_t i = 0; i < count; i++) {
      if (!read_rotated(m, l->inputs, first + i, &b)) return ES_ERROR_WEIGHT;
      steps[i] = v_max(least_step(&b), steps[i]);
    }
  /* A little more, so that two ties cannot round a pair past its limit. Kernels flush denormals. */
  for (size_t i = 0; i < count; i++) scales[i] = (float)v_max(steps[i] * (1 + 0x1p-20), FLT_MIN);
  for (b.first = b.size = 0; next_block(l->depth, &b);)
    for (size_t i = 0; i < count; i++) {
      read_rotated(m, l->inputs, first + i, &b);
      sums[i] += round_block(&b, scales[i], panel + 4 * i);
    }
  memcpy(packed + l->scales + first * sizeof *scales, scales, count * sizeof *scales);
  memcpy(packed + l->sums + first * sizeof *sums, sums, count * sizeof *sums);
  return ES_OK;
}

es_status es_pack_matrix(const es_matrix *matrix, const es_packed_layout *layout, char *packed) {
  es_status status = ES_OK;
  for (size_t first = 0; first < layout->outputs && !status; first += ES_PANEL_OUTPUTS)
    status = pack_panel(matrix, layout, first, packed);
  return status;
}

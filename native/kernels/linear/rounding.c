/* From a row of floats to bytes, with one scale. Every instruction set gives the same bytes. */
#include "linear.h"
#include "rotation.h"

#define LARGEST_BYTE 127

/* A row whose largest rotated magnitude lies outside these is done again, times a power of two. Its
 * sums could overflow, or its step be denormal. */
#define LEAST_ORDINARY 0x1p-90f
#define MOST_ORDINARY 0x1p100f
#define BOOST 0x1p32f

/* Returns the largest magnitude. `row` may be `to`. */
static float rotate_row(const es_packed_layout *l, const float *signs, const char *row, float *to) {
  extremes e = {0};
  for (size_t first = 0, size; first < l->depth; first += size) {
    size = es_block_size(l->depth - first);
    const void *from = row + first * sizeof(float);
    if (first + size > l->inputs) {
      from = memmove(to + first, from, (l->inputs - first) * sizeof(float));
      memset(to + l->inputs, 0, (l->depth - l->inputs) * sizeof(float));
    }
    rotate_block(size, from, signs + first, to + first, &e);
  }
  return largest_of(&e);
}

const int8_t *round_row(const es_packed_layout *l, const float *signs, const char *row, void *room,
                        row_scale *scale) {
  const size_t whole = es_round_up(l->depth, BUNDLE_LANES);
  float *rotated = room, largest = rotate_row(l, signs, row, rotated), boost = 1;
  if (!(largest >= LEAST_ORDINARY && largest <= MOST_ORDINARY)) {
    boost = largest < LEAST_ORDINARY ? 1 / BOOST : BOOST;
    memcpy(rotated, row, l->inputs * sizeof(float));
    EACH_VECTOR (i, l->inputs) v_store(rotated + i, v_load(rotated + i) * v_set(1 / boost));
    largest = rotate_row(l, signs, (const char *)rotated, rotated);
  }
  const bool has_bytes = largest > 0 && largest <= FLT_MAX;
  const vreal gain = v_set(has_bytes ? LARGEST_BYTE / largest : 0);
  *scale = (row_scale){largest <= FLT_MAX ? largest / (LARGEST_BYTE * ROTATION_GAIN) : NAN, boost};
  int8_t *bytes = (int8_t *)(rotated + whole);
  if (!has_bytes) return memset(bytes, 0, whole);
  for (size_t i = 0; i < whole; i += BUNDLE_LANES) {
    vreal v[BUNDLE];
    EACH (u, BUNDLE) v[u] = v_load(rotated + i + u * LANES) * gain;
    vb_store(bytes + i, vb_round(v));
  }
  return bytes;
}

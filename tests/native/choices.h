/* What the fuzzers make of their bytes: numbers, tensors and layouts, in buffers of exact size. */
#ifndef ES_TESTS_CHOICES_H
#define ES_TESTS_CHOICES_H

#include <float.h>
#include <stdbool.h>
#include <stdlib.h>

#include "check.h"
#include "decoders/decoders.h"
#include "edgesoftmax.h"

enum { MAX_CHANNELS = 5, MAX_BLOCKS = 24 };

static const size_t type_sizes[] = {0, 8, 4, 2, 2, 1, 1, 2};

/* The fuzzer's bytes, as a stream of choices. Once they run out, every choice is 0. */
static const uint8_t *next_byte, *end_byte;

static uint64_t take(size_t bytes) {
  uint64_t value = 0;
  for (; bytes && next_byte < end_byte; bytes--) value = value << 8 | *next_byte++;
  return value;
}

/* `usual`, but now and then any number at all. */
static uint64_t mostly(uint64_t usual) { return take(1) == 255 ? take(8) : usual; }

static double mostly_real(double usual) {
  uint64_t bits;
  memcpy(&bits, &usual, sizeof bits);
  bits = mostly(bits);
  memcpy(&usual, &bits, sizeof bits);
  return usual;
}

static size_t take_size(void) { return take(2) >> (3 + take(1) % 13); }

/* A power of 10 that is mostly near 1, but may reach 10 to the `limit`. */
static double take_magnitude(double limit) {
  double unit = take(2) / 32768.0 - 1;
  return pow(10, take(1) < 224 ? 2 * unit - 1 : limit * unit);
}

/* For bulk data, which would use up the fuzzer's bytes. */
static uint64_t noise_state;

static uint32_t noise(void) {
  noise_state = noise_state * 6364136223846793005u + 1442695040888963407u;
  return noise_state >> 32;
}

static void start_choices(const uint8_t *data, size_t size) {
  next_byte = data;
  end_byte = data + size;
  noise_state = take(2);
}

static void *blocks[MAX_BLOCKS];
static size_t block_count;

/* Misaligned by `offset`, full of NaN, and freed by release_from. */
static uint8_t *allocate(size_t bytes, size_t offset) {
  CHECK(block_count < MAX_BLOCKS);
  uint8_t *block = blocks[block_count++] = malloc(bytes + offset);
  return (uint8_t *)memset(block, 0xff, bytes + offset) + offset;
}

static void release_from(size_t first) {
  while (block_count > first) free(blocks[--block_count]);
}

static bool is_quantized(es_type type) { return type >= ES_INT8; }

static double decode(es_type type, const uint8_t *data, size_t index) {
#define DECODE(name, constant, stored_type)                                                        \
  if (type == constant) {                                                                          \
    stored_type value;                                                                             \
    memcpy(&value, data + index * sizeof value, sizeof value);                                     \
    return es_decode_##name(value);                                                                \
  }
  ES_EACH_TYPE(DECODE)
  abort();
}

static void encode(es_type type, uint8_t *data, size_t index, float value) {
#define ENCODE(name, constant, stored_type)                                                        \
  if (type == constant)                                                                            \
    memcpy(data + index * sizeof(stored_type), &(stored_type){es_encode_##name(value)},            \
           sizeof(stored_type));
  ES_EACH_TYPE(ENCODE)
}

static es_tensor_info take_tensor(es_type type) {
  static const int32_t lowest[] = {-128, 0, -32768}, span[] = {256, 256, 65536};
  size_t kind = is_quantized(type) ? type - ES_INT8 : 0;
  es_tensor_info info = {.size = mostly(sizeof info), .type = mostly(type)};
  info.scale = mostly_real(take_magnitude(100));
  info.zero_point = mostly(lowest[kind] + (int32_t)take(2) % span[kind]);
  if (take(1) < 216) return info;

  info.channels = 1 + take(1) % MAX_CHANNELS;
  info.channel_stride = mostly(take_size());
  double *scales = (double *)allocate(info.channels * sizeof *scales, 0);
  int32_t *zero_points = (int32_t *)allocate(info.channels * sizeof *zero_points, 0);
  for (size_t i = 0; i < info.channels; i++) {
    scales[i] = mostly_real(take_magnitude(100));
    zero_points[i] = mostly(take(1) % 128);
  }
  info.scales = scales;
  info.zero_points = zero_points;
  return info;
}

/* Each axis runs forwards or backwards with any gap, or perhaps broadcasts, over runs of `items`.
 * Returns the items that it takes in all, and sets which is the first. */
static size_t take_layout(size_t rank, const size_t *shape, size_t items, bool may_broadcast,
                          ptrdiff_t *strides, size_t *start) {
  *start = 0;
  const size_t order = take(1) % rank;
  for (size_t i = rank; i-- > 0;) {
    const size_t axis = (i + order) % rank, last = shape[axis] ? shape[axis] - 1 : 0;
    const size_t choice = take(1) % (may_broadcast ? 6 : 5);
    const ptrdiff_t step = choice == 5 ? 0 : items * (choice == 4 ? 2 : 1);
    strides[axis] = choice == 3 ? -step : step;
    *start += choice == 3 ? last * step : 0;
    items += last * step;
  }
  return items;
}

/* Ordinary logits, of which a share become special values or the fuzzer's own bytes. */
static const uint8_t *take_values(es_type type, size_t count, bool plain) {
  static const float specials[] = {-INFINITY, -INFINITY, INFINITY, NAN, FLT_MAX, -FLT_MAX, 0, 30};
  uint8_t *data = allocate(count * type_sizes[type], take(1) % 64);
  float spread = plain ? 1 : take_magnitude(6) * (is_quantized(type) ? 1000 : 30);
  for (size_t i = 0; i < count; i++) encode(type, data, i, (int32_t)noise() * 0x1p-31f * spread);
  for (size_t changes = plain || !count ? 0 : take(1) % 16; changes--;) {
    size_t at = take(2) % count, run = 1 + take_size() * (take(1) > 200), choice = take(1) % 12;
    uint64_t bits = take(choice < 8 ? 0 : 8);
    for (; run-- && at < count; at++)
      if (choice < 8)
        encode(type, data, at, specials[choice]);
      else
        memcpy(data + at * type_sizes[type], &bits, type_sizes[type]);
  }
  return data;
}

#endif

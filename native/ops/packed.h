/* The stored format of packed weights, which docs/linear.md describes. It must never change.
 *
 * A header is followed by each output's scale, each output's sum, and the panels. A panel holds 16
 * outputs as int8_t[depth / 4][16][4]. The depth is the inputs, padded to whole blocks. */
#ifndef ES_OPS_PACKED_H
#define ES_OPS_PACKED_H

#include "runtime/types.h"

#define ES_PACKED_VERSION 1
#define ES_MAX_INPUTS 131072 /* so that 127 * 127 for each still fits an int32_t */
#define ES_PANEL_OUTPUTS 16
#define ES_STRIP_OUTPUTS 64 /* scales and sums are padded to whole strips */
#define ES_SMALLEST_BLOCK 32
#define ES_LARGEST_BLOCK 512

typedef struct es_packed_header {
  char magic[8];
  uint64_t version, outputs, inputs, zeros[4];
} es_packed_header;

/* Where the parts lie, in bytes from the header's start. */
typedef struct es_packed_layout {
  size_t outputs, inputs, depth;
  size_t scales, sums, panels, end;
} es_packed_layout;

es_status es_lay_out_weights(size_t outputs, size_t inputs, es_packed_layout *layout);

void es_write_packed_header(const es_packed_layout *layout, void *packed);

/* Checks the header, and that `bytes` is the size which it calls for. */
es_status es_read_packed_header(const void *packed, size_t bytes, es_packed_layout *layout);

/* The block that starts `left` before the depth's end. */
static inline size_t es_block_size(size_t left) {
  size_t size = ES_LARGEST_BLOCK;
  while (size > left) size /= 2;
  return size;
}

/* Whether that input changes its sign before its block is transformed. */
static inline bool es_is_negated(size_t input) {
  uint32_t h = ((uint32_t)input + 1) * 0x9e3779b1u;
  h = (h ^ h >> 15) * 0x85ebca6bu;
  return (h ^ h >> 13) * 0xc2b2ae35u >> 31;
}

#endif

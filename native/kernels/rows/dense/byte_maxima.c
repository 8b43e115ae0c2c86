/* The largest byte of each row. */
#include "bytes.h"

INLINE vbytes larger_bytes(bool is_signed, vbytes a, vbytes b) {
  return is_signed ? vb_max_signed(a, b) : vb_max(a, b);
}

INLINE uint8_t maximum_byte(bool is_signed, uint8_t flip, const uint8_t *x, size_t n) {
  const uint8_t *tail = x + n - BYTES;
  vbytes maxima = vb_load(tail) ^ flip;
  for (const uint8_t *end = x + (n - n % STRIDE); x < end; x += STRIDE) {
    vbytes v[4];
    EACH (u, 4) v[u] = vb_load(x + u * BYTES) ^ flip;
    EACH (u, 2) v[u] = larger_bytes(is_signed, v[u], v[u + 2]);
    maxima = larger_bytes(is_signed, maxima, larger_bytes(is_signed, v[0], v[1]));
  }
  for (; x < tail; x += BYTES) maxima = larger_bytes(is_signed, maxima, vb_load(x) ^ flip);
  return vb_reduce_max(is_signed ? maxima ^ 128 : maxima);
}

void find_byte_maxima(const byte_tables *t, const batch *b, const uint8_t *x, uint8_t *maxima) {
  const size_t n = b->length, rows = b->rows;
  const uint8_t flip = t->flip;
  const real offset = t->offset;
  real *staged = b->maxima;
  for (size_t r = 0; r < rows; r++, x += n) {
    const uint8_t maximum = flip == 128 ? maximum_byte(true, 0, x, n)
                            : flip == 0 ? maximum_byte(false, 0, x, n)
                                        : maximum_byte(false, flip, x, n);
    maxima[r] = maximum ^ flip;
    staged[r] = maximum - offset;
  }
}

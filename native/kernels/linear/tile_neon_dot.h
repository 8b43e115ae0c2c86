/* For NEON with dot products, and no products of matrices. */
#define FAMILY "byte_dots"
#define TILE_ROWS MOST_DOT_ROWS

#include "neon_dots.h"

INLINE void multiply_tile(size_t rows, size_t panels, tile t) {
  (void)panels, multiply_by_dots(rows, t);
}

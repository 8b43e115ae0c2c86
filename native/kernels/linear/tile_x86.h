/* The inner loop for AVX2 and AVX-512, each with or without VNNI. Their instructions multiply
 * unsigned by signed bytes. So the rows are 128 too high, and each sum starts that much too low. */
#define GRAIN 16
#define FLIP 128
#define PANEL_VECTORS (ES_PANEL_OUTPUTS / LANES)

#if LANES == 16
#define INTEGERS(word) _mm512_##word
typedef __m512i vector;
#define TILE_PANELS(rows) 4
#else
#define INTEGERS(word) _mm256_##word
typedef __m256i vector;
#define TILE_PANELS(rows) ((rows) == 1 ? 4 : (rows) == 2 ? 2 : 1)
#endif

/* In the instruction's own type, or gcc copies each sum at each step. */
typedef int32_t vsums __attribute__((vector_size(sizeof(vector))));

#ifdef ES_BYTE_DOTS
#define FAMILY "byte_dots"
#define TILE_ROWS 6

INLINE vsums add_products(vsums sums, vector inputs, vector weights) {
#if LANES == 16
  return (vsums)_mm512_dpbusd_epi32((vector)sums, inputs, weights);
#else
  return (vsums)_mm256_dpbusd_avx_epi32((vector)sums, inputs, weights);
#endif
}

#else
#define FAMILY "byte_pairs"
#define TILE_ROWS 5 /* since a product and the ones each take a register */

/* The first instruction saturates at 16 bits, which the packed weights' limit on pairs rules out.
 */
INLINE vsums add_products(vsums sums, vector inputs, vector weights) {
  const vector pairs = INTEGERS(maddubs_epi16)(inputs, weights);
  return (vsums)INTEGERS(add_epi32)((vector)sums,
                                    INTEGERS(madd_epi16)(pairs, INTEGERS(set1_epi16)(1)));
}
#endif

INLINE void multiply_tile(size_t rows, size_t panels, tile t) {
  const size_t vectors = panels * PANEL_VECTORS, panel_bytes = ES_PANEL_OUTPUTS * t.depth;
  vsums sums[TILE_ROWS][4 * PANEL_VECTORS];
  EACH (v, vectors) {
    const vbits start = -(v_bits(v_load(t.weight_sums + v * sizeof(vector))) * FLIP);
    EACH (r, rows) sums[r][v] = (vsums)start;
  }
  for (const int8_t *end = t.weights + panel_bytes; t.weights < end;) {
    EACH (step, GRAIN / 4) {
      vector weights[4 * PANEL_VECTORS];
      prefetch(t.ahead + step * STEP_BYTES);
      EACH (v, vectors)
        weights[v] =
            (vector)v_load(t.weights + step * STEP_BYTES + v / PANEL_VECTORS * panel_bytes +
                           v % PANEL_VECTORS * sizeof(vector));
      EACH (r, rows) {
        int32_t four;
        memcpy(&four, t.rows + r * GRAIN + 4 * step, sizeof four);
        EACH (v, vectors) {
          sums[r][v] = add_products(sums[r][v], INTEGERS(set1_epi32)(four), weights[v]);
          IN_REGISTER(sums[r][v]);
        }
      }
    }
    t.rows += TILE_ROWS * GRAIN;
    t.weights += GRAIN * ES_PANEL_OUTPUTS;
    t.ahead += GRAIN * ES_PANEL_OUTPUTS;
  }
  EACH (r, rows)
    EACH (v, vectors) v_store(t.sums + r * ES_STRIP_OUTPUTS + v * LANES, (vreal)sums[r][v]);
}

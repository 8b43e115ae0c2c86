/* The inner loop for AVX2 and AVX-512, each with or without VNNI. Their instructions multiply
 * unsigned by signed bytes. So the rows are 128 too high, and each sum starts that much too low. */
#define GRAIN 16
#define FLIP 128
#define PANEL_VECTORS (ES_PANEL_OUTPUTS / LANES)

/* As many as the registers have sums for. */
#define TILE_PANELS(rows) (LANES == 16 || (rows) == 1 ? 4 : (rows) == 2 ? 2 : 1)

#ifdef ES_BYTE_DOTS
#define FAMILY "byte_dots"
#define TILE_ROWS 6
#define add_products v_dot

#else
#define FAMILY "byte_pairs"
#define TILE_ROWS 4 /* with more, the products and the ones that join their pairs would spill */

/* The packed weights' limit on pairs keeps this from saturating. */
INLINE vdots add_products(vbits inputs, vbits weights, vdots sums) {
  return sums + v_join_pairs(v_dot_pairs(inputs, weights, (vpairs){0}));
}
#endif

INLINE void multiply_tile(size_t rows, size_t panels, tile t) {
  const size_t vectors = panels * PANEL_VECTORS, panel_bytes = ES_PANEL_OUTPUTS * t.depth;
  vdots sums[TILE_ROWS][4 * PANEL_VECTORS];
  EACH (v, vectors) {
    const vbits start = -(v_bits(v_load(t.weight_sums + v * sizeof(vbits))) * FLIP);
    EACH (r, rows) sums[r][v] = (vdots)start;
  }
  for (const int8_t *end = t.weights + panel_bytes; t.weights < end;) {
    EACH (step, GRAIN / 4) {
      const int8_t *line = t.weights + step * STEP_BYTES;
      vbits weights[4 * PANEL_VECTORS];
      prefetch(t.ahead + step * STEP_BYTES);
      EACH (v, vectors)
        weights[v] = v_bits(
            v_load(line + v / PANEL_VECTORS * panel_bytes + v % PANEL_VECTORS * sizeof(vbits)));
      EACH (r, rows) {
        uint32_t four;
        memcpy(&four, t.rows + r * GRAIN + 4 * step, sizeof four);
        EACH (v, vectors) {
          sums[r][v] = add_products((vbits){0} + four, weights[v], sums[r][v]);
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

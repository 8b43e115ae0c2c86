/* The inner loop in plain C. It defines the sums that all the others give. */
#define FAMILY "bytes"
#define TILE_ROWS 2
#define GRAIN 4
#define FLIP 0
#define TILE_PANELS(rows) 1

/* Each row's four inputs are repeated, so that a compiler can make vectors of the loop. */
INLINE void multiply_tile(size_t rows, size_t panels, tile t) {
  (void)panels;
  int32_t parts[TILE_ROWS][STEP_BYTES] = {{0}};
  for (size_t i = 0; i < t.depth; i += 4, t.weights += STEP_BYTES)
    EACH (r, rows) {
      int8_t repeated[STEP_BYTES];
      EACH (j, ES_PANEL_OUTPUTS) memcpy(repeated + 4 * j, t.rows + i * TILE_ROWS + r * GRAIN, 4);
      for (size_t j = 0; j < STEP_BYTES; j++) parts[r][j] += (int16_t)(repeated[j] * t.weights[j]);
    }
  EACH (r, rows)
    for (size_t j = 0; j < ES_PANEL_OUTPUTS; j++) {
      const int32_t *four = parts[r] + 4 * j;
      t.sums[r * ES_STRIP_OUTPUTS + j] = four[0] + four[1] + four[2] + four[3];
    }
}

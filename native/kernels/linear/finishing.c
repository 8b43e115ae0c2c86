/* From integer sums to results: the scales, the bias, the activation and the residual. */
#include "activations.h"
#include "tile.h"

#define STRIP_BYTES (ES_STRIP_OUTPUTS * sizeof(float))

/* A strip of each operand. Those of the result and the residual go on for each row. */
typedef struct strips {
  const char *scales, *bias, *residual;
  char *result;
  size_t pitch;
} strips;

INLINE void finish_with(es_activation activation, bool has_residual, strips s, size_t rows,
                        const row_scale *scales, strip_sums *sums) {
  for (size_t row = 0; row < rows; row++) {
    const vreal step = v_set(scales[row].step), boost = v_set(scales[row].boost);
    /* The rows lie too far apart for the hardware to see the next strip coming. */
    EACH (line, STRIP_BYTES / ES_ALIGNMENT) {
      const size_t next = row * s.pitch + STRIP_BYTES + line * ES_ALIGNMENT;
      prefetch((uintptr_t)s.result + next);
      if (has_residual) prefetch((uintptr_t)s.residual + next);
    }
    for (size_t i = 0; i < ES_STRIP_OUTPUTS; i += BUNDLE_LANES) {
      vreal y[BUNDLE];
      EACH (u, BUNDLE) {
        const size_t at = (i + u * LANES) * sizeof(float);
        const vreal sum = v_from_signed(v_bits(v_load((const char *)sums[row] + at)));
        y[u] = v_fma(sum * step * v_load(s.scales + at), boost, v_load(s.bias + at));
      }
      activate(activation, y);
      const size_t at = row * s.pitch + i * sizeof(float);
      if (has_residual)
        EACH (u, BUNDLE) y[u] += v_load(s.residual + at + u * sizeof(vreal));
      EACH (u, BUNDLE) v_store(s.result + at + u * sizeof(vreal), y[u]);
    }
  }
}

static void finish(es_activation activation, strips s, size_t rows, const row_scale *scales,
                   strip_sums *sums) {
  switch (activation) {
#define FINISH(constant)                                                                           \
  case constant: finish_with(constant, s.residual, s, rows, scales, sums); break;
    FINISH(ES_NO_ACTIVATION) FINISH(ES_RELU) FINISH(ES_GELU) FINISH(ES_GELU_TANH) FINISH(ES_SILU)
  }
}

void finish_rows(const es_job *job, size_t row, size_t rows, size_t output, const row_scale *scales,
                 strip_sums *sums) {
  static const float no_bias[ES_STRIP_OUTPUTS];
  const es_linear_parameters *p = es_linear_of(job->plan);
  const es_activation activation = job->plan->descriptor.activation;
  const char *bias = es_optional_data(job, ES_BIAS), *residual = es_optional_data(job, ES_RESIDUAL);
  const size_t pitch = p->layout.outputs * sizeof(float), start = output * sizeof(float);
  const strips s = {.scales = p->packed + p->layout.scales + start,
                    .bias = bias ? bias + start : (const char *)no_bias,
                    .residual = residual ? residual + row * pitch + start : NULL,
                    .result = (char *)job->output + row * pitch + start,
                    .pitch = pitch};
  const size_t bytes = pitch - start;
  if (bytes >= STRIP_BYTES) {
    finish(activation, s, rows, scales, sums);
    return;
  }

  /* The last strip is short, so it goes through whole ones. */
  char whole_bias[STRIP_BYTES] = {0}, whole[STRIP_BYTES] = {0};
  memcpy(whole_bias, s.bias, bytes);
  for (size_t i = 0; i < rows; i++) {
    if (residual) memcpy(whole, s.residual + i * pitch, bytes);
    finish(activation, (strips){s.scales, whole_bias, residual ? whole : NULL, whole, 0}, 1,
           scales + i, sums + i);
    memcpy(s.result + i * pitch, whole, bytes);
  }
}

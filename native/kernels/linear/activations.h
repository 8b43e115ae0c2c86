/* The activations. All but ReLU are y * sigmoid(y * p(y * y)), each with its own polynomial p. */
#ifndef ES_KERNELS_LINEAR_ACTIVATIONS_H
#define ES_KERNELS_LINEAR_ACTIVATIONS_H

#include "edgesoftmax.h"
#include "kernels/maths.h"

/* Highest power first. tools/gelu_coefficients.py prints the first, which is off by at most 2.5e-5.
 */
static const float gelu_coefficients[] = {-0.000703033749f, 0.0740112932f, 1.59501577f};
static const float gelu_tanh_coefficients[] = {0.0713548163f, 1.59576912f};

/* Further out, the fitted polynomial would turn round. Here the sigmoid is 0 or 1 within 1e-11. */
#define GELU_LARGEST_SQUARE 50
/* From here on, 1 + exp is exp itself. */
#define LARGEST_EXPONENT 20

INLINE vreal exponent_of(es_activation activation, vreal y) {
  const float *c = activation == ES_GELU ? gelu_coefficients : gelu_tanh_coefficients;
  if (activation == ES_SILU) return y;
  if (activation == ES_GELU_TANH) return y * v_fma(y * y, v_set(c[0]), v_set(c[1]));
  const vreal square = v_min(v_set(GELU_LARGEST_SQUARE), y * y);
  return y * v_fma(v_fma(square, v_set(c[0]), v_set(c[1])), square, v_set(c[2]));
}

/* NaN stays NaN. Far from 0, the result is exactly 0 or y. */
INLINE void activate(es_activation activation, vreal y[BUNDLE]) {
  if (activation == ES_RELU)
    EACH (i, BUNDLE) y[i] = v_max(v_set(0), y[i]);
  if (activation == ES_NO_ACTIVATION || activation == ES_RELU) return;
  vreal odds[BUNDLE];
  EACH (i, BUNDLE) odds[i] = v_min(v_set(LARGEST_EXPONENT), exponent_of(activation, y[i]));
  v_exp_each(BUNDLE, odds, make_exp_gain(1));
  EACH (i, BUNDLE) y[i] *= odds[i] / (odds[i] + v_set(1));
}

#endif

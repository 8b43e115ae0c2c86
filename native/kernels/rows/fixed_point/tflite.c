/* What the kernels of ES_MODE_TFLITE share for planning. */
#include "tflite.h"

#include <math.h>

/* Past these, only the maxima of a row count, and the products would leave float32. */
#define LARGEST_SCALE 1e38
#define LARGEST_GAIN 0x1p20

#define SCALE_TOLERANCE 1e-3

double es_tflite_gain(const es_plan *plan) {
  float scale = (float)(plan->input.scale < LARGEST_SCALE ? plan->input.scale : LARGEST_SCALE);
  double gain = fabs((float)plan->descriptor.beta) * scale;
  return gain < LARGEST_GAIN ? gain : LARGEST_GAIN;
}

bool es_tflite_matches(const es_plan *plan, es_op op, double scale, int32_t zero_point) {
  const es_tensor_info *out = &plan->output;
  return plan->descriptor.op == op && !plan->descriptor.groups && !plan->input.channels &&
         !out->channels && !es_has_bias(plan) && out->zero_point == zero_point &&
         fabs(out->scale - scale) <= SCALE_TOLERANCE * scale;
}

es_multiplier es_multiplier_of(double factor) {
  int exponent = 0; /* found without frexp, which would cost a small build more than this does */
  for (; factor >= 1; factor *= 0.5) exponent++;
  for (; factor < 0.5 && exponent >= -32; factor *= 2) exponent--;
  uint32_t mantissa = (uint32_t)(factor * 0x1p31 + 0.5);
  if (mantissa > INT32_MAX) {
    mantissa /= 2;
    exponent++;
  }
  return exponent < -31 ? (es_multiplier){0, 0} : (es_multiplier){(int32_t)mantissa, exponent};
}

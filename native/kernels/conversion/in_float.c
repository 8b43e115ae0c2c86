/* Conversions between float32 and steps of one scale, with the bits that doubles would give. */
#include "conversion.h"

/* With a tail, fused multiply-adds carry twice a float's digits. */
typedef struct factor {
  vreal head, tail;
} factor;

INLINE factor split(double value) {
  return (factor){v_set((real)value), v_set((real)(value - (real)value))};
}

INLINE vreal v_times(vreal v, factor f) { return v_fma(v, f.head, v * f.tail); }

/* Whether v_times rounds as doubles do, for each difference of two bytes. It nearly always does. */
static bool dequantizes_bytes(double scale) {
  real found[256];
  EACH_VECTOR (i, 256) v_store(found + i, v_times(v_set((real)i) + v_lane_numbers(), split(scale)));
  int differences = 0;
  for (int i = 0; i < 256; i++) differences += found[i] != (real)dequantized(i, scale, 0);
  return !differences;
}

/* Within these scales no tail is denormal. */
static bool accepts(const es_plan *plan, es_needs *needs) {
  (void)needs;
  const es_op op = plan->descriptor.op;
  const es_tensor_info *steps = op == ES_DEQUANTIZE ? &plan->input : &plan->output;
  if (plan->input.type == ES_FLOAT64 || plan->output.type == ES_FLOAT64) return false;
  if (steps->channels || steps->scale < 1e-20 || steps->scale > 1e20) return false;
  if ((real)steps->scale == steps->scale) return true;
  if (op == ES_QUANTIZE) return !es_divides_in_float32(plan);
  return es_type_size(steps->type) == 1 && dequantizes_bytes(steps->scale);
}

static void dequantize_singly(const es_job *job, size_t first, size_t end) {
  const es_tensor_info *info = &job->plan->input;
  for (size_t i = first; i < end; i++)
    store_as(REAL_TYPE, job->output, i,
             (real)dequantized(load_as(info->type, job->input, i), info->scale, info->zero_point));
}

INLINE void dequantize(es_type type, const es_job *job) {
  const es_tensor_info info = job->plan->input;
  const size_t count = es_element_count(job);
  const factor scale = split(info.scale);
  const vreal zero = v_set((real)info.zero_point);
  const void *from = job->input;
  real *to = job->output;
  /* The stores set the pace, and those that cross a cache line take twice as long. */
  size_t i = es_min(count, -(uintptr_t)to % sizeof(vreal) / sizeof(real));
  dequantize_singly(job, 0, i);
  for (; i + BUNDLE_LANES <= count; i += BUNDLE_LANES)
    EACH (u, BUNDLE)
      v_store(to + i + u * LANES, v_times(v_load_as(type, from, i + u * LANES) - zero, scale));
  dequantize_singly(job, i, count);
}

static void quantize_singly(const es_job *job, size_t first, size_t end) {
  const es_tensor_info *info = &job->plan->output;
  const bool in_float32 = es_divides_in_float32(job->plan);
  for (size_t i = first; i < end; i++)
    store_as(
        info->type, job->output, i,
        quantized(load_as(REAL_TYPE, job->input, i), info->scale, info->zero_point, in_float32));
}

/* Whether any bit is set among those in which two near integers' sums with ROUNDER would differ. */
INLINE bool v_any_difference(vbits differences) {
  return v_any(v_less(v_set(0), v_from_counts(differences & 0xffff)));
}

/* Of the lanes that do not saturate. Far out, as at a mask's fill, two products always differ. */
INLINE bool any_counts(const vbits differences[BUNDLE], const vreal steps[BUNDLE]) {
  vbits counted = {0};
  EACH (u, BUNDLE)
    counted |=
        v_bits(v_clear(v_less(v_set(0x1p32f), steps[u] * steps[u]), v_from_bits(differences[u])));
  return v_any_difference(counted);
}

/* A quotient in double lies between two products in float. Where those have the same nearest
 * integer, so has it. */
INLINE void quantize(es_type type, bool in_float32, const es_job *job) {
  const es_tensor_info info = job->plan->output;
  const size_t count = es_element_count(job);
  const vreal low = v_set((real)((1 - 0x1p-23) / info.scale)),
              high = v_set((real)((1 + 0x1p-23) / info.scale));
  const vreal scale = v_set((real)info.scale), rounder = v_set(ROUNDER),
              origin = v_set(ROUNDER - (real)info.zero_point);
  const real *from = job->input;
  void *to = job->output;
  size_t i = 0;
  while (i + BUNDLE_LANES <= count) {
    for (; i + BUNDLE_LANES <= count; i += BUNDLE_LANES) {
      vreal steps[BUNDLE];
      vbits differences[BUNDLE], all = {0};
      EACH (u, BUNDLE) {
        const vreal x = v_load(from + i + u * LANES);
        const vreal rounded = in_float32 ? x / scale + rounder : v_fma(x, low, rounder);
        all |= differences[u] = v_bits(rounded) ^ v_bits(v_fma(x, high, rounder));
        steps[u] = rounded - origin;
      }
      if (!in_float32 && v_any_difference(all) && any_counts(differences, steps)) break;
      v_store_bundle_as(type, to, i, steps);
    }
    const size_t end = es_min(i + BUNDLE_LANES, count);
    quantize_singly(job, i, end);
    i = end;
  }
  quantize_singly(job, i, count);
}

static void run(const es_job *job) {
  const es_plan *plan = job->plan;
  if (plan->descriptor.op == ES_DEQUANTIZE)
    WITH_QUANTIZED(plan->input.type, dequantize, job);
  else if (es_divides_in_float32(plan))
    WITH_QUANTIZED(plan->output.type, quantize, true, job);
  else
    WITH_QUANTIZED(plan->output.type, quantize, false, job);
}

static const es_kernel in_float = {.family = "in_float", .accepts = accepts, .run = run};

const es_kernel *const ES_KERNELS(conversion)[] = {&in_float, NULL};

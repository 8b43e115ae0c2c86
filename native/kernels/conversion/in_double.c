/* Any conversion, by the definitions' own arithmetic. */
#include "conversion.h"
#include "kernels/channels.h"

/* Elements that each have the next scale and zero point or, without `stepping`, all have the same.
 */
typedef struct run_of_steps {
  size_t first, count;
  const double *scales;
  const int32_t *zero_points;
  bool stepping;
} run_of_steps;

INLINE vreal v_load_integers(const int32_t *p) {
  real lanes[LANES];
  for (size_t i = 0; i < LANES; i++) lanes[i] = p[i];
  return v_load(lanes);
}

/* Ties go to even. What is too large for this stays large enough to saturate. */
INLINE vreal v_nearest(vreal v) { return (v + v_set(ROUNDER)) - v_set(ROUNDER); }

INLINE vreal v_to_float32(vreal v) {
  float lanes[LANES];
  v_store_as(ES_FLOAT32, lanes, 0, v);
  return v_load_as(ES_FLOAT32, lanes, 0);
}

INLINE void convert_run(es_type steps, es_type reals, bool quantizes, const es_job *job,
                        run_of_steps run) {
  const bool in_float32 = es_divides_in_float32(job->plan);
  const void *from = job->input;
  void *to = job->output;
  vreal scale = v_set(*run.scales), zero = v_set(*run.zero_points);
  size_t i = 0;
  for (; i + LANES <= run.count; i += LANES) {
    const size_t at = run.first + i;
    if (run.stepping) scale = v_load(run.scales + i), zero = v_load_integers(run.zero_points + i);
    if (quantizes) {
      const vreal quotient = v_load_as(reals, from, at) / scale;
      v_store_as(steps, to, at, v_nearest(in_float32 ? v_to_float32(quotient) : quotient) + zero);
    } else {
      v_store_as(reals, to, at, (v_load_as(steps, from, at) - zero) * scale);
    }
  }
  for (; i < run.count; i++) {
    const size_t at = run.first + i, channel = run.stepping ? i : 0;
    if (quantizes)
      store_as(steps, to, at,
               quantized(load_as(reals, from, at), run.scales[channel], run.zero_points[channel],
                         in_float32));
    else
      store_as(
          reals, to, at,
          dequantized(load_as(steps, from, at), run.scales[channel], run.zero_points[channel]));
  }
}

INLINE void convert(es_type steps, es_type reals, bool quantizes, const es_job *job) {
  const size_t count = es_element_count(job);
  es_tensor_info info = quantizes ? job->plan->output : job->plan->input;
  if (!info.channels) { /* the same as one channel */
    info.channels = 1, info.channel_stride = count + 1;
    info.scales = &info.scale, info.zero_points = &info.zero_point;
  }
  EACH_CHANNEL_RUN (run, &info, 0, count)
    convert_run(steps, reals, quantizes, job,
                (run_of_steps){run.done, run.count, info.scales + run.channel,
                               info.zero_points + run.channel, info.channel_stride == 1});
}

static void run(const es_job *job) {
  const es_type in = job->plan->input.type, out = job->plan->output.type;
  if (in == ES_FLOAT32) WITH_QUANTIZED(out, convert, ES_FLOAT32, true, job);
  if (in == ES_FLOAT64) WITH_QUANTIZED(out, convert, ES_FLOAT64, true, job);
  if (out == ES_FLOAT32) WITH_QUANTIZED(in, convert, ES_FLOAT32, false, job);
  if (out == ES_FLOAT64) WITH_QUANTIZED(in, convert, ES_FLOAT64, false, job);
}

static bool accepts(const es_plan *plan, es_needs *needs) { return (void)plan, (void)needs, true; }

static const es_kernel in_double = {.family = "in_double", .accepts = accepts, .run = run};

const es_kernel *const ES_KERNELS(conversion)[] = {&in_double, NULL};

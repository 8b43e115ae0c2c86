/* Both norms, in two passes over a row. The first sums the differences from a guess at the mean,
 * and their squares. Those differences are exact where the mean is far larger than the deviation.
 */
#include "kernels/kernels.h"
#include "kernels/maths.h"
#include "ops/float_rows.h"
#include "simd/storage.h"

/* Outside these, a square may have overflowed or been flushed, so the row is done in double. */
#define LEAST_VARIANCE 0x1p-90
#define MOST_VARIANCE 0x1p90
/* Likewise after this many guesses. The first is 0, and the second nearly always does. */
#define MOST_GUESSES 3

typedef struct row {
  const char *x, *factors, *bias;
  char *y;
  size_t length;
} row;

/* The mean of the differences from a guess, and that of their squares. */
typedef struct moments {
  double first, second;
} moments;

INLINE vreal load_at(const char *floats, size_t i) { return v_load(floats + i * sizeof(float)); }

INLINE moments measure(bool centres, const char *x, size_t length, float guess) {
  const vreal shift = v_set(guess);
  vsum sum = {0}, squares = {0};
  size_t i = 0;
  while (i + LANES <= length) {
    vreal sums[BUNDLE] = {0}, products[BUNDLE] = {0};
    const size_t end = es_min(length, i + CHAIN_LENGTH * BUNDLE_LANES);
    for (; i + BUNDLE_LANES <= end; i += BUNDLE_LANES)
      EACH (u, BUNDLE) {
        const vreal d = centres ? load_at(x, i + u * LANES) - shift : load_at(x, i + u * LANES);
        sums[u] += d;
        products[u] = v_fma(d, d, products[u]);
      }
    for (; i + LANES <= end; i += LANES) {
      const vreal d = load_at(x, i) - shift;
      sums[0] += d;
      products[0] = v_fma(d, d, products[0]);
    }
    sum = v_sum_add(sum, v_add_each(BUNDLE, sums));
    squares = v_sum_add(squares, v_add_each(BUNDLE, products));
  }
  moments m = {v_reduce_sum(sum.total), v_reduce_sum(squares.total)};
  for (; i < length; i++) {
    const double d = load_as(ES_FLOAT32, x, i) - guess;
    m.first += d;
    m.second += d * d;
  }
  const double share = 1 / (double)length;
  return (moments){centres ? m.first * share : 0, m.second * share};
}

static void normalise_in_double(bool centres, row r, double epsilon) {
  const double guess = centres ? load_as(ES_FLOAT32, r.x, 0) : 0, count = (double)r.length;
  double offset = 0, variance = 0;
  for (size_t i = 0; centres && i < r.length; i++) offset += load_as(ES_FLOAT32, r.x, i) - guess;
  offset /= count;
  for (size_t i = 0; i < r.length; i++) {
    const double d = load_as(ES_FLOAT32, r.x, i) - guess - offset;
    variance += d * d;
  }
  variance = variance / count + epsilon;
  const double gain = !isfinite(variance) ? NAN : variance ? 1 / sqrt(variance) : 0;
  for (size_t i = 0; i < r.length; i++) {
    double y = (load_as(ES_FLOAT32, r.x, i) - guess - offset) * gain;
    if (r.factors) y *= load_as(ES_FLOAT32, r.factors, i);
    if (r.bias) y += load_as(ES_FLOAT32, r.bias, i);
    store_as(ES_FLOAT32, r.y, i, (float)y);
  }
}

/* The mean is `guess` and a small offset, which `start` takes out. */
typedef struct scaling {
  vreal guess, gain, start;
} scaling;

INLINE vreal result_at(bool centres, bool has_factors, bool has_bias, row r, scaling s, size_t i) {
  const vreal x = load_at(r.x, i), y = centres ? v_fma(x - s.guess, s.gain, s.start) : x * s.gain;
  if (has_factors && has_bias) return v_fma(y, load_at(r.factors, i), load_at(r.bias, i));
  return has_factors ? y * load_at(r.factors, i) : has_bias ? y + load_at(r.bias, i) : y;
}

INLINE void write_row(bool centres, bool has_factors, bool has_bias, row r, scaling s) {
  /* The last vector may overlap the one before it, so it is read before any is written. */
  const size_t last = r.length - LANES;
  const vreal end = result_at(centres, has_factors, has_bias, r, s, last);
  size_t i = 0;
  for (; i + BUNDLE_LANES <= r.length; i += BUNDLE_LANES) {
    vreal y[BUNDLE];
    EACH (u, BUNDLE) y[u] = result_at(centres, has_factors, has_bias, r, s, i + u * LANES);
    EACH (u, BUNDLE) v_store_as(ES_FLOAT32, r.y, i + u * LANES, y[u]);
  }
  for (; LANES > 1 && i < last; i += LANES)
    v_store_as(ES_FLOAT32, r.y, i, result_at(centres, has_factors, has_bias, r, s, i));
  v_store_as(ES_FLOAT32, r.y, last, end);
}

/* False if the row needs doubles. */
INLINE bool normalise(bool centres, row r, double epsilon) {
  if (r.length < LANES) return false;
  float guess = 0;
  moments m;
  /* A guess that is off by half a deviation would cost digits, so the mean takes its place. */
  for (size_t tries = 0;; guess += (float)m.first) {
    m = measure(centres, r.x, r.length, guess);
    if (!(5 * m.first * m.first > m.second)) break;
    if (++tries == MOST_GUESSES) return false;
  }
  const double variance = m.second - m.first * m.first + epsilon;
  if (!(variance >= LEAST_VARIANCE && variance <= MOST_VARIANCE)) return false;
  const double gain = 1 / sqrt(variance);
  const scaling s = {v_set(guess), v_set((float)gain), v_set((float)(-m.first * gain))};
  if (centres && r.bias)
    r.factors ? write_row(true, true, true, r, s) : write_row(true, false, true, r, s);
  else
    r.factors ? write_row(centres, true, false, r, s) : write_row(centres, false, false, r, s);
  return true;
}

static void run_rows(const es_job *job, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const es_descriptor *d = &job->plan->descriptor;
  const bool centres = d->op == ES_LAYER_NORM;
  row r = {.factors = es_optional_data(job, ES_FACTORS),
           .bias = es_optional_data(job, ES_BIAS),
           .length = d->length};
  for (size_t i = first; i < end; i++) {
    r.x = (const char *)job->input + i * r.length * sizeof(float);
    r.y = (char *)job->output + i * r.length * sizeof(float);
    if (!(centres ? normalise(true, r, d->epsilon) : normalise(false, r, d->epsilon)))
      normalise_in_double(centres, r, d->epsilon);
  }
}

static bool accepts(const es_plan *plan, es_needs *needs) { return (void)plan, (void)needs, true; }

static void run(const es_job *job) {
  es_parallel(job, run_rows, job->outer, es_divide_up(job->plan->descriptor.length, 2));
}

static const es_kernel rows = {"rows", false, accepts, NULL, run};

const es_kernel *const ES_KERNELS(norm)[] = {&rows, NULL};

/* The ranges at which a chain's nodes saturate, as attention's two clamps. A converter drops a RELU
 * or a clip where a tensor's range can do its work, so no range may be lost. */
#include "fusion.h"

typedef struct range {
  double low, high;
  double step; /* between the stored values; 0 for floats */
} range;

static const range unlimited = {-INFINITY, INFINITY, 0};

static range range_of(const tfl_tensor *t) {
  if (!es_holds_steps(t)) return unlimited;
  const double lowest = t->type == TFL_UINT8  ? 0
                        : t->type == TFL_INT8 ? INT8_MIN
                                              : INT16_MIN,
               highest = t->type == TFL_UINT8 ? UINT8_MAX : -lowest - 1;
  return (range){(lowest - t->zero_point) * t->scale, (highest - t->zero_point) * t->scale,
                 t->scale};
}

static range scaled(range r, double factor) {
  const double low = r.low * factor, high = r.high * factor;
  return (range){fmin(low, high), fmax(low, high), r.step * fabs(factor)};
}

/* What becomes of `r` in a clamp to `limits`. Two clamps in a row are one to this range. */
static range clamped(range r, range limits) {
  return (range){fmin(fmax(r.low, limits.low), limits.high),
                 fmin(fmax(r.high, limits.low), limits.high), 0};
}

/* Whether the limits cut off more than a step. Up to that much is rounding: a converter moves the
 * ends of each range by up to half a step, so that 0 falls on one. */
static bool passes(range r, range limits) {
  const double slack = 1.01 * limits.step;
  return r.low < limits.low - slack || r.high > limits.high + slack;
}

static range activation_of(const es_step *step) {
  static const range ranges[TFL_ACTIVATIONS] = {
      {-INFINITY, INFINITY, 0}, {0, INFINITY, 0}, {-1, 1, 0}, {0, 6, 0}};
  return ranges[step->activation];
}

static range output_range(const es_graph *graph, const es_operator *op) {
  return range_of(es_tensor_at(graph, es_output(op)));
}

bool es_scale_saturates(const es_graph *graph, const es_step *step, int source) {
  const range reach = scaled(range_of(es_tensor_at(graph, source)), step->number);
  return passes(reach, output_range(graph, step->op)) || passes(reach, activation_of(step));
}

/* The walk from the first product to the softmax. Its ranges are in the units of z. */
typedef struct walk {
  range products, scores; /* the two clamps so far */
  range reach;            /* of the values at this point */
  double to_z;            /* the product of the scales that are still to come */
  double softmax_beta;
  bool has_bias;
  bool scores_saturate; /* whether `scores` does more than rounding would */
} walk;

static void add_clamp(walk *w, range limits) {
  limits = scaled(limits, w->to_z);
  /* A step that a mask has stretched may hide a clip, so there nothing passes for rounding. */
  if (limits.step * w->softmax_beta > 1) limits.step = 0;
  w->scores_saturate |= w->has_bias && passes(w->reach, limits);
  range *clamp = w->has_bias ? &w->scores : &w->products;
  *clamp = clamped(*clamp, limits);
  w->reach = clamped(w->reach, limits);
}

/* For an addend, or a fill's constant. False if the clamp so far cannot move behind it. */
static bool add_bias(walk *w, const es_graph *graph, const es_step *step) {
  const double fill = step->number * w->to_z;
  if (step->kind == ES_ADD || fill < w->scores.low || fill > w->scores.high) {
    if (w->scores_saturate) return false;
    w->scores = unlimited;
  }
  w->has_bias = true;
  if (step->kind == ES_FILL) {
    w->reach = (range){fmin(w->reach.low, fill), fmax(w->reach.high, fill), 0};
  } else {
    const range addend =
        scaled(range_of(es_tensor_at(graph, step->tensor)), step->number * w->to_z);
    w->reach = (range){w->reach.low + addend.low, w->reach.high + addend.high, 0};
  }
  return true;
}

/* A SELECT copies stored integers, whatever they stand for. */
static bool mixes_quantizations(const es_graph *graph, const es_operator *select) {
  const tfl_tensor *output = es_tensor_at(graph, es_output(select));
  return !es_are_stored_alike(es_tensor_at(graph, es_input(select, 1)), output) ||
         !es_are_stored_alike(es_tensor_at(graph, es_input(select, 2)), output);
}

/* Attention can clamp only a row's largest weight, and no other can pass a half. */
static bool limit_weights(const es_graph *graph, const es_step *softmax, const es_step *end,
                          es_chain_rules *rules) {
  range weights = {0, 1, 0};
  for (const es_step *step = softmax; step < end; step++) {
    const range limits = output_range(graph, step->op);
    if (passes((range){0, 1, 0}, limits)) weights = clamped(weights, limits);
    if (limits.step) rules->clears_nans = true; /* no integer holds a NaN */
  }
  if (weights.high < 1) rules->weight_high = weights.high;
  return weights.low == 0 && weights.high >= 0.5;
}

const char *es_find_ranges(const es_graph *graph, es_fusion *fusion) {
  const es_path *path = &fusion->paths[ES_SCORES];
  const es_step *softmax = path->steps, *const end = path->steps + path->size;
  walk w = {unlimited, unlimited, unlimited, 1, fusion->rules.softmax_beta, false, false};
  while (softmax->op->code != TFL_SOFTMAX) softmax++;
  if (!limit_weights(graph, softmax, end, &fusion->rules)) return "its weights saturate below 0.5";

  const es_operator *op = fusion->products[0];
  for (const es_step *step = path->steps;; op = step++->op) {
    w.to_z = 1;
    for (const es_step *later = step; later <= softmax; later++)
      if (later->kind == ES_SCALE) w.to_z *= later->number;
    if (step > path->steps) add_clamp(&w, activation_of(step - 1));
    add_clamp(&w, output_range(graph, op));
    if (step == softmax) break;
    if (step->kind == ES_FILL && mixes_quantizations(graph, step->op))
      return "a SELECT of its scores has tensors of different scales or zero points";
    if ((step->kind == ES_ADD || step->kind == ES_FILL) && !add_bias(&w, graph, step))
      return "its scores can saturate between two masks or biases";
  }
  if (w.products.low == w.products.high || w.scores.low == w.scores.high)
    return "its scores saturate to a single value";
  fusion->rules.product_low = w.products.low, fusion->rules.product_high = w.products.high;
  fusion->rules.score_low = w.scores.low, fusion->rules.score_high = w.scores.high;
  return NULL;
}

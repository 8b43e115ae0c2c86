/* The attention kernels. They differ in the products that tiles use. */
#include "runtime/isa.h"
#include "tile.h"

/* In units of `gain`. A finite limit stays finite. */
static real limit_of(double limit, double gain) {
  return (real)(isinf(limit) ? limit : fmax(-REAL_MAX, fmin(limit / gain, REAL_MAX)));
}

static chain_rules rules_of(const es_plan *plan, double score_gain) {
  const es_chain_rules *r = &plan->rules;
  if (!r->size) return (chain_rules){0};
  double low = r->product_low, high = r->product_high;
  if (!es_has_bias(plan)) { /* two clamps in a row are one */
    low = fmin(fmax(low, r->score_low), r->score_high);
    high = fmin(fmax(high, r->score_low), r->score_high);
  }
  return (chain_rules){.apply = true,
                       .clears_nans = r->clears_nans,
                       .weight_high = (real)r->weight_high,
                       .products = {limit_of(low, score_gain), limit_of(high, score_gain)},
                       .scores = {limit_of(r->score_low, 1), limit_of(r->score_high, 1)}};
}

static constants constants_of(const es_plan *plan) {
  const es_descriptor *d = &plan->descriptor;
  const double whole = d->beta ? fabs(d->beta) * plan->input.scale * plan->keys.scale : 1;
  const bool integers = es_is_quantized(plan->input.type) && es_is_quantized(plan->keys.type);
  const double power = integers || whole >= 1 ? 1 : ldexp(1, ilogb(whole)),
               score_gain = whole / power;
  const double gain = (es_has_bias(plan) ? 1 : score_gain) * es_softmax_beta(plan);
  return (constants){.depth = d->length,
                     .value_depth = d->value_depth,
                     .query_factor = (real)(power * ((d->beta > 0) - (d->beta < 0))),
                     .score_gain = (real)score_gain,
                     .exp = make_exp_gain(gain),
                     .headroom = (real)(4 / gain),
                     .output_gain = (real)(plan->values.scale / plan->output.scale),
                     .output_zero = (real)plan->output.zero_point,
                     .rules = rules_of(plan, score_gain)};
}

static bool accepts_any(const es_plan *plan, es_needs *needs) {
  const constants c = constants_of(plan);
  *needs = few_queries_needs(&c);
  needs->state = sizeof c;
  needs->thread = es_max(needs->thread, tiles_scratch_size(&c));
  return true;
}

static es_status prepare(es_plan *plan, const products *chosen) {
  constants *c = plan->state;
  *c = constants_of(plan);
  c->products = chosen;
  return ES_OK;
}

static void run(const es_job *job) {
  const es_attention *a = (const es_attention *)job; /* which it starts */
  (a->queries * a->sharing <= FEW_QUERIES ? run_few_queries : run_tiles)(a);
}

static es_status prepare_reals(es_plan *plan) { return prepare(plan, &real_products); }
static const es_kernel reals = {"reals", true, accepts_any, prepare_reals, run};

#if defined(SIMD_DOTS) || defined(ES_HAVE_BYTE_DOTS)
static bool accepts_integers(const es_plan *plan, es_needs *needs) {
  return es_is_quantized(plan->input.type) && es_is_quantized(plan->keys.type) &&
         es_is_quantized(plan->values.type) && plan->descriptor.beta && accepts_any(plan, needs);
}
#endif

#ifdef SIMD_DOTS
static es_status prepare_words(es_plan *plan) { return prepare(plan, &word_products); }
static const es_kernel words = {"word_dots", true, accepts_integers, prepare_words, run};
#endif

#ifdef ES_HAVE_BYTE_DOTS
static bool accepts_bytes(const es_plan *plan, es_needs *needs) {
  return es_has_byte_dots() && accepts_integers(plan, needs);
}
static es_status prepare_bytes(es_plan *plan) { return prepare(plan, &byte_products); }
static const es_kernel bytes = {"byte_dots", true, accepts_bytes, prepare_bytes, run};
#endif

const es_kernel *const ES_NAME(attention_kernels)[] = {
#ifdef ES_HAVE_BYTE_DOTS
    &bytes,
#endif
#ifdef SIMD_DOTS
    &words,
#endif
    &reals, NULL};

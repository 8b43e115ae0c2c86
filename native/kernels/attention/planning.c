#include "planning.h"

/* In units of `gain`. A finite limit stays finite. */
static real limit_of(double limit, double gain) {
  return (real)(isinf(limit) ? limit : fmax(-REAL_MAX, fmin(limit / gain, REAL_MAX)));
}

static chain_rules rules_of(const es_plan *plan, double score_gain) {
  const es_chain_rules *r = &es_attention_of(plan)->rules;
  if (!r->size) return (chain_rules){0};
  double low = r->product_low, high = r->product_high;
  if (!es_has_role(plan, ES_BIAS)) { /* two clamps in a row are one */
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
  const double whole =
      d->beta ? fabs(d->beta) * plan->input.scale * es_attention_of(plan)->keys.scale : 1;
  const bool integers =
      es_is_quantized(plan->input.type) && es_is_quantized(es_attention_of(plan)->keys.type);
  const double power = integers || whole >= 1 ? 1 : ldexp(1, ilogb(whole)),
               score_gain = whole / power;
  const double gain = (es_has_role(plan, ES_BIAS) ? 1 : score_gain) * es_softmax_beta(plan);
  return (constants){.depth = d->length,
                     .value_depth = d->value_depth,
                     .query_factor = (real)(power * ((d->beta > 0) - (d->beta < 0))),
                     .score_gain = (real)score_gain,
                     .exp = make_exp_gain(gain),
                     .headroom = (real)(4 / gain),
                     .output_gain =
                         (real)(es_attention_of(plan)->values.scale / plan->output.scale),
                     .output_zero = (real)plan->output.zero_point,
                     .rules = rules_of(plan, score_gain)};
}

static es_needs needs_of(const es_plan *plan, bool rounds) {
  constants c = constants_of(plan);
  c.rounds = rounds;
  es_needs needs = few_queries_needs(&c);
  needs.state = sizeof c;
  needs.thread = es_max(needs.thread, tiles_scratch_size(&c));
  return needs;
}

bool accepts_any(const es_plan *plan, es_needs *needs) {
  *needs = needs_of(plan, false);
  return true;
}

es_status prepare_with(es_plan *plan, const products *chosen, bool rounds) {
  constants *c = plan->state;
  *c = constants_of(plan);
  c->products = chosen;
  c->rounds = rounds;
  return ES_OK;
}

/* Queries that fill a vector need long keys to pay for being taken one by one. */
static bool has_few_queries(const es_attention *a) {
  const constants *c = a->plan->state;
  const size_t queries = a->queries * a->sharing;
  return queries <= FEW_QUERIES &&
         (queries < es_max(LANES, 2) || a->keys >= 128 * queries / (c->depth + c->value_depth));
}

void run_attention(const es_job *job) {
  (has_few_queries(job->arguments) ? run_few_queries : run_tiles)(job);
}

bool accepts_integers(const es_plan *plan, es_needs *needs) {
  const es_attention_parameters *p = es_attention_of(plan);
  return es_is_quantized(plan->input.type) && es_is_quantized(p->keys.type) &&
         es_is_quantized(p->values.type) && plan->descriptor.beta && accepts_any(plan, needs);
}

/* At lesser depths the products are too small a part of the work. Very short queries and keys also
 * have few inputs to average their roundings over. */
bool accepts_rounding(const es_plan *plan, es_needs *needs) {
  const es_descriptor *d = &plan->descriptor;
  *needs = needs_of(plan, true);
  return d->int8 && d->length >= 16 && d->length + d->value_depth >= 32;
}

/* The chains that would make a model slower if they were fused. */
#include <string.h>

#include "constants.h"
#include "fusion.h"

/* With a few queries and this many keys, copying a transposed k or v costs more than fusing
 * gains. */
#define MANY_KEYS 128

/* A chain costs a microsecond or two beyond its arithmetic. It gains about a tenth on XNNPACK's
 * floats, and more on the interpreter's integers. So it needs this much work, in multiplications.
 * The softmax counts as some for each score, and the interpreter takes about as long for one query
 * as for a tile of them. */
#define LEAST_FLOAT_WORK 1e6
#define LEAST_INTEGER_WORK 2.5e5
#define SOFTMAX_WORK 40
#define TILE_QUERIES 16

/* Where the model lets the keys vary, a run may have only one. The chain then gains nothing, and
 * the layers around it must be large enough to hide the cut. A width is heads times depth. */
#define LEAST_FLOAT_WIDTH 256
#define LEAST_INTEGER_WIDTH 64
#define LEAST_DEPTH 16

/* For each thread. XNNPACK's threads are awake when ours must be woken, and its tasks are finer
 * than a head, so the last ones leave no thread idle. */
#define THREAD_WORK 1.2e7
#define THREAD_WORK_WITH_FEW_HEADS 1.5e8

/* Reading a float bias for each score costs what fusing gains, until the scores outgrow the caches.
 */
#define LEAST_SCORES_FOR_FULL_BIAS 3000000
#define HIDING_BIAS (-1000) /* attention may skip the keys below it */

/* Whether its depth ends up along another axis than the one that was stored last. */
static bool is_transposed(const es_path *path, bool swaps) {
  size_t from_end = swaps ? 2 : 1;
  for (size_t i = path->size; i--;) {
    const es_shape *order = &path->steps[i].list;
    if (path->steps[i].kind == ES_TRANSPOSE)
      from_end = order->rank - es_size_from_end(order, from_end);
  }
  return from_end != 1;
}

static bool has_few_queries(const es_fusion *fusion, const es_layout *l) {
  return !fusion->queries_vary && es_size_from_end(l->scores, 2) <= ES_FEW_QUERIES;
}

static bool must_copy_cache(const es_fusion *fusion, const es_layout *l, const es_chain *chain) {
  const bool is_short = has_few_queries(fusion, l) &&
                        (fusion->keys_vary || es_size_from_end(l->scores, 1) >= MANY_KEYS);
  for (size_t i = ES_K; is_short && i <= ES_V; i++)
    if (chain->operands[i].info.type == ES_FLOAT32 &&
        is_transposed(&fusion->paths[i], fusion->swaps[i]))
      return true;
  return false;
}

static double heads_of(const es_layout *l) {
  return (double)es_product(l->scores, l->scores->rank - 2);
}

static double mean_depth(const es_layout *l) {
  return (double)(es_size_from_end(&l->factors[ES_Q], 1) + es_size_from_end(&l->product, 1)) / 2;
}

/* The least that a run may bring, if the keys do not vary. */
static double work_of(const es_offer *o) {
  const es_layout *l = o->layout;
  const double queries = o->fusion->queries_vary ? 1 : (double)es_size_from_end(l->scores, 2);
  return heads_of(l) * fmax(queries, TILE_QUERIES) * (double)es_size_from_end(l->scores, 1) *
         (2 * mean_depth(l) + SOFTMAX_WORK);
}

static bool is_small(const es_offer *o) {
  if (!o->fusion->keys_vary)
    return work_of(o) < (o->has_integers ? LEAST_INTEGER_WORK : LEAST_FLOAT_WORK);
  const double depth = mean_depth(o->layout);
  return depth < LEAST_DEPTH ||
         heads_of(o->layout) * depth < (o->has_integers ? LEAST_INTEGER_WIDTH : LEAST_FLOAT_WIDTH);
}

/* Never one with a fill, which XNNPACK leaves to a single thread of the interpreter. */
static bool is_small_for_threads(const es_offer *o) {
  const es_path *scores = &o->fusion->paths[ES_SCORES];
  for (size_t i = 0; i < scores->size; i++)
    if (scores->steps[i].kind == ES_FILL) return false;
  if (o->threads == 1 || has_few_queries(o->fusion, o->layout)) return false;
  const bool has_few_heads = heads_of(o->layout) < 2 * o->threads;
  if (o->fusion->keys_vary) return has_few_heads;
  return work_of(o) / o->threads < (has_few_heads ? THREAD_WORK_WITH_FEW_HEADS : THREAD_WORK);
}

/* With few keys for the model's width, a chain is a few percent of its block, and gains less than
 * XNNPACK loses by storing every tensor that crosses the cut. */
static bool is_short_for_its_block(const es_graph *graph, const es_fusion *fusion,
                                   const es_layout *l) {
  const es_operator *projection = es_producer(graph, fusion->paths[ES_Q].tensor);
  es_shape q;
  if (projection->code != TFL_FULLY_CONNECTED ||
      !es_shape_of(es_tensor_at(graph, fusion->paths[ES_Q].tensor), &q))
    return false;
  return !fusion->keys_vary && es_size_from_end(l->scores, 2) > ES_FEW_QUERIES &&
         es_size_from_end(l->scores, 1) < es_size_from_end(&q, 1) / 2;
}

/* A mask hides or keeps a long run of the middle query's keys. What the model computes in each run
 * is taken for a mask if the heads share it. */
static bool is_like_a_mask(const es_graph *graph, const es_step *addition, const es_shape *shape) {
  const int constant = es_find_constant(graph, addition->tensor);
  const tfl_tensor *t = constant == ES_NO_TENSOR ? NULL : es_tensor_at(graph, constant);
  if (!t || !t->bytes || !es_is_real(t) ||
      es_elements(shape) != t->bytes / es_stored_size(es_info_of(t).type))
    return es_size_from_end(shape, 3) == 1;
  const size_t keys = es_size_from_end(shape, 1), start = es_size_from_end(shape, 2) / 2 * keys;
  size_t run = 0;
  double last = NAN;
  for (size_t j = 0; j < keys && 4 * run < keys; j++) {
    const double bias =
        fmax(addition->number * es_row_entry(graph->context, constant, start + j, 0), HIDING_BIAS);
    run = bias == last ? run + 1 : 1, last = bias;
  }
  return 4 * run >= keys;
}

/* One that differs for each score, as a relative position's does, and no mask that might let
 * attention skip blocks. */
static bool has_full_bias(const es_graph *graph, const es_path *scores) {
  bool has_one = false;
  for (const es_step *step = scores->steps; step < scores->steps + scores->size; step++) {
    es_shape shape;
    if ((step->kind != ES_ADD && step->kind != ES_FILL) ||
        !es_shape_of(es_tensor_at(graph, step->tensor), &shape) ||
        es_size_from_end(&shape, 2) <= ES_FEW_QUERIES)
      continue;
    if (step->kind == ES_FILL || is_like_a_mask(graph, step, &shape)) return false;
    has_one = true;
  }
  return has_one;
}

const char *es_find_loss(const es_graph *graph, const es_offer *o) {
  const es_fusion *fusion = o->fusion;
  if (must_copy_cache(fusion, o->layout, o->chain))
    return "its keys or values are stored transposed, and it has too few queries to pay for a "
           "copy";
  /* Between our own layers, it is leaving the chain that would cut a partition. */
  if (o->chain->int8 && es_producer(graph, fusion->paths[ES_Q].tensor)->is_claimed &&
      heads_of(o->layout) >= o->threads)
    return NULL;
  if (is_small(o) || (!o->has_integers && is_short_for_its_block(graph, fusion, o->layout)))
    return "it is too small to pay for cutting XNNPACK's partition";
  if (o->has_integers) return NULL;
  if (is_small_for_threads(o))
    return "it is too small to share among threads as well as XNNPACK does";
  if (!strstr(es_kernel_name(o->chain->borrowed.plan), "rounded") &&
      es_elements(o->layout->scores) < LEAST_SCORES_FOR_FULL_BIAS &&
      has_full_bias(graph, &fusion->paths[ES_SCORES]))
    return "it has a bias for each score, and reading that would cost what fusing gains";
  return NULL;
}

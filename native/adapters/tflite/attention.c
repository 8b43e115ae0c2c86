/* A fused chain as a node. It keeps only its plans and constant masks, so a model's layers share
 * their memory. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "constants.h"
#include "delegate.h"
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

/* Reading a float bias for each score costs what fusing gains, until the scores outgrow the caches.
 */
#define LEAST_SCORES_FOR_FULL_BIAS 3000000
#define HIDING_BIAS (-1000) /* attention may skip the keys below it */

_Static_assert(ES_PATHS *ES_MAX_STEPS + 2 <= ES_MAX_MEMBERS, "a chain may have more nodes");

typedef struct attention {
  es_fusion fusion;
  int32_t threads;
  bool has_integers, int8;
  es_plans plans, excluding_plans; /* with the chain's rules, and without */
  es_binding binding;              /* these three last until the shapes change */
  es_joined joined;
  es_exclusion exclusion;
} attention;

static void list_members(const es_fusion *fusion, es_members *into) {
  es_operator **members = into->list;
  size_t count = 0;
  for (size_t i = 0; i < 2; i++) members[count++] = fusion->products[i];
  for (const es_path *path = fusion->paths; path < fusion->paths + ES_PATHS; path++)
    for (size_t i = 0; i < path->size; i++) members[count++] = path->steps[i].op;
  into->count = count;
}

static bool has_integers(const es_graph *graph, const es_fusion *fusion,
                         const es_members *members) {
  for (size_t i = 0; i < 2; i++)
    if (es_holds_steps(es_tensor_at(graph, es_input(fusion->products[i], 1)))) return true;
  for (size_t i = 0; i < members->count; i++)
    if (es_holds_steps(es_tensor_at(graph, es_output(members->list[i]))) ||
        es_holds_steps(es_tensor_at(graph, es_input(members->list[i], 0))))
      return true;
  return false;
}

/* Lays the chain out, and plans for its types and depths. */
static const char *try_plan(attention *a, const tfl_context *context, es_layout *l,
                            es_chain *chain) {
  const es_fusion *fusion = &a->fusion;
  const char *failure = es_lay_out(fusion, context, l);
  if (failure) return failure;
  if (es_rows_clash(fusion, l)) return ES_CLASHING_ROWS;
  *chain = (es_chain){.beta = fusion->beta,
                      .rules = fusion->rules,
                      .int8 = a->int8,
                      .operands[ES_Y].info = fusion->result_info};
  for (size_t i = 0; i <= ES_V; i++) {
    chain->operands[i] =
        es_in_c_order(NULL, es_info_of(&context->tensors[fusion->paths[i].tensor]), l->factors[i]);
    const size_t depth = es_size_from_end(&l->factors[i], 1);
    if (!depth || depth > 512) return "attention takes depths from 1 to 512";
  }
  for (size_t i = 0; i < ES_CHAIN_OPERANDS; i++) {
    const es_type type = chain->operands[i].info.type;
    if ((i <= ES_V || i == ES_Y) && (!type || type == ES_INT16))
      return "attention takes floats and 8-bit integers";
  }
  return es_chain_plan(chain, &a->plans, a->threads);
}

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

static bool must_copy_cache(const es_fusion *fusion, const es_layout *l, const es_chain *chain) {
  const bool is_short = !fusion->queries_vary && es_size_from_end(l->scores, 2) <= ES_FEW_QUERIES &&
                        (fusion->keys_vary || es_size_from_end(l->scores, 1) >= MANY_KEYS);
  for (size_t i = ES_K; is_short && i <= ES_V; i++)
    if (chain->operands[i].info.type == ES_FLOAT32 &&
        is_transposed(&fusion->paths[i], fusion->swaps[i]))
      return true;
  return false;
}

static bool is_small(const attention *a, const es_layout *l) {
  const double heads = (double)es_product(l->scores, l->scores->rank - 2),
               depths = (double)(es_size_from_end(&l->factors[ES_Q], 1) +
                                 es_size_from_end(&l->product, 1));
  if (a->fusion.keys_vary)
    return depths / 2 < LEAST_DEPTH ||
           heads * depths / 2 < (a->has_integers ? LEAST_INTEGER_WIDTH : LEAST_FLOAT_WIDTH);
  const double queries = a->fusion.queries_vary ? 1 : (double)es_size_from_end(l->scores, 2),
               scores =
                   heads * fmax(queries, TILE_QUERIES) * (double)es_size_from_end(l->scores, 1);
  return scores * (depths + SOFTMAX_WORK) <
         (a->has_integers ? LEAST_INTEGER_WORK : LEAST_FLOAT_WORK);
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

/* Why the model would be quicker without it, or NULL. */
static const char *find_loss(const attention *a, const es_graph *graph, const es_layout *l,
                             const es_chain *chain) {
  const es_fusion *fusion = &a->fusion;
  /* It is offered again after a resize, with the shapes of the run before. */
  if (es_tensor_at(graph, fusion->paths[ES_RESULT].tensor)->delegate == graph->delegate)
    return NULL;
  if (must_copy_cache(fusion, l, chain))
    return "its keys or values are stored transposed, and it has too few queries to pay for a "
           "copy";
  /* Between our own layers, it is leaving the chain that would cut a partition. */
  if (a->int8 && es_producer(graph, fusion->paths[ES_Q].tensor)->is_claimed) return NULL;
  if (is_small(a, l) || (!a->has_integers && is_short_for_its_block(graph, fusion, l)))
    return "it is too small to pay for cutting XNNPACK's partition";
  if (!a->has_integers && !strstr(es_kernel_name(chain->borrowed.plan), "rounded") &&
      es_elements(l->scores) < LEAST_SCORES_FOR_FULL_BIAS &&
      has_full_bias(graph, &fusion->paths[ES_SCORES]))
    return "it has a bias for each score, and reading that would cost what fusing gains";
  return NULL;
}

static const char *claim(const es_graph *graph, const es_options *options, es_members *members,
                         void *state) {
  attention *a = state;
  if (es_softmax_obstacle(graph, options, members->list[0])) return ES_NO_MATCH;
  bool is_near;
  const char *obstacle = es_find_fusion(graph, members->list[0], &a->fusion, &is_near);
  if (obstacle) return is_near ? obstacle : ES_NO_MATCH;
  list_members(&a->fusion, members);
  if (!options->fuse) return "the option fuse is off";
  a->has_integers = has_integers(graph, &a->fusion, members);
  if (options->mode == ES_MODE_TFLITE && a->has_integers)
    return "mode=tflite keeps the integers of every node";
  a->threads = es_thread_count(graph->context, options);
  a->int8 = options->int8 && !a->has_integers;
  es_layout l;
  es_chain chain = {0};
  obstacle = try_plan(a, graph->context, &l, &chain);
  if (!obstacle && !options->all_nodes) obstacle = find_loss(a, graph, &l, &chain);
  es_chain_release(&chain);
  return obstacle;
}

static void forget_shapes(attention *a) {
  free(a->joined.bias.data), free(a->joined.mask.data), free(a->exclusion.inverse);
  a->joined = (es_joined){0}, a->exclusion = (es_exclusion){0};
  a->binding.is_reusable = false;
}

static const char *prepare(const es_node *node, tfl_context *context, const es_options *options) {
  attention *a = node->state;
  forget_shapes(a);
  es_layout l;
  es_chain chain = {0};
  const char *failure = try_plan(a, context, &l, &chain);
  if (!failure)
    ES_LOG_NODE(options, node, "%zu x %zu on %s, threads: %d",
                es_product(l.scores, l.scores->rank - 1), es_size_from_end(l.scores, 1),
                es_kernel_name(chain.borrowed.plan), (int)a->threads);
  es_chain_release(&chain);
  if (failure) return failure;
  if (es_elements(&l.result) > INT_MAX) return "its result is enormous";
  return es_resize(context, a->fusion.paths[ES_RESULT].tensor, &l.result);
}

static const char *run_chain(attention *a, const tfl_context *context, es_chain *chain) {
  const char *failure = es_bind_operands(&a->fusion, context, &a->binding, chain);
  if (failure || !chain->operands[ES_Y].data) return failure;
  const es_strided *addends = a->binding.addends, *result = &a->binding.result;
  const bool excludes = es_exclude_keys(&a->fusion, context, addends, &a->exclusion, chain);
  if ((!excludes && (failure = es_join_addends(&a->fusion, addends, &a->joined, chain))) ||
      (failure = es_chain_plan(chain, excludes ? &a->excluding_plans : &a->plans, a->threads)) ||
      (failure = es_chain_align(chain)))
    return failure;
  void *workspace = malloc(es_workspace_size(chain->borrowed.plan));
  failure = es_failure(!workspace ? ES_ERROR_MEMORY
                       : a->fusion.clears_weights && !excludes
                           ? es_run_with_cleared_weights(chain, workspace)
                           : es_chain_run(chain->borrowed.plan, chain->operands, workspace));
  free(workspace);
  if (failure || !chain->owned[ES_Y]) return failure;
  const es_strided computed = es_in_c_order(chain->owned[ES_Y], result->info, result->shape);
  es_copy(&computed, result);
  return NULL;
}

static const char *run(const es_node *node, const tfl_context *context) {
  attention *a = node->state;
  es_chain chain = {.beta = a->fusion.beta, .rules = a->fusion.rules, .int8 = a->int8};
  const char *failure = run_chain(a, context, &chain);
  es_chain_release(&chain);
  return failure;
}

static void release(void *state) {
  attention *a = state;
  forget_shapes(a);
  es_release_plans(&a->plans), es_release_plans(&a->excluding_plans);
}

const es_kind es_attention_kind = {
    .remedy = "the delegate's option fuse=false leaves this chain as it is",
    .state_size = sizeof(attention),
    .claim = claim,
    .prepare = prepare,
    .run = run,
    .release = release};

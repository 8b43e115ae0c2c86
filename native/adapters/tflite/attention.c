/* A fused chain as a node. It keeps only its plans and constant masks, so a model's layers share
 * their memory. */
#include <limits.h>
#include <stdlib.h>

#include "delegate.h"
#include "fusion.h"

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

/* Why the model would be quicker without it, or NULL. */
static const char *find_loss(const attention *a, const es_graph *graph, const es_layout *l,
                             const es_chain *chain) {
  /* It is offered again after a resize, with the shapes of the run before. */
  if (es_tensor_at(graph, a->fusion.paths[ES_RESULT].tensor)->delegate == graph->delegate)
    return NULL;
  return es_find_loss(graph, &(es_offer){&a->fusion, l, chain, a->threads, a->has_integers});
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

/* A fused chain as a node. It keeps nothing between runs, so a model's layers share their memory.
 */
#include <limits.h>
#include <stdlib.h>

#include "delegate.h"
#include "fusion.h"

/* With this few queries and this many keys, copying a transposed k or v costs more than fusing
 * gains. */
#define FEW_QUERIES 8
#define MANY_KEYS 128

/* Lays the chain out, and plans for its types and depths. */
static const char *try_plan(const es_fusion *fusion, const tfl_context *context, es_layout *l,
                            es_chain *chain) {
  const char *failure = es_lay_out(fusion, context, l);
  if (failure) return failure;
  if (es_rows_clash(fusion, l)) return ES_CLASHING_ROWS;
  *chain = (es_chain){
      .beta = fusion->beta, .rules = fusion->rules, .operands[ES_Y].info = fusion->result_info};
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
  return es_chain_plan(chain, 1);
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

const char *es_attention_check(const es_fusion *fusion, const tfl_context *context,
                               bool must_gain) {
  es_layout l;
  es_chain chain = {0};
  const char *failure = try_plan(fusion, context, &l, &chain);
  es_chain_release(&chain);
  if (failure || !must_gain) return failure;
  const bool is_short = !fusion->queries_vary && es_size_from_end(l.scores, 2) <= FEW_QUERIES &&
                        (fusion->keys_vary || es_size_from_end(l.scores, 1) >= MANY_KEYS);
  for (size_t i = ES_K; is_short && i <= ES_V; i++)
    if (chain.operands[i].info.type == ES_FLOAT32 &&
        is_transposed(&fusion->paths[i], fusion->swaps[i]))
      return "its keys or values are stored transposed, and it has too few queries to pay for a "
             "copy";
  return NULL;
}

const char *es_attention_prepare(const es_node *node, tfl_context *context,
                                 const es_options *options) {
  es_layout l;
  es_chain chain = {0};
  const char *failure = try_plan(node->fusion, context, &l, &chain);
  if (!failure)
    ES_LOG_NODE(options, node, "%zu x %zu on %s, threads: %d",
                es_product(l.scores, l.scores->rank - 1), es_size_from_end(l.scores, 1),
                es_kernel_name(chain.plan), (int)node->descriptor.threads);
  es_chain_release(&chain);
  if (failure) return failure;
  if (es_elements(&l.result) > INT_MAX) return "its result is enormous";
  tfl_ints *dims = es_new_ints((int)l.result.rank);
  if (!dims) return es_failure(ES_ERROR_MEMORY);
  for (int i = 0; i < dims->size; i++) dims->data[i] = (int)l.result.sizes[i];
  return context->resize_tensor(context, &context->tensors[node->output], dims)
             ? "its output cannot be resized"
             : NULL;
}

static const char *run(const es_node *node, const tfl_context *context, es_chain *chain) {
  es_layout l;
  es_strided result;
  const char *failure = es_lay_out(node->fusion, context, &l);
  if (failure || !es_elements(&l.result)) return failure;
  if (es_elements(&l.result) * es_stored_size(node->fusion->result_info.type) !=
      context->tensors[node->output].bytes)
    return "its output has another size than its inputs give";
  if ((failure = es_bind_operands(node->fusion, &l, context, chain, &result)) ||
      (failure = es_chain_plan(chain, node->descriptor.threads)) ||
      (failure = es_chain_align(chain)))
    return failure;
  void *workspace = malloc(es_workspace_size(chain->plan));
  failure = es_failure(workspace ? es_chain_run(chain->plan, chain->operands, workspace)
                                 : ES_ERROR_MEMORY);
  free(workspace);
  if (failure || !chain->owned[ES_Y]) return failure;
  const es_strided computed = es_in_c_order(chain->owned[ES_Y], result.info, result.shape);
  es_copy(&computed, &result);
  return NULL;
}

const char *es_attention_run(const es_node *node, const tfl_context *context) {
  es_chain chain = {.beta = node->fusion->beta, .rules = node->fusion->rules};
  const char *failure = run(node, context, &chain);
  es_chain_release(&chain);
  return failure;
}

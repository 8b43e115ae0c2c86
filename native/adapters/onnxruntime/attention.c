/* The Attention operator. A task is some queries of the heads that share a key head. The cuts
 * depend on the shapes alone, so the session's threads change no bit. */
#include "operators.h"

#define TASK_QUERIES 192 /* as many as the kernels take through the keys at once */
#define TILE_QUERIES 48  /* which fill the vectors of any CPU */
#define PRODUCTS_WORTH_SHARING (1u << 17)

typedef struct job {
  const es_chain *chain;
  size_t key_heads, sharing, queries;
  size_t task_queries, head_tasks; /* of each key head */
} job;

static es_status run_task(const void *shared, size_t task, void *workspace) {
  const job *j = shared;
  const size_t first = task % j->head_tasks * j->task_queries, left = j->queries - first;
  const size_t key_head = task / j->head_tasks;
  es_strided parts[ES_CHAIN_OPERANDS];
  for (size_t i = 0; i < ES_CHAIN_OPERANDS; i++) {
    const es_strided *whole = &j->chain->operands[i];
    const size_t rank = whole->shape.rank;
    const bool is_shared = i == ES_K || i == ES_V;
    parts[i] = (es_strided){.info = whole->info, .shape.rank = 3};
    if (!whole->info.type) continue;
    for (size_t axis = 0; axis < 3; axis++) {
      parts[i].shape.sizes[axis] = whole->shape.sizes[rank - 3 + axis];
      parts[i].strides[axis] = whole->strides[rank - 3 + axis];
    }
    parts[i].shape.sizes[0] = is_shared ? 1 : j->sharing;
    parts[i].data = es_position(whole, rank - 2, key_head * parts[i].shape.sizes[0]);
    if (is_shared) continue;
    parts[i].data += (ptrdiff_t)first * parts[i].strides[1];
    parts[i].shape.sizes[1] = left < j->task_queries ? left : j->task_queries;
  }
  return es_chain_run(j->chain->plan, parts, workspace);
}

static size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

static const char *run_aligned(es_node_call *call, const es_chain *chain) {
  const es_shape *q = &chain->operands[ES_Q].shape, *k = &chain->operands[ES_K].shape;
  job j = {.chain = chain,
           .key_heads = es_product(k, k->rank - 2),
           .sharing = es_size_from_end(q, 3) / es_size_from_end(k, 3),
           .queries = es_size_from_end(q, 2)};
  const size_t tasks = divide_up(j.queries * j.sharing, TASK_QUERIES);
  j.task_queries = divide_up(j.queries, tasks * TILE_QUERIES) * TILE_QUERIES;
  j.head_tasks = divide_up(j.queries, j.task_queries);
  const bool share =
      (double)es_elements(q) * (double)es_size_from_end(k, 2) >= PRODUCTS_WORTH_SHARING;
  return es_run_tasks(call, chain->plan, run_task, &j, j.key_heads * j.head_tasks, share);
}

static const char *run(es_node_call *call, es_chain *chain) {
  const char *failure;
  es_shape shape;
  for (size_t i = 0; i < ES_Y; i++)
    if ((failure = es_read_input(call, i, &chain->operands[i]))) return failure;
  if (chain->operands[ES_CHAIN_MASK].info.type && !chain->operands[ES_CHAIN_BIAS].info.type)
    return "a mask needs a bias, which gives the masked scores";
  if ((failure = es_chain_result_shape(chain, &shape)) ||
      (failure = es_make_output(call, shape, &chain->operands[ES_Y])) || !es_elements(&shape))
    return failure;
  if (!es_has_contiguous_rows(&chain->operands[ES_Y])) return "y_axes must keep the last axis last";
  if ((failure = es_chain_plan(chain, 1)) || (failure = es_chain_align(chain))) return failure;
  return run_aligned(call, chain);
}

const char *es_run_attention_node(es_node_call *call) {
  es_chain chain = {.beta = call->node->beta, .rules = call->node->rules};
  const char *failure = run(call, &chain);
  es_chain_release(&chain);
  return failure;
}

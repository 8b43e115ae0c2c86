/* The Attention operator. A task is some queries of the heads that share a key head. The cuts
 * depend on the shapes alone, so the session's threads change no bit. */
#include "adapters/common/chain.h"
#include "node.h"

/* As many as the kernels take through the keys at once. They take twice as many if they round,
 * since each task rounds all the keys. */
#define TASK_QUERIES 192
#define TILE_QUERIES 48 /* which fill the vectors of any CPU */
#define PRODUCTS_WORTH_SHARING (1u << 17)

typedef struct attributes {
  float beta;
  es_chain_rules rules; /* zeros in version 1, which has none */
  int64_t int8;
  es_tensor_attributes of[ES_CHAIN_OPERANDS];
} attributes;

/* Returns false for a limit that is an int, which would pass for one that is left out. */
static bool read_limit(const es_source *source, const char *name, double *limit) {
  float real;
  if (es_read_float(source, name, &real)) *limit = real;
  return !es_read_int(source, name, &(int64_t){0});
}

static const char *read_rules(const es_source *source, es_chain_rules *rules) {
  *rules = ES_PLAIN_RULES;
  es_read_int(source, "clears_nans", &rules->clears_nans);
  const bool are_floats = read_limit(source, "product_low", &rules->product_low) &&
                          read_limit(source, "product_high", &rules->product_high) &&
                          read_limit(source, "score_low", &rules->score_low) &&
                          read_limit(source, "score_high", &rules->score_high) &&
                          read_limit(source, "weight_high", &rules->weight_high);
  return are_floats ? NULL : "it needs the limits of its ranges as floats";
}

static const char *read_attributes(const es_source *source, void *into) {
  static const char *const names[ES_CHAIN_OPERANDS] = {
      [ES_Q] = "q", [ES_K] = "k", [ES_V] = "v", [ES_Y] = "y"};
  attributes *a = into;
  const char *failure = es_read_beta(source, &a->beta);
  for (size_t i = 0; !failure && i < ES_CHAIN_OPERANDS; i++)
    if (names[i]) failure = es_read_tensor_attributes(source, names[i], &a->of[i]);
  if (failure || source->version == 1) return failure;
  if (source->version >= 3) {
    if (es_read_float(source, "int8", &(float){0})) return "it needs the attribute int8 as an int";
    es_read_int(source, "int8", &a->int8);
  }
  return read_rules(source, &a->rules);
}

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
  return es_chain_run(j->chain->borrowed.plan, parts, workspace);
}

static size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

static const char *run_aligned(es_node_call *call, const es_chain *chain) {
  const es_shape *q = &chain->operands[ES_Q].shape, *k = &chain->operands[ES_K].shape;
  job j = {.chain = chain,
           .key_heads = es_product(k, k->rank - 2),
           .sharing = es_size_from_end(q, 3) / es_size_from_end(k, 3),
           .queries = es_size_from_end(q, 2)};
  const size_t tasks = divide_up(j.queries * j.sharing, TASK_QUERIES * (chain->int8 ? 2 : 1));
  j.task_queries = divide_up(j.queries, tasks * TILE_QUERIES) * TILE_QUERIES;
  j.head_tasks = divide_up(j.queries, j.task_queries);
  const bool share =
      (double)es_elements(q) * (double)es_size_from_end(k, 2) >= PRODUCTS_WORTH_SHARING;
  return es_run_tasks(call, chain->borrowed.plan, run_task, &j, j.key_heads * j.head_tasks, share);
}

static const char *run_chain(es_node_call *call, es_chain *chain) {
  const attributes *a = call->node->attributes;
  const char *failure;
  es_shape shape;
  for (size_t i = 0; i < ES_Y; i++)
    if ((failure = es_read_input(call, i, &a->of[i], &chain->operands[i]))) return failure;
  if (chain->operands[ES_CHAIN_MASK].info.type && !chain->operands[ES_CHAIN_BIAS].info.type)
    return "a mask needs a bias, which gives the masked scores";
  if ((failure = es_chain_result_shape(chain, &shape)) ||
      (failure = es_make_output(call, 0, &a->of[ES_Y], shape, &chain->operands[ES_Y])) ||
      !es_elements(&shape))
    return failure;
  if (!es_has_contiguous_rows(&chain->operands[ES_Y])) return "y_axes must keep the last axis last";
  if ((failure = es_chain_plan(chain, &call->node->plans, 1)) || (failure = es_chain_align(chain)))
    return failure;
  return run_aligned(call, chain);
}

static const char *run(es_node_call *call) {
  const attributes *a = call->node->attributes;
  es_chain chain = {.beta = a->beta, .rules = a->rules, .int8 = a->int8 != 0};
  const char *failure = run_chain(call, &chain);
  es_chain_release(&chain);
  return failure;
}

static const es_port inputs[] = {[ES_Q] = {.type = ORT_ANY_TYPE},
                                 [ES_K] = {.type = ORT_ANY_TYPE},
                                 [ES_V] = {.type = ORT_ANY_TYPE},
                                 [ES_CHAIN_BIAS] = {.type = ORT_FLOAT32, .is_optional = true},
                                 [ES_CHAIN_MASK] = {.type = ORT_BOOL, .is_optional = true}};
static const es_port outputs[] = {{.type = ORT_FLOAT32}};

const es_kind es_attention_kind = {ES_PORTS(inputs), ES_PORTS(outputs), sizeof(attributes),
                                   read_attributes, run};

/* The Attention operator. A task is some queries of the heads that share a key head, or several
 * small key heads. The cuts depend on the shapes alone, so the session's threads change no bit. */
#include <string.h>

#include "adapters/common/chain.h"
#include "node.h"

/* As many as the kernels take through the keys at once. They take twice as many if they round,
 * since each task rounds all the keys. */
#define TASK_QUERIES 192
#define TILE_QUERIES 48 /* which fill the vectors of any CPU */
#define PRODUCTS_WORTH_SHARING (1u << 17)

/* The values of `causal`: whether the first query lines up with the first key, or the last with the
 * last. */
enum { NOT_CAUSAL, FROM_FIRST, FROM_LAST };

typedef struct attributes {
  float beta;
  es_chain_rules rules; /* zeros for none, as in version 1 */
  int64_t int8, excludes, causal;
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

/* Returns false for one that is a float, which would pass for one that is left out. */
static bool read_choice(const es_source *source, const char *name, int64_t most, int64_t *choice) {
  es_read_int(source, name, choice);
  return *choice >= 0 && *choice <= most && !es_read_float(source, name, &(float){0});
}

static const char *read_choices(const es_source *source, attributes *a) {
  if (!read_choice(source, "int8", 1, &a->int8) ||
      !read_choice(source, "excludes", 1, &a->excludes) ||
      !read_choice(source, "causal", FROM_LAST, &a->causal))
    return "it needs int8 and excludes as ints from 0 to 1, and causal from 0 to 2";
  if (!a->excludes) return a->causal ? "causal needs excludes" : NULL;
  if (memcmp(&a->rules, &ES_PLAIN_RULES, sizeof a->rules))
    return "excludes cannot go with a limit or with clears_nans";
  a->rules = (es_chain_rules){0};
  return NULL;
}

static const char *read_attributes(const es_source *source, void *into) {
  static const char *const names[ES_CHAIN_OPERANDS] = {
      [ES_Q] = "q", [ES_K] = "k", [ES_V] = "v", [ES_Y] = "y"};
  attributes *a = into;
  const char *failure = es_read_beta(source, &a->beta);
  for (size_t i = 0; !failure && i < ES_CHAIN_OPERANDS; i++)
    if (names[i]) failure = es_read_tensor_attributes(source, names[i], &a->of[i]);
  if (failure || source->version == 1) return failure;
  failure = read_rules(source, &a->rules);
  return failure || source->version == 2 ? failure : read_choices(source, a);
}

typedef struct job {
  const es_chain *chain;
  int64_t causal;
  size_t key_heads, sharing, queries, keys; /* of a batch entry */
  size_t task_heads, head_cuts;
  size_t task_queries, query_cuts;
} job;

/* Key heads of one batch entry, and queries of each head that shares them. */
typedef struct part {
  size_t first_head, heads, first_query, queries;
} part;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

/* The kernels line the last query up with the last key, so a causal part gets only the keys that
 * its last query sees. */
static size_t keys_of(const job *j, part p) {
  const size_t end = p.first_query + p.queries;
  return j->causal == FROM_FIRST  ? smaller(end, j->keys)
         : j->causal == FROM_LAST ? j->keys - smaller(j->queries - end, j->keys)
                                  : j->keys;
}

static es_status run_part(const job *j, part p, void *workspace) {
  es_strided parts[ES_CHAIN_OPERANDS];
  for (size_t i = 0; i < ES_CHAIN_OPERANDS; i++) {
    const es_strided *whole = &j->chain->operands[i];
    es_strided *t = &parts[i];
    t->info = whole->info;
    if (!t->info.type) continue;
    const bool is_shared = i == ES_K || i == ES_V,
               is_addend = i == ES_CHAIN_BIAS || i == ES_CHAIN_MASK;
    const size_t rank = whole->shape.rank, each = is_shared ? 1 : j->sharing;
    t->shape.rank = 3;
    t->shape.sizes[0] = p.heads * each;
    t->shape.sizes[1] = is_shared ? keys_of(j, p) : p.queries;
    t->shape.sizes[2] = is_addend ? keys_of(j, p) : whole->shape.sizes[rank - 1];
    memcpy(t->strides, whole->strides + rank - 3, 3 * sizeof *t->strides);
    t->data = es_position(whole, rank - 2, p.first_head * each);
    if (!is_shared) t->data += (ptrdiff_t)p.first_query * t->strides[1];
  }
  return es_chain_run(j->chain->borrowed.plan, parts, workspace);
}

static es_status run_task(const void *shared, size_t task, void *workspace) {
  const job *j = shared;
  const size_t query = task % j->query_cuts * j->task_queries,
               head = task / j->query_cuts % j->head_cuts * j->task_heads,
               entry = task / j->query_cuts / j->head_cuts;
  part p = {entry * j->key_heads + head, smaller(j->task_heads, j->key_heads - head), query,
            smaller(j->task_queries, j->queries - query)};
  /* A query that lines up with no key sees them all, as one that runs alone does. */
  while (j->causal == FROM_FIRST && p.queries > 1 && query + p.queries > j->keys) {
    const es_status status =
        run_part(j, (part){p.first_head, p.heads, query + --p.queries, 1}, workspace);
    if (status) return status;
  }
  return run_part(j, p, workspace);
}

static const char *run_aligned(es_node_call *call, const es_chain *chain, int64_t causal) {
  const es_shape *q = &chain->operands[ES_Q].shape, *k = &chain->operands[ES_K].shape;
  job j = {.chain = chain,
           .causal = causal,
           .key_heads = es_size_from_end(k, 3),
           .sharing = es_size_from_end(q, 3) / es_size_from_end(k, 3),
           .queries = es_size_from_end(q, 2),
           .keys = es_size_from_end(k, 2)};
  const size_t cuts = divide_up(j.queries * j.sharing, TASK_QUERIES * (chain->int8 ? 2 : 1));
  j.task_queries = divide_up(j.queries, cuts * TILE_QUERIES) * TILE_QUERIES;
  j.query_cuts = divide_up(j.queries, j.task_queries);

  const size_t entries = es_product(k, k->rank - 3);
  const double products = (double)es_elements(q) * (double)j.keys,
               head_cuts = ceil(products / (double)entries / (PRODUCTS_WORTH_SHARING / 2));
  j.task_heads = divide_up(j.key_heads, (size_t)fmax(1, fmin(head_cuts, (double)j.key_heads)));
  j.head_cuts = divide_up(j.key_heads, j.task_heads);
  return es_run_tasks(call, chain->borrowed.plan, run_task, &j,
                      entries * j.head_cuts * j.query_cuts, products >= PRODUCTS_WORTH_SHARING);
}

static const char *run_chain(es_node_call *call, es_chain *chain) {
  const attributes *a = call->node->attributes;
  const char *failure;
  es_shape shape;
  for (size_t i = 0; i < ES_Y; i++)
    if ((failure = es_read_input(call, i, &a->of[i], &chain->operands[i]))) return failure;
  if (chain->operands[ES_CHAIN_MASK].info.type && !chain->operands[ES_CHAIN_BIAS].info.type &&
      !a->excludes)
    return "a mask needs a bias, which gives the masked scores";
  if ((failure = es_chain_result_shape(chain, &shape)) ||
      (failure = es_make_output(call, 0, &a->of[ES_Y], shape, &chain->operands[ES_Y])) ||
      !es_elements(&shape))
    return failure;
  if (!es_has_contiguous_rows(&chain->operands[ES_Y])) return "y_axes must keep the last axis last";
  if ((failure = es_chain_plan(chain, &call->node->plans, 1)) || (failure = es_chain_align(chain)))
    return failure;
  return run_aligned(call, chain, a->causal);
}

static const char *run(es_node_call *call) {
  const attributes *a = call->node->attributes;
  es_chain chain = {.beta = a->beta, .rules = a->rules, .causal = a->causal, .int8 = a->int8};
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

/* A chain's tensors as attention's operands.
 *
 * Reshapes may group the rows of scores differently for each operand. So the rows get a shape that
 * splits the axes of all those groupings, and each operand is seen in that shape. */
#include "fusion.h"

#define MAX_CUTS (ES_MAX_AXES - 3)

/* A shape of the rows, as the running products of its sizes. They rise, and the first is 1. */
typedef struct cuts {
  size_t count, at[MAX_CUTS + 1];
} cuts;

static bool add_cut(cuts *c, size_t product) {
  size_t i = 0;
  for (size_t j = 0; j < c->count; j++) {
    if (c->at[j] % product && product % c->at[j]) return false;
    if (c->at[j] == product) return true;
    i += c->at[j] < product;
  }
  if (c->count > MAX_CUTS) return false;
  for (size_t j = c->count++; j > i; j--) c->at[j] = c->at[j - 1];
  c->at[i] = product;
  return true;
}

static size_t matrices_of(const es_shape *scores) { return es_product(scores, scores->rank - 2); }

/* The sizes of an operand along the rows' axes, up to the cut `end`. It broadcasts to `scores`. */
static es_shape spread(const cuts *c, size_t end, const es_shape *scores, const es_shape *operand) {
  es_shape shape = {0};
  for (size_t i = 1, axis = 0; i < c->count && c->at[i] <= end; i++) {
    while (es_product(scores, axis + 1) < c->at[i]) axis++;
    const bool broadcasts = es_size_from_end(operand, scores->rank - axis) == 1;
    shape.sizes[shape.rank++] = broadcasts ? 1 : c->at[i] / c->at[i - 1];
  }
  return shape;
}

static es_shape with_axis(es_shape shape, size_t size) {
  shape.sizes[shape.rank++] = size;
  return shape;
}

/* Points `t` at the tensor's data, which may move between runs. Returns whether it has enough. */
static bool find_data(const tfl_context *context, int index, es_strided *t) {
  const tfl_tensor *tensor = &context->tensors[index];
  const size_t elements = es_elements(&t->shape);
  t->data = tensor->data;
  return elements <= tensor->bytes / es_stored_size(t->info.type) && (t->data || !elements);
}

static const char *view_of(const tfl_context *context, int index, es_strided *t) {
  const tfl_tensor *tensor = &context->tensors[index];
  es_tensor_info info = es_info_of(tensor);
  es_shape shape;
  if (tensor->type == TFL_BOOL) info.type = ES_UINT8;
  es_shape_of(tensor, &shape);
  *t = es_in_c_order(NULL, info, shape);
  return find_data(context, index, t) ? NULL : "a tensor has fewer bytes than its shape needs";
}

static const char *reshape(es_chain *chain, size_t operand, es_shape shape) {
  if (es_reshape(&chain->operands[operand], &shape)) return NULL;
  const char *failure = es_chain_gather(chain, operand);
  if (!failure) es_reshape(&chain->operands[operand], &shape);
  return failure;
}

/* Up to its last transpose. A reshape after that could join axes that `cuts` will part again. */
static const char *follow_input(const es_path *path, const tfl_context *context, es_chain *chain,
                                size_t operand) {
  es_strided *t = &chain->operands[operand];
  const char *failure = view_of(context, path->tensor, t);
  es_shape shape = t->shape;
  for (const es_step *step = path->steps; !failure && step < path->steps + path->size; step++) {
    if (step->kind == ES_TRANSPOSE && !(failure = reshape(chain, operand, shape)))
      es_transpose(t, &step->list);
    es_apply_step(step, &shape);
  }
  return failure;
}

static const char *follow_result(const es_fusion *fusion, es_shape shape,
                                 const tfl_context *context, es_strided *t) {
  const es_path *path = &fusion->paths[ES_RESULT];
  const char *failure = view_of(context, path->tensor, t);
  t->info = fusion->result_info;
  for (const es_step *step = path->steps; step < path->steps + path->size; step++) {
    es_apply_step(step, &shape);
    if (step->kind != ES_TRANSPOSE) continue;
    const es_shape back = es_inverse_order(&step->list);
    *t = es_in_c_order(t->data, t->info, shape);
    es_transpose(t, &back);
  }
  return failure;
}

/* The shapes in which an operand broadcasts must be cut. The operands' own only spare a copy. */
static bool find_cuts(const es_path *path, const es_layout *l, const es_chain *chain, cuts *c) {
  *c = (cuts){1, {1}};
  for (size_t i = 0; i <= path->size; i++) {
    const es_step_kind kind = i ? path->steps[i - 1].kind : ES_PASS;
    if (i && i < path->size && kind != ES_ADD && kind != ES_FILL) continue;
    for (size_t axes = 1; axes < l->scores[i].rank; axes++)
      if (!add_cut(c, es_product(&l->scores[i], axes))) return false;
  }
  for (const es_strided *t = chain->operands; t < chain->operands + ES_CHAIN_OPERANDS; t++)
    for (size_t axes = 1; axes < t->shape.rank; axes++) {
      const size_t product = es_product(&t->shape, axes);
      if (product && product < matrices_of(l->scores) && product < matrices_of(&l->product))
        add_cut(c, product);
    }
  return true;
}

static const char *bind_anew(const es_fusion *fusion, const es_layout *l,
                             const tfl_context *context, es_chain *chain, es_strided *addends,
                             es_strided *result) {
  const es_path *path = &fusion->paths[ES_SCORES];
  const char *failure = follow_result(fusion, l->product, context, result);
  for (size_t i = 0; !failure && i <= ES_V; i++)
    failure = follow_input(&fusion->paths[i], context, chain, i);
  if (failure) return failure;
  chain->operands[ES_Y] = *result;
  cuts c;
  if (!find_cuts(path, l, chain, &c)) return ES_CLASHING_ROWS;
  const size_t rows = c.at[c.count - 1];
  /* The last axis of the rows is that of the queries, along which k and v must not change. */
  const bool lone_query = rows == matrices_of(l->scores) || rows == matrices_of(&l->product);

  for (size_t i = 0; i <= ES_V; i++) {
    const es_shape *scores = i == ES_V ? &l->product : l->scores, *factor = &l->factors[i];
    const size_t tokens = es_size_from_end(factor, 2), depth = es_size_from_end(factor, 1);
    const bool swaps = fusion->swaps[i];
    es_shape shape = spread(&c, matrices_of(scores), scores, factor);
    if ((failure =
             reshape(chain, i,
                     with_axis(with_axis(shape, swaps ? depth : tokens), swaps ? tokens : depth))))
      return failure;
    if (swaps) es_swap_last_axes(&chain->operands[i]);
    if (i == ES_Q) {
      shape = spread(&c, rows, scores, factor);
      if (lone_query) shape = with_axis(shape, 1);
    } else {
      while (shape.rank + 2 < c.count + lone_query) shape = with_axis(shape, 1);
      shape = with_axis(shape, tokens);
    }
    if ((failure = reshape(chain, i, with_axis(shape, depth)))) return failure;
  }

  for (size_t i = 0; i < path->size; i++) {
    addends[i].info.type = 0;
    if (path->steps[i].kind != ES_ADD && path->steps[i].kind != ES_FILL) continue;
    if ((failure = view_of(context, path->steps[i].tensor, &addends[i]))) return failure;
    es_shape shape = spread(&c, rows, &l->scores[i + 1], &addends[i].shape);
    shape =
        with_axis(lone_query ? with_axis(shape, 1) : shape, es_size_from_end(&addends[i].shape, 1));
    addends[i] = es_in_c_order(addends[i].data, addends[i].info, shape);
  }

  es_shape shape = spread(&c, rows, &l->product, &l->product);
  shape = with_axis(lone_query ? with_axis(shape, 1) : shape, es_size_from_end(&l->product, 1));
  if (es_reshape(&chain->operands[ES_Y], &shape) && es_has_contiguous_rows(&chain->operands[ES_Y]))
    return NULL;
  return es_chain_own(chain, ES_Y, es_allocate(result->info, shape));
}

/* Working out the shapes takes as long as a short input's attention. */
static bool bind_again(const es_fusion *fusion, const tfl_context *context, es_binding *b,
                       es_chain *chain) {
  const es_path *scores = &fusion->paths[ES_SCORES];
  for (size_t i = 0; i < scores->size; i++)
    if (b->addends[i].info.type && !find_data(context, scores->steps[i].tensor, &b->addends[i]))
      return false;
  for (size_t i = 0; i <= ES_V; i++) {
    if (!find_data(context, fusion->paths[i].tensor, &b->factors[i])) return false;
    chain->operands[i] = b->factors[i];
  }
  if (!find_data(context, fusion->paths[ES_RESULT].tensor, &b->product)) return false;
  chain->operands[ES_Y] = b->product;
  return true;
}

const char *es_bind_operands(const es_fusion *fusion, const tfl_context *context, es_binding *b,
                             es_chain *chain) {
  if (b->is_reusable && bind_again(fusion, context, b, chain)) return NULL;
  b->is_reusable = false;
  es_layout l;
  const char *failure = es_lay_out(fusion, context, &l);
  if (failure || !es_elements(&l.result)) return failure;
  if (es_elements(&l.result) * es_stored_size(fusion->result_info.type) !=
      context->tensors[fusion->paths[ES_RESULT].tensor].bytes)
    return "its output has another size than its inputs give";
  if ((failure = bind_anew(fusion, &l, context, chain, b->addends, &b->result))) return failure;
  for (size_t i = 0; i < ES_CHAIN_OPERANDS; i++)
    if (chain->owned[i]) return NULL;
  for (size_t i = 0; i <= ES_V; i++) b->factors[i] = chain->operands[i];
  b->product = chain->operands[ES_Y];
  b->is_reusable = true;
  return NULL;
}

bool es_rows_clash(const es_fusion *fusion, const es_layout *layout) {
  cuts c;
  return es_elements(&layout->product) &&
         !find_cuts(&fusion->paths[ES_SCORES], layout, &(es_chain){0}, &c);
}

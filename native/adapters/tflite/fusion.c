/* Finding the chain around a softmax. */
#include "fusion.h"

#include <string.h>

static bool is_real(const tfl_tensor *t) {
  return es_holds_steps(t) ? t->scale > 0 : es_info_of(t).type != 0;
}

static bool read_list(const int *items, int count, int negative_offset, es_shape *list) {
  if (count < 1 || count > ES_MAX_AXES) return false;
  list->rank = (size_t)count;
  for (int i = 0; i < count; i++) {
    int item;
    memcpy(&item, (const char *)items + (size_t)i * sizeof item, sizeof item);
    if (item < -1 && !negative_offset) return false;
    list->sizes[i] = item >= 0         ? (size_t)item
                     : negative_offset ? (size_t)(item + negative_offset)
                                       : ES_ANY_SIZE;
  }
  return true;
}

/* A RESHAPE or a TRANSPOSE that keeps the meaning of the stored values, and depends on no input. */
static bool read_layout_step(const es_graph *graph, const es_operator *op, es_step *step) {
  if (!es_are_stored_alike(es_tensor_at(graph, es_input(op, 0)),
                           es_tensor_at(graph, es_output(op))))
    return false;
  step->kind = op->code == TFL_RESHAPE ? ES_RESHAPE : ES_TRANSPOSE;
  if (op->node->inputs->size == 1) {
    const tfl_reshape_options *options = op->node->builtin_data;
    return op->code == TFL_RESHAPE && options && options->rank <= 8 &&
           read_list(options->shape, options->rank, 0, &step->list);
  }
  const tfl_tensor *list = es_tensor_at(graph, es_input(op, 1));
  if (list->allocation_type != TFL_CONSTANT || list->type != TFL_INT32 || list->dims->size != 1)
    return false;
  const int count = list->dims->data[0];
  return list->bytes == (size_t)count * sizeof(int) &&
         read_list(list->data, count, op->code == TFL_TRANSPOSE ? count : 0, &step->list);
}

/* A number that leaves the rank of `source` alone. */
static bool read_number(const es_graph *graph, int tensor, int source, double *number) {
  return es_constant_number(graph, tensor, number) &&
         es_tensor_at(graph, tensor)->dims->size <= es_tensor_at(graph, source)->dims->size;
}

static bool read_arithmetic_step(const es_graph *graph, const es_operator *op, int position,
                                 es_step *step) {
  const int *activation = op->node->builtin_data;
  step->activation = activation ? *activation : 0;
  if (op->node->inputs->size != 2 || step->activation < 0 || step->activation >= TFL_ACTIVATIONS)
    return false;
  if (position && (op->code == TFL_SUB || op->code == TFL_DIV)) return false;
  step->tensor = es_input(op, !position);
  if (op->code == TFL_ADD || op->code == TFL_SUB) {
    step->kind = ES_ADD, step->number = op->code == TFL_ADD ? 1 : -1;
    return is_real(es_tensor_at(graph, step->tensor));
  }
  step->kind = ES_SCALE;
  if (!read_number(graph, step->tensor, es_input(op, position), &step->number) || !step->number)
    return false;
  if (op->code == TFL_DIV) step->number = 1 / step->number;
  return true;
}

static bool read_fill_step(const es_graph *graph, const es_operator *op, int position,
                           es_step *step) {
  if (op->node->inputs->size != 3 || !position) return false;
  step->kind = ES_FILL, step->tensor = es_input(op, 0), step->fills_where = position == 2;
  const int source = es_input(op, position);
  const tfl_tensor *condition = es_tensor_at(graph, step->tensor);
  /* The first SELECT aligns a condition of one axis with the first. */
  return condition->type == TFL_BOOL &&
         (op->code == TFL_SELECT_V2 ||
          condition->dims->size == es_tensor_at(graph, source)->dims->size) &&
         read_number(graph, es_input(op, 3 - position), source, &step->number);
}

/* Whether `op` does one of `kinds`, a set of bits, to its input at `position`. */
static bool read_step(const es_graph *graph, es_operator *op, int position, unsigned kinds,
                      es_step *step) {
  if (!op->is_plain || op->is_claimed || position >= op->node->inputs->size ||
      !is_real(es_tensor_at(graph, es_input(op, position))) ||
      !is_real(es_tensor_at(graph, es_output(op))))
    return false;
  *step = (es_step){.kind = ES_PASS, .op = op};
  bool is_known = false;
  switch (op->code) {
  case TFL_QUANTIZE:
  case TFL_DEQUANTIZE: is_known = !position; break;
  case TFL_RESHAPE:
  case TFL_TRANSPOSE: is_known = !position && read_layout_step(graph, op, step); break;
  case TFL_ADD:
  case TFL_SUB:
  case TFL_MUL:
  case TFL_DIV: is_known = read_arithmetic_step(graph, op, position, step); break;
  case TFL_SELECT:
  case TFL_SELECT_V2: is_known = read_fill_step(graph, op, position, step); break;
  }
  return is_known && kinds >> step->kind & 1;
}

enum {
  LAYOUT_STEPS = 1 << ES_RESHAPE | 1 << ES_TRANSPOSE,
  WEIGHT_STEPS = 1 << ES_PASS | 1 << ES_RESHAPE,
  SCORE_STEPS = WEIGHT_STEPS | 1 << ES_SCALE | 1 << ES_ADD | 1 << ES_FILL
};

static bool is_product(const es_operator *op) {
  return op->is_plain && !op->is_claimed && op->code == TFL_BATCH_MATMUL &&
         op->node->inputs->size == 2 && op->node->builtin_data;
}

static const tfl_matmul_options *options_of(const es_operator *product) {
  return product->node->builtin_data;
}

/* Appends the steps from a product to `tensor`, and returns that product, or NULL. */
static es_operator *follow_scores(const es_graph *graph, int tensor, size_t room, es_path *path) {
  es_operator *op = es_producer(graph, tensor), *product;
  if (is_product(op)) return op;
  es_step step;
  for (int position = 0; room && position < 3; position++)
    if (read_step(graph, op, position, SCORE_STEPS, &step) &&
        (product = follow_scores(graph, es_input(op, position), room - 1, path))) {
      path->steps[path->size++] = step;
      return product;
    }
  return NULL;
}

/* Appends the steps from `tensor` to the second product. */
static const char *follow_weights(const es_graph *graph, int tensor, es_fusion *fusion) {
  es_path *path = &fusion->paths[ES_SCORES];
  for (;; path->size++) {
    es_operator *op = es_reader(graph, tensor);
    if (op->node && graph->reads[tensor] != 1) return "something else reads its weights";
    if (is_product(op) && es_input(op, 0) == tensor && !options_of(op)->adjoint_left)
      return fusion->products[1] = op, NULL;
    if (path->size == ES_MAX_STEPS ||
        !read_step(graph, op, 0, WEIGHT_STEPS, &path->steps[path->size]) ||
        es_input(op, 0) != tensor)
      return "its weights do not go straight into a BATCH_MATMUL";
    tensor = es_output(op);
  }
}

/* Takes in the nodes before an operand, for as long as nothing else needs them and none saturates.
 */
static void follow_operand(const es_graph *graph, int tensor, unsigned kinds, es_path *path) {
  es_step step;
  while (path->size < ES_MAX_STEPS && graph->reads[tensor] == 1) {
    es_operator *op = es_producer(graph, tensor);
    int position = 0;
    while (position < 2 && !read_step(graph, op, position, kinds, &step)) position++;
    if (position == 2 ||
        (step.kind == ES_SCALE && es_scale_saturates(graph, &step, es_input(op, position))))
      break;
    memmove(path->steps + 1, path->steps, path->size++ * sizeof step);
    path->steps[0] = step;
    tensor = es_input(op, position);
  }
  path->tensor = tensor;
}

/* Likewise behind the result, with one transpose at most. */
static void follow_result(const es_graph *graph, int tensor, es_path *path) {
  unsigned kinds = LAYOUT_STEPS;
  while (path->size < ES_MAX_STEPS && graph->reads[tensor] == 1) {
    es_operator *op = es_reader(graph, tensor);
    es_step *step = &path->steps[path->size];
    if (!read_step(graph, op, 0, kinds, step) || es_input(op, 0) != tensor) break;
    if (step->kind == ES_TRANSPOSE && step->list.sizes[step->list.rank - 1] != step->list.rank - 1)
      break;
    if (step->kind == ES_TRANSPOSE) kinds = 1 << ES_RESHAPE;
    path->size++;
    tensor = es_output(op);
  }
  path->tensor = tensor;
}

static bool may_vary(const tfl_tensor *t, int axis) {
  return t->dims_signature && axis >= 0 && axis < t->dims_signature->size &&
         t->dims_signature->data[axis] < 0;
}

/* Whether another size of an input could make this reshape join rows, which it does not now. */
static bool may_join_rows(const es_graph *graph, const es_step *step) {
  const tfl_tensor *source = es_tensor_at(graph, es_input(step->op, 0));
  for (int axis = 0; axis + 1 < source->dims->size; axis++)
    if (may_vary(source, axis) && step->list.sizes[step->list.rank - 1] == ES_ANY_SIZE) return true;
  return false;
}

/* Whether another size of `other`, along any but its `spared` last axes, could stretch the scores.
 */
static bool may_stretch(const tfl_tensor *other, const tfl_tensor *scores, int spared) {
  for (int axis = other->dims->size - 1 - spared; axis >= 0; axis--) {
    const int own = axis + scores->dims->size - other->dims->size;
    if (may_vary(other, axis) && !may_vary(scores, own) &&
        (own < 0 || scores->dims->data[own] == 1))
      return true;
  }
  return false;
}

static const char *check_scores(const es_graph *graph, const es_fusion *fusion) {
  const es_path *path = &fusion->paths[ES_SCORES];
  for (size_t i = 0; i <= path->size; i++) {
    const es_operator *op = i ? path->steps[i - 1].op : fusion->products[0];
    if (graph->reads[es_output(op)] != 1) return "something else reads its scores";
    if (op->code == TFL_RESHAPE && may_join_rows(graph, &path->steps[i - 1]))
      return "a RESHAPE may not keep the rows of its scores at another size";
    const es_step *next = path->steps + i;
    const bool is_last = i == path->size;
    if ((is_last || next->kind == ES_ADD || next->kind == ES_FILL) &&
        may_stretch(es_tensor_at(graph, is_last ? es_input(fusion->products[1], 1) : next->tensor),
                    es_tensor_at(graph, es_output(op)), is_last ? 2 : 0))
      return "its mask or its values may grow past its scores";
  }
  for (size_t i = 0; i < 2; i++) {
    const es_operator *product = fusion->products[i];
    const tfl_tensor *right = es_tensor_at(graph, es_input(product, 1));
    if (may_vary(right, right->dims->size - (options_of(product)->adjoint_right == i ? 2 : 1)))
      return "its depth is not known before a run";
  }
  return NULL;
}

const char *es_find_fusion(const es_graph *graph, es_operator *softmax, es_fusion *fusion,
                           bool *is_near) {
  /* A softmax subtracts the maximum first, so its beta cannot make a finite mask overflow. */
  const double beta = *(const float *)softmax->node->builtin_data;
  *fusion = (es_fusion){.beta = 1, .rules = ES_PLAIN_RULES};
  fusion->rules.softmax_beta = fabs(beta);
  es_path *scores = &fusion->paths[ES_SCORES];
  es_operator *first = fusion->products[0] =
      follow_scores(graph, es_input(softmax, 0), ES_MAX_STEPS - 4, scores);
  *is_near = first || softmax->leads_to_product;
  if (!first)
    return "its scores do not come from a BATCH_MATMUL through scales, masks and constant reshapes "
           "alone";
  if (!softmax->is_plain) return "a tensor of its softmax is a variable";
  if (!beta) return "its softmax has a beta of 0";
  scores->steps[scores->size++] =
      (es_step){.kind = ES_SCALE, .op = softmax, .number = copysign(1, beta)};
  const char *obstacle;
  if ((obstacle = follow_weights(graph, es_output(softmax), fusion)) ||
      (obstacle = check_scores(graph, fusion)) || (obstacle = es_find_ranges(graph, fusion)))
    return obstacle;

  const es_operator *second = fusion->products[1];
  follow_operand(graph, es_input(first, 0), LAYOUT_STEPS | 1 << ES_SCALE, &fusion->paths[ES_Q]);
  follow_operand(graph, es_input(first, 1), LAYOUT_STEPS | 1 << ES_SCALE, &fusion->paths[ES_K]);
  follow_operand(graph, es_input(second, 1), LAYOUT_STEPS, &fusion->paths[ES_V]);
  follow_result(graph, es_output(second), &fusion->paths[ES_RESULT]);
  fusion->swaps[ES_Q] = options_of(first)->adjoint_left;
  fusion->swaps[ES_K] = !options_of(first)->adjoint_right;
  fusion->swaps[ES_V] = options_of(second)->adjoint_right;
  const tfl_tensor *product = es_tensor_at(graph, es_output(first));
  fusion->queries_vary = may_vary(product, product->dims->size - 2);
  fusion->keys_vary = may_vary(product, product->dims->size - 1);
  fusion->result_info = es_info_of(es_tensor_at(graph, es_output(second)));
  for (const es_path *path = fusion->paths; path < fusion->paths + ES_PATHS; path++)
    for (size_t i = 0; i < path->size; i++)
      if (path->steps[i].kind == ES_SCALE) fusion->beta *= path->steps[i].number;
  return NULL;
}

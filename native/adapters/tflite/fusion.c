/* Finding the chain around a softmax. */
#include "fusion.h"

#include <float.h>
#include <string.h>

#include "constants.h"

/* A higher fill would too often leave a chain that clears its weights to the slow way. */
#define HIGHEST_CLEARED_FILL (-1e8)

enum {
  LAYOUT_STEPS = 1 << ES_RESHAPE | 1 << ES_TRANSPOSE,
  WEIGHT_STEPS = 1 << ES_PASS | 1 << ES_RESHAPE,
  SCORE_STEPS = WEIGHT_STEPS | 1 << ES_SCALE | 1 << ES_ADD | 1 << ES_FILL | 1 << ES_TRANSPOSE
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
    if (es_read_step(graph, op, position, SCORE_STEPS, &step) &&
        (product = follow_scores(graph, es_input(op, position), room - 1, path))) {
      path->steps[path->size++] = step;
      return product;
    }
  return NULL;
}

static bool swaps_last_axes(const es_shape *order) {
  for (size_t i = 0; i + 2 < order->rank; i++)
    if (order->sizes[i] != i) return false;
  return es_size_from_end(order, 1) + 2 == order->rank &&
         es_size_from_end(order, 2) + 1 == order->rank;
}

/* Keras multiplies the keys by the queries, and transposes that. Such a step becomes one that does
 * nothing, and the product's operands change places. */
static const char *undo_transposes(es_path *scores, bool *keys_come_first) {
  bool may_move = true;
  for (es_step *step = scores->steps; step < scores->steps + scores->size; step++) {
    if (step->kind == ES_TRANSPOSE) {
      if (!may_move) return "its scores are transposed after a mask or a RESHAPE";
      if (!swaps_last_axes(&step->list)) return "a TRANSPOSE of its scores moves their heads";
      step->kind = ES_PASS, *keys_come_first ^= true;
    }
    may_move &= step->kind == ES_PASS || step->kind == ES_SCALE;
  }
  return NULL;
}

/* Whether `op` writes 0 over the weights `tensor`. */
static bool read_clearing(const es_graph *graph, es_operator *op, int tensor, es_step *step) {
  for (int position = 1; position < 3; position++)
    if (es_read_step(graph, op, position, 1 << ES_FILL, step) && es_input(op, position) == tensor)
      return !step->number;
  return false;
}

/* The clearing becomes a step that does nothing, if the keys that it clears have a low fill. */
static const char *take_clearing(const es_graph *graph, es_fusion *fusion, es_step *clearing) {
  const double low = es_find_low_fill(graph, fusion, &fusion->fill);
  const es_step *fill = &fusion->paths[ES_SCORES].steps[fusion->fill];
  bool matches = low * fusion->rules.softmax_beta <= HIGHEST_CLEARED_FILL && low >= -FLT_MAX &&
                 fill->tensor == clearing->tensor && fill->fills_where == clearing->fills_where;
  for (; matches && fill < clearing; fill++) matches = fill->kind != ES_RESHAPE;
  if (!matches)
    return "a SELECT clears its weights, and not just where float scores were filled with -1e8 or "
           "less";
  clearing->kind = ES_PASS, fusion->clears_weights = true;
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
    es_step *step = &path->steps[path->size];
    if (path->size < ES_MAX_STEPS && read_clearing(graph, op, tensor, step)) {
      const char *obstacle = take_clearing(graph, fusion, step);
      if (obstacle) return obstacle;
    } else if (path->size == ES_MAX_STEPS || !es_read_step(graph, op, 0, WEIGHT_STEPS, step) ||
               es_input(op, 0) != tensor) {
      return "its weights do not go straight into a BATCH_MATMUL";
    }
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
    while (position < 2 && !es_read_step(graph, op, position, kinds, &step)) position++;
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
    if (!es_read_step(graph, op, 0, kinds, step) || es_input(op, 0) != tensor) break;
    if (step->kind == ES_TRANSPOSE && step->list.sizes[step->list.rank - 1] != step->list.rank - 1)
      break;
    if (step->kind == ES_TRANSPOSE) kinds = 1 << ES_RESHAPE;
    path->size++;
    tensor = es_output(op);
  }
  path->tensor = tensor;
}

/* Whether another size of an input could make this reshape join rows, which it does not now. */
static bool may_join_rows(const es_graph *graph, const es_step *step) {
  const tfl_tensor *source = es_tensor_at(graph, es_input(step->op, 0));
  for (int axis = 0; axis + 1 < source->dims->size; axis++)
    if (es_may_vary(source, axis) && step->list.sizes[step->list.rank - 1] == ES_ANY_SIZE)
      return true;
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
        es_may_stretch(
            es_tensor_at(graph, is_last ? es_input(fusion->products[1], 1) : next->tensor),
            es_tensor_at(graph, es_output(op)), is_last ? 2 : 0))
      return "its mask or its values may grow past its scores";
  }
  for (size_t i = 0; i < 2; i++) {
    const es_operator *product = fusion->products[i];
    const tfl_tensor *right = es_tensor_at(graph, es_input(product, 1));
    if (es_may_vary(right, right->dims->size - (options_of(product)->adjoint_right == i ? 2 : 1)))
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
  bool keys_come_first = false;
  if ((obstacle = undo_transposes(scores, &keys_come_first)) ||
      (obstacle = follow_weights(graph, es_output(softmax), fusion)) ||
      (obstacle = check_scores(graph, fusion)) || (obstacle = es_find_ranges(graph, fusion)))
    return obstacle;

  const es_operator *second = fusion->products[1];
  const size_t left = keys_come_first ? ES_K : ES_Q, right = keys_come_first ? ES_Q : ES_K;
  follow_operand(graph, es_input(first, 0), LAYOUT_STEPS | 1 << ES_SCALE, &fusion->paths[left]);
  follow_operand(graph, es_input(first, 1), LAYOUT_STEPS | 1 << ES_SCALE, &fusion->paths[right]);
  follow_operand(graph, es_input(second, 1), LAYOUT_STEPS, &fusion->paths[ES_V]);
  follow_result(graph, es_output(second), &fusion->paths[ES_RESULT]);
  fusion->swaps[left] = options_of(first)->adjoint_left;
  fusion->swaps[right] = !options_of(first)->adjoint_right;
  fusion->swaps[ES_V] = options_of(second)->adjoint_right;
  const tfl_tensor *product = es_tensor_at(graph, es_output(first));
  fusion->queries_vary = es_may_vary(product, product->dims->size - 2 + keys_come_first);
  fusion->keys_vary = es_may_vary(product, product->dims->size - 1 - keys_come_first);
  fusion->result_info = es_info_of(es_tensor_at(graph, es_output(second)));
  for (const es_path *path = fusion->paths; path < fusion->paths + ES_PATHS; path++)
    for (size_t i = 0; i < path->size; i++)
      if (path->steps[i].kind == ES_SCALE) fusion->beta *= path->steps[i].number;
  fusion->has_constant_addends = true;
  for (const es_step *step = scores->steps; step < scores->steps + scores->size; step++)
    if (step->kind == ES_ADD || step->kind == ES_FILL)
      fusion->has_constant_addends &= es_find_constant(graph, step->tensor) != ES_NO_TENSOR;
  fusion->low_fill = es_find_low_fill(graph, fusion, &fusion->fill);
  if (fusion->clears_weights &&
      (!fusion->low_fill || es_tensor_at(graph, fusion->paths[ES_V].tensor)->type != TFL_FLOAT32))
    return "a SELECT clears its weights, and its second product is not in float32";
  return NULL;
}

#include "norm_terms.h"

#include <math.h>

#include "constants.h"

#define REACH 96 /* the nodes after the first among which the others must be */

/* With m for a row's mean, and r for the reciprocal root of its variance plus epsilon. */
enum {
  NOTHING = 1 << 0, /* the second operand of a node that has one */
  NUMBER = 1 << 1,
  ROW = 1 << 2,
  X = 1 << 3,
  MEAN = 1 << 4,
  CENTRED = 1 << 5,
  SQUARES = 1 << 6,
  SUM_OF_SQUARES = 1 << 7,
  VARIANCE = 1 << 8,
  ZERO = 1 << 9, /* the mean of x - m, by which Keras corrects the variance */
  RAISED = 1 << 10,
  R = 1 << 11,
  WEIGHTED_R = 1 << 12,
  M_R = 1 << 13,
  X_R = 1 << 14,
  SHIFT = 1 << 15, /* bias - m * r */
  NORMED = 1 << 16,
  /* The same without the mean. */
  RMS_SQUARES = 1 << 17,
  RMS_SUM = 1 << 18,
  RMS_MEAN = 1 << 19,
  RMS_RAISED = 1 << 20,
  RMS_R = 1 << 21,
  RMS_NORMED = 1 << 22,

  CONSTANT = NUMBER | ROW,
  ANY_R = R | WEIGHTED_R,
  RESULTS = NORMED | RMS_NORMED,
  ONE_FOR_EACH_ROW = MEAN | SUM_OF_SQUARES | VARIANCE | ZERO | RAISED | R | M_R | SHIFT | RMS_SUM |
                     RMS_MEAN | RMS_RAISED | RMS_R
};

/* What a rule's constant is to the norm. */
typedef enum purpose { UNUSED, EPSILON, SHARE, FACTORS, BIAS } purpose;

static const struct rule {
  int code;
  unsigned left, right, result;
  purpose use;
} rules[] = {{TFL_MEAN, X, NOTHING, MEAN, UNUSED},
             {TFL_SUB, X, MEAN, CENTRED, UNUSED},
             {TFL_SQUARED_DIFFERENCE, X, MEAN, SQUARES, UNUSED},
             {TFL_SQUARE, CENTRED, NOTHING, SQUARES, UNUSED},
             {TFL_MUL, CENTRED, CENTRED, SQUARES, UNUSED},
             {TFL_MEAN, SQUARES, NOTHING, VARIANCE, UNUSED},
             {TFL_SUM, SQUARES, NOTHING, SUM_OF_SQUARES, UNUSED},
             {TFL_MUL, SUM_OF_SQUARES, NUMBER, VARIANCE, SHARE},
             {TFL_MEAN, CENTRED, NOTHING, ZERO, UNUSED},
             {TFL_SQUARE, ZERO, NOTHING, ZERO, UNUSED},
             {TFL_SUB, VARIANCE, ZERO, VARIANCE, UNUSED},
             {TFL_ADD, VARIANCE, NUMBER, RAISED, EPSILON},
             {TFL_RSQRT, RAISED, NOTHING, R, UNUSED},
             {TFL_MUL, R, CONSTANT, WEIGHTED_R, FACTORS},
             {TFL_MUL, CENTRED, ANY_R, NORMED, UNUSED},
             {TFL_MUL, MEAN, ANY_R, M_R, UNUSED},
             {TFL_MUL, X, ANY_R, X_R, UNUSED},
             {TFL_SUB, CONSTANT, M_R, SHIFT, BIAS},
             {TFL_ADD, X_R, SHIFT, NORMED, UNUSED},
             {TFL_SUB, X_R, M_R, NORMED, UNUSED},
             {TFL_MUL, NORMED, CONSTANT, NORMED, FACTORS},
             {TFL_ADD, NORMED, CONSTANT, NORMED, BIAS},

             {TFL_SQUARE, X, NOTHING, RMS_SQUARES, UNUSED},
             {TFL_MUL, X, X, RMS_SQUARES, UNUSED},
             {TFL_MEAN, RMS_SQUARES, NOTHING, RMS_MEAN, UNUSED},
             {TFL_SUM, RMS_SQUARES, NOTHING, RMS_SUM, UNUSED},
             {TFL_MUL, RMS_SUM, NUMBER, RMS_MEAN, SHARE},
             {TFL_ADD, RMS_MEAN, NUMBER, RMS_RAISED, EPSILON},
             {TFL_RSQRT, RMS_RAISED, NOTHING, RMS_R, UNUSED},
             {TFL_MUL, X, RMS_R, RMS_NORMED, UNUSED},
             {TFL_MUL, RMS_NORMED, CONSTANT, RMS_NORMED, FACTORS}};

static bool reduces(int code) { return code == TFL_MEAN || code == TFL_SUM; }

static int find_term(const es_found_norm *n, int tensor) {
  int i = (int)n->size;
  while (i-- && n->terms[i].tensor != tensor) {
  }
  return i;
}

/* The meaning of an input, which it also enters into the term. It is 0 for none. */
static unsigned read_operand(const es_graph *graph, const es_found_norm *n, int position,
                             es_term *t) {
  const es_operator *op = t->step.op;
  if (position >= op->node->inputs->size || (position && reduces(op->code))) return NOTHING;
  const int tensor = es_input(op, position), term = t->operands[position] = find_term(n, tensor);
  if (term >= 0) return n->terms[term].meaning;
  t->constant = tensor;
  return es_find_row(graph, tensor, 1) != ES_NO_TENSOR           ? NUMBER
         : es_find_row(graph, tensor, n->length) != ES_NO_TENSOR ? ROW
                                                                 : 0;
}

/* False if its operands hold different roots. */
static bool inherit(const es_found_norm *n, es_term *t) {
  for (size_t i = 0; i < 2; i++) {
    const es_term *from = &n->terms[t->operands[i] < 0 ? 0 : t->operands[i]];
    if (!from->root) continue;
    if (t->root && t->root != from->root) return false;
    t->root = from->root, t->epsilon = from->epsilon, t->factors = from->factors;
    if (from->bias != ES_NO_TENSOR) t->bias = from->bias;
  }
  return true;
}

static bool use_constant(const es_graph *graph, const es_found_norm *n, purpose use, es_term *t) {
  if (use == UNUSED) return true;
  double number = NAN;
  es_constant_number(graph, t->constant, &number);
  if (use == SHARE) return fabs(number * (double)n->length - 1) < 2e-7;
  if (use == EPSILON)
    return t->root = (int)n->size, t->epsilon = number, number >= 0 && number < 1e30;
  if (t->bias != ES_NO_TENSOR || (use == FACTORS && t->factors != ES_NO_TENSOR)) return false;
  const int row = es_find_row(graph, t->constant, n->length);
  if (use == FACTORS) t->root = (int)n->size, t->factors = row;
  if (use == BIAS && number != 0) t->bias = row;
  return true;
}

static bool read_reduction(const es_graph *graph, es_term *t) {
  const es_operator *op = t->step.op;
  if (op->node->inputs->size != 2 || !op->node->builtin_data) return false;
  t->keeps_axes = *(const bool *)op->node->builtin_data;
  return es_read_axes(es_tensor_at(graph, es_input(op, 1)),
                      es_tensor_at(graph, es_input(op, 0))->dims->size, &t->step.list);
}

static bool read_term(const es_graph *graph, const es_found_norm *n, es_operator *op, es_term *t) {
  if (!es_is_float_node(graph, op)) return false;
  *t = (es_term){.tensor = es_output(op),
                 .code = op->code,
                 .operands = {-1, -1},
                 .constant = ES_NO_TENSOR,
                 .step.op = op,
                 .factors = ES_NO_TENSOR,
                 .bias = ES_NO_TENSOR};
  const unsigned left = read_operand(graph, n, 0, t);
  if (op->code == TFL_RESHAPE)
    return (t->meaning = left & ONE_FOR_EACH_ROW) && inherit(n, t) &&
           es_read_step(graph, op, 0, 1 << ES_RESHAPE, &t->step);
  if (!left || op->node->inputs->size > 2) return false;
  const unsigned right = read_operand(graph, n, 1, t);
  const bool commutes = op->code != TFL_SUB;
  for (const struct rule *r = rules; r < rules + sizeof rules / sizeof *rules; r++) {
    if (r->code != op->code ||
        !((left & r->left && right & r->right) || (commutes && right & r->left && left & r->right)))
      continue;
    t->meaning = r->result;
    const int activation = es_activation_of(op); /* a RELU leaves a variance alone */
    return (!activation || (activation == TFL_RELU_ACTIVATION && r->result == VARIANCE)) &&
           (!reduces(op->code) || read_reduction(graph, t)) && inherit(n, t) &&
           use_constant(graph, n, r->use, t);
  }
  return false;
}

/* False if another node reads a term that is not a whole norm. */
static bool mark_terms(const es_graph *graph, es_found_norm *n) {
  int reads[ES_MAX_TERMS] = {0};
  for (size_t i = n->size; --i;) {
    es_term *t = &n->terms[i];
    if (!(t->is_needed = reads[i] || t->meaning & RESULTS)) continue;
    t->is_result = !reads[i] || reads[i] < graph->reads[t->tensor];
    if (t->is_result && !(t->meaning & RESULTS)) return false;
    for (size_t j = 0; j < 2; j++)
      if (t->operands[j] >= 0) reads[t->operands[j]]++;
  }
  return true;
}

bool es_find_norm(const es_graph *graph, es_operator *first, es_found_norm *n) {
  es_shape shapes[ES_MAX_TERMS];
  if (!es_is_float_node(graph, first)) return false;
  const tfl_tensor *x = es_tensor_at(graph, es_input(first, 0));
  if (!es_shape_of(x, shapes) || es_may_vary(x, x->dims->size - 1)) return false;
  if ((n->length = es_size_from_end(shapes, 1)) < 2) return false;
  n->terms[0] = (es_term){.tensor = es_input(first, 0), .meaning = X};
  n->size = 1;
  for (es_operator *op = first; op->node && op - first < REACH && n->size < ES_MAX_TERMS; op++) {
    if (read_term(graph, n, op, &n->terms[n->size])) n->size++;
    if (n->size == 1) return false;
  }
  return mark_terms(graph, n) && n->terms[1].is_needed &&
         es_lay_out_norm(n, graph->context, shapes);
}

es_op es_norm_of(const es_term *result) {
  return result->meaning == NORMED ? ES_LAYER_NORM : ES_RMS_NORM;
}

/* False unless it reduces the last axis, and others only where their size is 1. */
static bool reduce(const es_term *t, es_shape *shape) {
  const es_shape before = *shape, *axes = &t->step.list;
  shape->rank = 0;
  for (size_t axis = 0; axis < before.rank; axis++) {
    bool is_reduced = false;
    for (size_t i = 0; i < axes->rank; i++) is_reduced |= axes->sizes[i] == axis;
    if (axis + 1 == before.rank ? !is_reduced : is_reduced && before.sizes[axis] != 1) return false;
    if (!is_reduced || t->keeps_axes)
      shape->sizes[shape->rank++] = is_reduced ? 1 : before.sizes[axis];
  }
  return true;
}

/* A term has either an entry for each of x, or one for each row. Where the two kinds meet, the
 * second must be a column. */
bool es_lay_out_norm(const es_found_norm *n, const tfl_context *context,
                     es_shape shapes[ES_MAX_TERMS]) {
  if (!es_shape_of(&context->tensors[n->terms[0].tensor], shapes) ||
      es_size_from_end(shapes, 1) != n->length)
    return false;
  const size_t rows = es_product(shapes, shapes->rank - 1);
  bool is_wide[ES_MAX_TERMS] = {true};
  for (size_t i = 1; i < n->size; i++) {
    const es_term *t = &n->terms[i];
    es_shape *shape = &shapes[i];
    if (!t->is_needed) continue;
    *shape = (es_shape){0};
    if (t->constant != ES_NO_TENSOR) es_shape_of(&context->tensors[t->constant], shape);
    bool are_columns = true;
    is_wide[i] = es_elements(shape) > 1;
    for (const int *from = t->operands; from < t->operands + 2; from++) {
      if (*from < 0) continue;
      if (!es_cover(shape, &shapes[*from])) return false;
      is_wide[i] |= is_wide[*from];
      are_columns &= is_wide[*from] || es_size_from_end(&shapes[*from], 1) == 1;
    }
    if (is_wide[i] && (!are_columns || t->code == TFL_RESHAPE)) return false;
    if (reduces(t->code) ? is_wide[i] = false, !reduce(t, shape) : !es_apply_step(&t->step, shape))
      return false;
    if (es_elements(shape) != (is_wide[i] ? rows * n->length : rows)) return false;
  }
  return true;
}

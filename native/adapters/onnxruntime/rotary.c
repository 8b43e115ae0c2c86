/* The Rotary operator: x * cos + turned(x) * sin. It only saves the runtime nine calls and their
 * copies, so it needs no kernel. A task is one matrix, such as a head's. */
#include <string.h>

#include "node.h"

#define ELEMENTS_WORTH_SHARING 32768

enum { X, COS, SIN, Y, TENSORS };

typedef float four __attribute__((vector_size(16)));

typedef struct attributes {
  int64_t depth, heads; /* the second is 0 if x has an axis for them already */
  es_tensor_attributes x;
} attributes;

static const char *read_attributes(const es_source *source, void *into) {
  attributes *a = into;
  if (!es_read_int(source, "depth", &a->depth) || a->depth < 1 || a->depth > INT32_MAX ||
      a->depth % 8)
    return "it needs the attribute depth, as a multiple of 8";
  if (es_read_int(source, "heads", &a->heads) && (a->heads < 1 || a->heads > INT32_MAX))
    return "heads must be positive";
  const char *failure = es_read_tensor_attributes(source, "x", &a->x);
  if (failure || !a->x.axes.rank) return failure;
  es_strided any = {.shape.rank = a->x.axes.rank};
  const bool is_order = es_transpose(&any, &a->x.axes);
  return is_order && es_size_from_end(&a->x.axes, 1) == a->x.axes.rank - 1
             ? NULL
             : "x_axes must name each axis once, and keep the last one last";
}

static four load(const char *from) {
  four v;
  return memcpy(&v, from, sizeof v), v;
}

static void turn_row(char *const at[TENSORS], size_t half) {
  for (size_t i = 0; i < half; i += sizeof(four)) {
    const four early = load(at[X] + i), late = load(at[X] + half + i);
    const four first = early * load(at[COS] + i) - late * load(at[SIN] + i),
               second = late * load(at[COS] + half + i) + early * load(at[SIN] + half + i);
    memcpy(at[Y] + i, &first, sizeof first);
    memcpy(at[Y] + half + i, &second, sizeof second);
  }
}

static es_status run_task(const void *tensors, size_t task, void *workspace) {
  (void)workspace;
  const es_strided *t = tensors;
  const size_t axis = t->shape.rank - 2, half = t->shape.sizes[axis + 1] / 2 * sizeof(float);
  char *matrices[TENSORS], *rows[TENSORS];
  for (size_t i = 0; i < TENSORS; i++) matrices[i] = es_position(t + i, axis, task);
  for (size_t row = 0; row < t->shape.sizes[axis]; row++) {
    for (size_t i = 0; i < TENSORS; i++)
      rows[i] = matrices[i] + (ptrdiff_t)row * t[i].strides[axis];
    turn_row(rows, half);
  }
  return ES_OK;
}

static const char *arrange(const attributes *a, es_strided *x) {
  if (a->heads) {
    es_shape parted = x->shape;
    if (!parted.rank || parted.rank == ES_MAX_AXES ||
        es_size_from_end(&parted, 1) != (uint64_t)(a->heads * a->depth))
      return "x cannot be parted into its heads";
    parted.sizes[parted.rank - 1] = (size_t)a->heads;
    parted.sizes[parted.rank++] = (size_t)a->depth;
    *x = es_in_c_order(x->data, x->info, parted);
  }
  return !a->x.axes.rank || es_transpose(x, &a->x.axes) ? NULL : "x_axes do not fit x";
}

static const char *run(es_node_call *call) {
  static const es_tensor_attributes plain;
  const attributes *a = call->node->attributes;
  es_strided t[TENSORS];
  es_shape shape = {0};
  const char *failure;
  for (size_t i = 0; i < Y; i++) {
    if ((failure = es_read_input(call, i, &plain, t + i)) || (i == X && (failure = arrange(a, t))))
      return failure;
    if (es_size_from_end(&t[i].shape, 1) != (size_t)a->depth || !es_cover(&shape, &t[i].shape))
      return "x, cos and sin must broadcast, and each have rows of its depth";
  }
  if ((failure = es_make_output(call, 0, &plain, shape, t + Y)) || !es_elements(&shape))
    return failure;
  es_cover(&shape, &(es_shape){2, {1, 1}});
  for (size_t i = 0; i < TENSORS; i++) es_broadcast(t + i, &shape);
  return es_run_tasks(call, NULL, run_task, t, es_product(&shape, shape.rank - 2),
                      es_elements(&shape) >= ELEMENTS_WORTH_SHARING);
}

static const es_port inputs[] = {
    {.type = ORT_FLOAT32}, {.type = ORT_FLOAT32}, {.type = ORT_FLOAT32}};
static const es_port outputs[] = {{.type = ORT_FLOAT32}};

const es_kind es_rotary_kind = {ES_PORTS(inputs), ES_PORTS(outputs), sizeof(attributes),
                                read_attributes, run};

#include "strided.h"

#include <stdlib.h>
#include <string.h>

size_t es_product(const es_shape *shape, size_t axes) {
  size_t product = 1;
  for (size_t i = 0; i < axes; i++)
    if (__builtin_mul_overflow(product, shape->sizes[i], &product)) product = SIZE_MAX;
  return product;
}

bool es_cover(es_shape *shape, const es_shape *other) {
  es_shape both = {.rank = shape->rank > other->rank ? shape->rank : other->rank};
  for (size_t n = 1; n <= both.rank; n++) {
    const size_t a = es_size_from_end(shape, n), b = es_size_from_end(other, n);
    if (a != b && a != 1 && b != 1) return false;
    both.sizes[both.rank - n] = a == 1 ? b : a;
  }
  *shape = both;
  return true;
}

size_t es_stored_size(es_type type) {
  return type == ES_FLOAT32 ? 4 : type == ES_INT8 || type == ES_UINT8 ? 1 : 2;
}

es_strided es_in_c_order(void *data, es_tensor_info info, es_shape shape) {
  es_strided t = {.data = data, .info = info, .shape = shape};
  size_t stride = es_stored_size(info.type);
  for (size_t i = shape.rank; i--; stride *= shape.sizes[i]) t.strides[i] = (ptrdiff_t)stride;
  return t;
}

es_strided es_allocate(es_tensor_info info, es_shape shape) {
  const size_t count = es_elements(&shape), size = es_stored_size(info.type);
  return es_in_c_order(count < PTRDIFF_MAX / size ? malloc(count * size + 1) : NULL, info, shape);
}

bool es_transpose(es_strided *t, const es_shape *order) {
  const es_strided before = *t;
  unsigned named = 0;
  if (order->rank != t->shape.rank) return false;
  for (size_t i = 0; i < order->rank; i++) {
    const size_t axis = order->sizes[i];
    if (axis >= order->rank || named & 1u << axis) return false;
    named |= 1u << axis;
    t->shape.sizes[i] = before.shape.sizes[axis];
    t->strides[i] = before.strides[axis];
  }
  return true;
}

void es_swap_last_axes(es_strided *t) {
  es_shape order = {.rank = t->shape.rank};
  for (size_t i = 0; i < order.rank; i++)
    order.sizes[i] = i + 2 < order.rank ? i : 2 * order.rank - 3 - i;
  es_transpose(t, &order);
}

es_shape es_inverse_order(const es_shape *order) {
  es_shape inverse = {.rank = order->rank};
  for (size_t axis = 0; axis < order->rank; axis++)
    while (inverse.sizes[axis] < order->rank && order->sizes[inverse.sizes[axis]] != axis)
      inverse.sizes[axis]++;
  return inverse;
}

bool es_reshape(es_strided *t, const es_shape *shape) {
  es_strided result = es_in_c_order(t->data, t->info, *shape);
  /* From the last axis on, each new one takes its size out of a run of evenly spaced elements. */
  size_t unread = t->shape.rank, run = 1;
  ptrdiff_t stride = (ptrdiff_t)es_stored_size(t->info.type);
  for (size_t i = es_elements(shape) ? shape->rank : 0; i--;) {
    while (run % shape->sizes[i]) {
      const size_t size = t->shape.sizes[--unread];
      if (size == 1) continue;
      if (run == 1) stride = t->strides[unread];
      if (t->strides[unread] != stride * (ptrdiff_t)run) return false;
      run *= size;
    }
    result.strides[i] = stride;
    stride *= (ptrdiff_t)shape->sizes[i];
    run /= shape->sizes[i];
  }
  *t = result;
  return true;
}

void es_broadcast(es_strided *t, const es_shape *shape) {
  for (size_t n = 1; n <= shape->rank; n++)
    t->strides[shape->rank - n] =
        es_size_from_end(&t->shape, n) == 1 ? 0 : t->strides[t->shape.rank - n];
  t->shape = *shape;
}

char *es_position(const es_strided *t, size_t axes, size_t index) {
  ptrdiff_t offset = 0;
  for (size_t i = axes; i--; index /= t->shape.sizes[i])
    offset += (ptrdiff_t)(index % t->shape.sizes[i]) * t->strides[i];
  return t->data + offset;
}

static ptrdiff_t stride_from_end(const es_strided *t, size_t n) {
  return n <= t->shape.rank ? t->strides[t->shape.rank - n] : 0;
}

bool es_has_contiguous_rows(const es_strided *t) {
  return es_size_from_end(&t->shape, 1) <= 1 ||
         stride_from_end(t, 1) == (ptrdiff_t)es_stored_size(t->info.type);
}

/* Narrow strips keep the lines of a transposed matrix in the cache until they are used up. */
#define STRIP 16

static inline __attribute__((always_inline)) void copy_matrix(size_t item_size,
                                                              const es_strided *from,
                                                              const char *source,
                                                              const es_strided *to, char *target) {
  const ptrdiff_t rows = (ptrdiff_t)es_size_from_end(&to->shape, 2),
                  columns = (ptrdiff_t)es_size_from_end(&to->shape, 1);
  const ptrdiff_t from_row = stride_from_end(from, 2), from_column = stride_from_end(from, 1),
                  to_row = stride_from_end(to, 2), to_column = stride_from_end(to, 1);
  if (es_has_contiguous_rows(from) && es_has_contiguous_rows(to)) {
    for (ptrdiff_t i = 0; i < rows; i++)
      memcpy(target + i * to_row, source + i * from_row, (size_t)columns * item_size);
    return;
  }
  for (ptrdiff_t first = 0; first < rows; first += STRIP)
    for (ptrdiff_t j = 0, end = first + STRIP < rows ? first + STRIP : rows; j < columns; j++)
      for (ptrdiff_t i = first; i < end; i++)
        memcpy(target + i * to_row + j * to_column, source + i * from_row + j * from_column,
               item_size);
}

void es_copy(const es_strided *from, const es_strided *to) {
  const size_t axes = to->shape.rank > 2 ? to->shape.rank - 2 : 0,
               size = es_stored_size(to->info.type);
  for (size_t i = es_elements(&to->shape) ? es_product(&to->shape, axes) : 0; i--;) {
    const char *source = es_position(from, axes, i);
    char *target = es_position(to, axes, i);
    if (size == 4)
      copy_matrix(4, from, source, to, target);
    else if (size == 2)
      copy_matrix(2, from, source, to, target);
    else
      copy_matrix(1, from, source, to, target);
  }
}

#include "view.h"

#include <string.h>

#include "runtime/types.h"

#define INLINE static inline __attribute__((always_inline))

es_status es_view_open(const es_operand *operand, size_t item_size, size_t elements,
                       es_view *view) {
  const es_status wrong_shape = operand->role == ES_MASK ? ES_ERROR_MASK : ES_ERROR_OPERAND;
  if (!operand->data || (operand->rank && !(operand->shape && operand->strides)))
    return ES_ERROR_NULL;
  if (operand->rank > ES_MAX_RANK) return wrong_shape;

  size_t covered = 1, last = 0;
  view->data = operand->data;
  view->item_size = item_size;
  view->shape[0] = 1;
  view->strides[0] = 0;
  for (size_t axis = operand->rank; axis-- > 0;) {
    size_t size = operand->shape[axis];
    ptrdiff_t stride = operand->strides[axis], extent;
    if (__builtin_mul_overflow(covered, size, &covered)) return wrong_shape;
    if (size == 1) continue;
    if (view->shape[last] > 1) {
      if (__builtin_mul_overflow(view->strides[last], view->shape[last], &extent))
        return wrong_shape;
      if (stride == extent) {
        view->shape[last] *= size;
        continue;
      }
      last++;
    }
    view->shape[last] = size;
    view->strides[last] = stride;
  }
  view->rank = last + 1;
  return covered == elements ? ES_OK : wrong_shape;
}

/* With a constant `size`, each item is one move. */
INLINE void copy_items(size_t size, uint8_t *restrict to, const uint8_t *restrict from,
                       ptrdiff_t step, size_t count) {
  if (step == (ptrdiff_t)size)
    memcpy(to, from, count * size);
  else if (step == 0 && size == 1)
    memset(to, *from, count);
  else
    for (size_t i = 0; i < count; i++) memcpy(to + i * size, from + (ptrdiff_t)i * step, size);
}

INLINE const uint8_t *read_items(size_t size, const es_view *view, size_t first, size_t count,
                                 uint8_t *buffer) {
  size_t position[ES_MAX_RANK];
  ptrdiff_t line = 0; /* the offset of the innermost dimension's first item */
  const size_t width = view->shape[0];
  const ptrdiff_t step = view->strides[0];
  size_t column = first % width;
  first /= width;
  for (size_t axis = 1; axis < view->rank; axis++) {
    position[axis] = first % view->shape[axis];
    first /= view->shape[axis];
    line += (ptrdiff_t)position[axis] * view->strides[axis];
  }
  if (step == (ptrdiff_t)size && column + count <= width) return view->data + line + column * size;

  for (size_t done = 0; done < count; column = 0) {
    const size_t run = es_min(width - column, count - done);
    copy_items(size, buffer + done * size, view->data + line + (ptrdiff_t)column * step, step, run);
    done += run;
    for (size_t axis = 1; axis < view->rank; axis++) {
      if (++position[axis] < view->shape[axis]) {
        line += view->strides[axis];
        break;
      }
      line -= (ptrdiff_t)(view->shape[axis] - 1) * view->strides[axis];
      position[axis] = 0;
    }
  }
  return buffer;
}

const uint8_t *es_view_read(const es_view *view, size_t first, size_t count, void *buffer) {
  switch (view->item_size) {
  case 1: return read_items(1, view, first, count, buffer);
  case 2: return read_items(2, view, first, count, buffer);
  case 4: return read_items(4, view, first, count, buffer);
  default: return read_items(8, view, first, count, buffer);
  }
}

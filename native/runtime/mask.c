#include "mask.h"

#include <string.h>

#include "types.h"

es_status es_mask_open(const es_mask *mask, size_t elements, es_mask_view *view) {
  if (mask->size != sizeof *mask) return ES_ERROR_STRUCT_SIZE;
  if (!mask->data || (mask->rank && !(mask->shape && mask->strides))) return ES_ERROR_NULL;
  if (mask->rank > ES_MAX_RANK) return ES_ERROR_MASK;

  size_t covered = 1, top = 0;
  view->data = mask->data;
  view->shape[0] = 1;
  view->strides[0] = 0;
  for (size_t axis = mask->rank; axis-- > 0;) {
    size_t size = mask->shape[axis];
    ptrdiff_t stride = mask->strides[axis], span;
    if (__builtin_mul_overflow(covered, size, &covered)) return ES_ERROR_MASK;
    if (size == 1) continue;
    if (view->shape[top] > 1) {
      if (__builtin_mul_overflow(view->strides[top], view->shape[top], &span)) return ES_ERROR_MASK;
      if (stride == span) {
        view->shape[top] *= size;
        continue;
      }
      top++;
    }
    view->shape[top] = size;
    view->strides[top] = stride;
  }
  view->rank = top + 1;
  return covered == elements ? ES_OK : ES_ERROR_MASK;
}

const uint8_t *es_mask_read(const es_mask_view *view, size_t first, size_t count, uint8_t *buffer) {
  size_t position[ES_MAX_RANK];
  ptrdiff_t line = 0; /* the offset of the innermost dimension's first byte */
  const size_t width = view->shape[0];
  const ptrdiff_t step = view->strides[0];
  size_t column = first % width;
  first /= width;
  for (size_t axis = 1; axis < view->rank; axis++) {
    position[axis] = first % view->shape[axis];
    first /= view->shape[axis];
    line += (ptrdiff_t)position[axis] * view->strides[axis];
  }
  if (step == 1 && column + count <= width) return view->data + line + column;

  for (size_t done = 0; done < count; column = 0) {
    size_t run = es_min(width - column, count - done);
    const uint8_t *from = view->data + line + (ptrdiff_t)column * step;
    if (step == 1)
      memcpy(buffer + done, from, run);
    else if (step == 0)
      memset(buffer + done, *from, run);
    else
      for (size_t i = 0; i < run; i++) buffer[done + i] = from[(ptrdiff_t)i * step];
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

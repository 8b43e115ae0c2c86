/* The shapes along a chain, by TFLite's rules for each of its operators. */
#include "fusion.h"

static bool apply_path(const es_path *path, es_shape *shape) {
  for (size_t i = 0; i < path->size; i++)
    if (!es_apply_step(&path->steps[i], shape)) return false;
  return true;
}

/* The leading axes of two matrices broadcast. The result has the rows of the left one. */
static bool multiply(es_shape left, es_shape right, size_t columns, es_shape *product) {
  left.sizes[left.rank - 1] = columns;
  right.sizes[right.rank - 1] = right.sizes[right.rank - 2] = 1;
  *product = left;
  return es_cover(product, &right);
}

const char *es_lay_out(const es_fusion *fusion, const tfl_context *context, es_layout *l) {
  const char *const misfit = "the shapes along its chain do not fit each other";
  for (size_t i = 0; i <= ES_V; i++) {
    es_strided t = {0};
    if (!es_shape_of(&context->tensors[fusion->paths[i].tensor], &t.shape) ||
        !apply_path(&fusion->paths[i], &t.shape) || t.shape.rank < 2)
      return misfit;
    if (fusion->swaps[i]) es_swap_last_axes(&t);
    l->factors[i] = t.shape;
  }
  const es_shape *q = &l->factors[ES_Q], *k = &l->factors[ES_K], *v = &l->factors[ES_V];
  const size_t keys = es_size_from_end(k, 2);
  if (es_size_from_end(q, 1) != es_size_from_end(k, 1) || es_size_from_end(v, 2) != keys ||
      !multiply(*q, *k, keys, l->scores))
    return misfit;

  const es_path *path = &fusion->paths[ES_SCORES];
  const size_t rows = es_product(l->scores, l->scores->rank - 1);
  es_shape *scores = l->scores, addend;
  for (const es_step *step = path->steps; step < path->steps + path->size; step++) {
    scores[1] = scores[0], scores++;
    if (!es_apply_step(step, scores)) return misfit;
    if ((step->kind == ES_ADD || step->kind == ES_FILL) &&
        !(es_shape_of(&context->tensors[step->tensor], &addend) && es_cover(scores, &addend)))
      return misfit;
    if (es_size_from_end(scores, 1) != keys || es_product(scores, scores->rank - 1) != rows)
      return "its scores do not keep their rows between the products";
  }
  if (scores->rank < 2 || !multiply(*scores, *v, es_size_from_end(v, 1), &l->product))
    return misfit;
  if (es_product(&l->product, l->product.rank - 1) != rows)
    return "its values have more heads than its scores";
  l->result = l->product;
  return apply_path(&fusion->paths[ES_RESULT], &l->result) && rows < SIZE_MAX ? NULL : misfit;
}

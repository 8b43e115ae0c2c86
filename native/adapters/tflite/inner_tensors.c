/* Memory for the results that stay inside a partition. To the interpreter a partition is one node,
 * so it would hold them all at once. Here each takes over the room of those that are dead. */
#include <limits.h>
#include <stdlib.h>

#include "delegate.h"

#define LINE 64 /* bytes, to which each is rounded */

struct es_inner_tensor {
  int index;
  int last_reader; /* a position among the partition's nodes */
  size_t first_line, end_line;
  es_inner_tensor *next_live;
  void *own_data; /* the interpreter's, during a run */
};

static es_inner_tensor *find(const es_inner_tensors *inner, int index) {
  return bsearch(&index, inner->list, inner->count, sizeof *inner->list, es_compare_ints);
}

static bool list_tensors(es_inner_tensors *inner, const tfl_node *kernel, const es_node *nodes,
                         int count) {
  size_t room = 1;
  for (int i = 0; i < count; i++) room += (size_t)nodes[i].outputs->size;
  tfl_ints *outputs = es_copy_ints(kernel->outputs);
  if (!outputs || !(inner->list = calloc(room, sizeof *inner->list))) return free(outputs), false;
  qsort(outputs->data, (size_t)outputs->size, sizeof(int), es_compare_ints);
  for (int i = 0; i < count; i++)
    for (int j = 0; j < nodes[i].outputs->size; j++) {
      const int index = nodes[i].outputs->data[j];
      if (!bsearch(&index, outputs->data, (size_t)outputs->size, sizeof(int), es_compare_ints))
        inner->list[inner->count++] = (es_inner_tensor){.index = index, .last_reader = i};
    }
  free(outputs);
  qsort(inner->list, inner->count, sizeof *inner->list, es_compare_ints);
  for (int i = 0; i < count; i++)
    for (int j = 0; j < nodes[i].inputs->size; j++) {
      es_inner_tensor *t = find(inner, nodes[i].inputs->data[j]);
      if (t) t->last_reader = i;
    }
  return true;
}

/* Puts a result of the node at `position` into the first gap among the live ones, which are in the
 * order of their addresses. */
static void place(es_inner_tensor *t, size_t lines, int position, es_inner_tensor **live) {
  t->first_line = 0;
  while (*live) {
    if ((*live)->last_reader < position)
      *live = (*live)->next_live;
    else if ((*live)->first_line - t->first_line < lines)
      t->first_line = (*live)->end_line, live = &(*live)->next_live;
    else
      break;
  }
  t->end_line = t->first_line + lines;
  t->next_live = *live, *live = t;
}

/* An interpreter may replace our kernels at each resize, and never removes a tensor. So the names
 * tell a later kernel which one it may take over. Those that other kernels add have none. */
static const char in_use[] = "edgesoftmax", spare[] = "edgesoftmax, spare";

static bool find_spare(const tfl_context *context, int *index) {
  for (*index = (int)context->tensors_size; (*index)--;) {
    const char *name = context->tensors[*index].name;
    if (name && name != in_use) return name == spare;
  }
  return false;
}

/* One temporary holds them all, so that partitions share the interpreter's arena. */
static bool add_temporary(es_inner_tensors *inner, tfl_context *context, tfl_node *kernel) {
  tfl_ints *list = es_new_ints(1);
  if (!list || (!find_spare(context, list->data) && context->add_tensors(context, 1, list->data)))
    return free(list), false;
  tfl_tensor *t = &context->tensors[inner->temporary = list->data[0]];
  t->name = in_use, t->type = TFL_UINT8, t->allocation_type = TFL_IN_ARENA;
  free(kernel->temporaries);
  kernel->temporaries = list;
  return true;
}

bool es_place_inner_tensors(es_inner_tensors *inner, tfl_context *context, tfl_node *kernel,
                            const es_node *nodes, int count) {
  if (!inner->list && !list_tensors(inner, kernel, nodes, count)) return false;
  if (!inner->count) return true;
  if (!inner->temporary && !add_temporary(inner, context, kernel)) return false;
  es_inner_tensor *live = NULL;
  es_shape shape = {2, {1, LINE}};
  for (int i = 0; i < count; i++)
    for (int j = 0; j < nodes[i].outputs->size; j++) {
      es_inner_tensor *t = find(inner, nodes[i].outputs->data[j]);
      if (!t) continue;
      place(t, context->tensors[t->index].bytes / LINE + 1, i, &live);
      if (t->end_line > INT_MAX) return false;
      if (t->end_line > shape.sizes[0]) shape.sizes[0] = t->end_line;
    }
  return !es_resize(context, inner->temporary, &shape);
}

void es_lend_inner_memory(const es_inner_tensors *inner, tfl_context *context) {
  for (es_inner_tensor *t = inner->list; t < inner->list + inner->count; t++) {
    char *memory = context->tensors[inner->temporary].data;
    t->own_data = context->tensors[t->index].data;
    context->tensors[t->index].data = memory + t->first_line * LINE;
  }
}

void es_take_back_inner_memory(const es_inner_tensors *inner, tfl_context *context) {
  for (const es_inner_tensor *t = inner->list; t < inner->list + inner->count; t++)
    context->tensors[t->index].data = t->own_data;
}

void es_release_inner_tensors(es_inner_tensors *inner, tfl_context *context) {
  if (inner->temporary) context->tensors[inner->temporary].name = spare;
  free(inner->list);
}

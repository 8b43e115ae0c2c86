/* What one of the interpreter's nodes does to the tensor that goes through it. */
#ifndef ES_DELEGATE_STEPS_H
#define ES_DELEGATE_STEPS_H

#include "graph.h"

#define ES_ANY_SIZE SIZE_MAX

typedef enum es_step_kind {
  ES_PASS,
  ES_RESHAPE,
  ES_TRANSPOSE,
  ES_SCALE,
  ES_ADD,
  ES_FILL
} es_step_kind;

typedef struct es_step {
  es_step_kind kind;
  es_operator *op;  /* valid only while nodes are being claimed */
  es_shape list;    /* the new shape, where one size may be ES_ANY_SIZE; or the order of the axes */
  double number;    /* the factor, the addend's sign, or what a fill writes */
  int tensor;       /* the addend, or a fill's condition */
  int activation;   /* of an arithmetic node; below TFL_ACTIVATIONS */
  bool fills_where; /* the condition's value that fills */
} es_step;

/* Whether `op` does one of `kinds`, a set of bits, to its input at `position`. */
bool es_read_step(const es_graph *graph, es_operator *op, int position, unsigned kinds,
                  es_step *step);

/* The axes in a constant, of which negative ones count back from `rank`. */
bool es_read_axes(const tfl_tensor *constant, int rank, es_shape *axes);

/* The shape that a RESHAPE or a TRANSPOSE makes of `shape`. Other steps leave it. */
bool es_apply_step(const es_step *step, es_shape *shape);

#endif

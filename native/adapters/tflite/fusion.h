/* A chain of nodes that one attention stands for. fusion.c finds it in a graph, and binding.c turns
 * its tensors into operands. Where a function returns text, that is what is wrong, or NULL. */
#ifndef ES_DELEGATE_FUSION_H
#define ES_DELEGATE_FUSION_H

#include "adapters/common/chain.h"
#include "graph.h"

#define ES_MAX_STEPS 12 /* of one path */
#define ES_ANY_SIZE SIZE_MAX

typedef enum es_step_kind {
  ES_PASS,
  ES_RESHAPE,
  ES_TRANSPOSE,
  ES_SCALE,
  ES_ADD,
  ES_FILL
} es_step_kind;

/* What one node does to the tensor that goes through it. */
typedef struct es_step {
  es_step_kind kind;
  es_operator *op;  /* valid only while nodes are being claimed */
  es_shape list;    /* the new shape, where one size may be ES_ANY_SIZE; or the order of the axes */
  double number;    /* the factor, the addend's sign, or what a fill writes */
  int tensor;       /* the addend, or a fill's condition */
  int activation;   /* of an arithmetic node; below TFL_ACTIVATIONS */
  bool fills_where; /* the condition's value that fills */
} es_step;

typedef struct es_path {
  int tensor; /* where it starts; for the result's, where it ends */
  size_t size;
  es_step steps[ES_MAX_STEPS];
} es_path;

enum { ES_SCORES = ES_V + 1, ES_RESULT, ES_PATHS };

typedef struct es_fusion {
  /* Those of q, k and v lead to the products. That of the scores has the softmax, as a scale by the
   * sign of its beta. */
  es_path paths[ES_PATHS];
  bool swaps[ES_V + 1]; /* whether the last two axes are the other way round than in attention */
  bool queries_vary, keys_vary; /* in number, by the model's own word */
  double beta;
  es_chain_rules rules;
  es_tensor_info result_info;
  es_operator *products[2]; /* valid only while nodes are being claimed */
} es_fusion;

/* Sets `*is_near` if the softmax may be part of a chain, so that a reason is worth giving. */
const char *es_find_fusion(const es_graph *graph, es_operator *softmax, es_fusion *fusion,
                           bool *is_near);

/* The shapes along a chain, for the present shapes of its inputs. */
typedef struct es_layout {
  es_shape factors[ES_V + 1];        /* as attention has them */
  es_shape scores[ES_MAX_STEPS + 1]; /* before each step, and at the end */
  es_shape product, result;          /* of the second product, and of the whole chain */
} es_layout;

const char *es_lay_out(const es_fusion *fusion, const tfl_context *context, es_layout *layout);

/* The shape that a RESHAPE or a TRANSPOSE makes of `shape`. Other steps leave it. */
bool es_apply_step(const es_step *step, es_shape *shape);

/* ---- ranges.c ---- */

/* Sets the ranges in the rules, from the path of the scores. */
const char *es_find_ranges(const es_graph *graph, es_fusion *fusion);

/* Whether a step that scales the tensor `source` can saturate. */
bool es_scale_saturates(const es_graph *graph, const es_step *step, int source);

/* ---- binding.c ---- */

#define ES_CLASHING_ROWS "its reshapes group the rows of its scores in ways that share no axes"
bool es_rows_clash(const es_fusion *fusion, const es_layout *layout);

/* Fills the chain's operands. If it owns its result, copy that to `*result` after the run. */
const char *es_bind_operands(const es_fusion *fusion, const es_layout *layout,
                             const tfl_context *context, es_chain *chain, es_strided *result);

/* ---- bias.c ---- */

/* Makes one bias and one mask of the steps. `addends` has the tensor of each that has one. */
const char *es_join_addends(const es_path *scores, es_strided *addends, es_chain *chain);

#endif

/* A chain of nodes that one attention stands for. fusion.c finds it in a graph, and binding.c turns
 * its tensors into operands. Where a function returns text, that is what is wrong, or NULL. */
#ifndef ES_DELEGATE_FUSION_H
#define ES_DELEGATE_FUSION_H

#include "adapters/common/chain.h"
#include "steps.h"

#define ES_MAX_STEPS 12 /* of one path */
#define ES_FEW_QUERIES 8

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
  bool has_constant_addends;
  double low_fill;     /* see es_find_low_fill */
  size_t fill;         /* its position in the path of the scores */
  bool clears_weights; /* where that fill is, as Keras does after the softmax */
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

/* ---- ranges.c ---- */

/* Sets the ranges in the rules, from the path of the scores. */
const char *es_find_ranges(const es_graph *graph, es_fusion *fusion);

/* Whether a step that scales the tensor `source` can saturate. */
bool es_scale_saturates(const es_graph *graph, const es_step *step, int source);

/* ---- binding.c ---- */

#define ES_CLASHING_ROWS "its reshapes group the rows of its scores in ways that share no axes"
bool es_rows_clash(const es_fusion *fusion, const es_layout *layout);

/* A chain's tensors as attention sees them. Start it as zeros. */
typedef struct es_binding {
  bool is_reusable; /* since it needed no copy; clear it when the shapes change */
  es_strided factors[ES_V + 1], product;
  es_strided addends[ES_MAX_STEPS]; /* the tensor of each step of the scores that has one */
  es_strided result;
} es_binding;

/* Fills `binding`, and the chain's q, k, v and result. That result is absent if it is empty. If the
 * chain owns it, copy it to the binding's after the run. */
const char *es_bind_operands(const es_fusion *fusion, const tfl_context *context,
                             es_binding *binding, es_chain *chain);

/* ---- losses.c ---- */

/* A chain that could be fused, laid out and planned. */
typedef struct es_offer {
  const es_fusion *fusion;
  const es_layout *layout;
  const es_chain *chain;
  int32_t threads;
  bool has_integers;
} es_offer;

/* Why the model would be quicker if it were not, or NULL. */
const char *es_find_loss(const es_graph *graph, const es_offer *offer);

/* ---- bias.c ---- */

/* Start it as zeros. Either may be absent. */
typedef struct es_joined {
  es_strided bias, mask;
} es_joined;

/* Makes one bias and one mask of the steps. If they are constants, `kept` holds them for later
 * runs. */
const char *es_join_addends(const es_fusion *fusion, const es_strided *addends, es_joined *kept,
                            es_chain *chain);

/* ---- exclusion.c ---- */

/* If the scores are floats, and nothing but scales and one very low fill changes them: that fill as
 * the softmax gets it. Otherwise 0. */
double es_find_low_fill(const es_graph *graph, const es_fusion *fusion, size_t *position);

/* What is known of that fill's condition. Start it as zeros. */
typedef struct es_exclusion {
  bool is_read, is_causal, has_empty_row;
  es_strided mask;
  void *inverse; /* the mask's data, if that is on the heap */
} es_exclusion;

/* Puts a mask or `causal` in the place of the chain's rules, if that gives the same result. */
bool es_exclude_keys(const es_fusion *fusion, const tfl_context *context, const es_strided *addends,
                     es_exclusion *exclusion, es_chain *chain);

/* The slow way for a chain that clears its weights: each query gets its own copy of v, cleared
 * where its mask is. */
es_status es_run_with_cleared_weights(es_chain *chain, void *workspace);

#endif

/* What the softmax family shares: each of its operations normalises rows of z = beta * x + bias. */
#ifndef ES_OPS_ROWS_H
#define ES_OPS_ROWS_H

#include "attributes.h"
#include "groups.h"
#include "runtime/plan.h"
#include "view.h"

#define ES_MASK_AND_BIAS (ES_ROLE(ES_MASK) | ES_ROLE(ES_BIAS))

/* The statistics of consecutive dense rows, which are numbered by outer and then by inner. */
typedef struct es_summary {
  const es_job *job;
  size_t row, rows;
  const double *maxima;   /* of z; NaN if the row holds one, and -inf if all of it is excluded */
  const double *log_sums; /* log(sum(exp(z - max z))); NaN if the row has no distribution */
  /* z - max z at a position of the i-th of these rows; -inf if that entry is excluded. */
  double (*shifted)(const struct es_summary *summary, size_t i, size_t position);
  const void *family; /* what `shifted` needs */
} es_summary;

/* What differs between these operations. */
typedef struct es_row_rules {
  unsigned takes; /* beside beta: see attributes.h */
  bool takes_epsilon;
  bool keeps_terms;       /* it needs exp(z - max z) itself, and not the logarithm of their sum */
  const es_build *builds; /* for dense rows */
  /* Finishes dense rows that each give one number. The other operations need vectors for that, so
   * they leave it NULL, and have a finisher in kernels/rows/dense. */
  void (*summarise)(const es_summary *summary);
} es_row_rules;

/* Their kernels, which kernels/rows defines. */
extern const es_build es_dense_builds[], es_grouped_builds[], es_gradient_builds[],
    es_sample_builds[];
extern const es_kernel *const es_tflite_kernels[];         /* ES_MODE_TFLITE */
extern const es_kernel *const es_exact_channels_kernels[]; /* where a double is not enough */

/* What each operation's `check` starts with. */
es_status es_check_rows(es_plan *plan, const es_row_rules *rules);

/* Their `choose_kernel` and `read_operands`. */
bool es_choose_row_kernel(es_plan *plan, es_needs *needs);
es_status es_read_rows(es_job *job, const es_operands *operands);
#if ES_SMALL
#define ES_ROW_FIELDS .choose_kernel = es_choose_row_kernel
#else
#define ES_ROW_FIELDS                                                                              \
  .per_run = ES_ROLE(ES_MASK), .choose_kernel = es_choose_row_kernel, .read_operands = es_read_rows
#endif

static inline bool es_is_softmax(es_op op) { return op == ES_SOFTMAX || op == ES_LOG_SOFTMAX; }

static inline bool es_has_bias(const es_plan *plan) { return es_has_role(plan, ES_BIAS); }

/* Whether a factor is so far inside float's range that its product with any step is normal. */
static inline bool es_suits_float(float factor) { return factor >= 1e-30f && factor <= 1e30f; }

static inline bool es_has_float64(const es_plan *plan) {
#if ES_SMALL
  return (void)plan, false;
#else
  return plan->input.type == ES_FLOAT64 || plan->output.type == ES_FLOAT64 ||
         plan->types[ES_BIAS] == ES_FLOAT64;
#endif
}

/* Whether the job needs the kernels in double. */
static inline bool es_needs_double(const es_plan *plan) {
  const es_tensor_info *in = &plan->input, *out = &plan->output;
  const float gain = plan->descriptor.beta ? (float)(fabs(plan->descriptor.beta) * in->scale) : 1;
  const float step = (float)out->scale;
  return es_has_float64(plan) || in->channels || !es_suits_float(gain) || !es_suits_float(step) ||
         !es_suits_float(gain / step);
}

#if !ES_SMALL

/* Their plan->parameters. */
typedef struct es_row_parameters {
  es_row_rules rules;
  es_survey survey; /* of descriptor.groups, which may be read only until `prepare` returns */
} es_row_parameters;

/* Their job->arguments. */
typedef struct es_row_arguments {
  es_view mask, bias;
  size_t previous_count; /* of sampling: the tokens for each row */
} es_row_arguments;

_Static_assert(sizeof(es_row_parameters) <= sizeof(es_parameters), "no room in a plan");
_Static_assert(sizeof(es_row_arguments) <= sizeof(es_arguments), "no room in a run");

static inline const es_row_parameters *es_rows_of(const es_plan *plan) {
  return (const es_row_parameters *)&plan->parameters;
}

/* Whether it has an output for each input. */
static inline bool es_writes_rows(const es_plan *plan) { return plan->operation->in_place; }

static inline bool es_writes_wide_floats(const es_plan *plan) {
  return plan->output.type == ES_FLOAT32 || plan->output.type == ES_FLOAT64;
}

/* In a job, the data of a mask or a bias is its view, or NULL. */
static inline const es_view *es_mask_of(const es_job *job) { return job->data[ES_MASK]; }
static inline const es_view *es_bias_of(const es_job *job) { return job->data[ES_BIAS]; }

/* Opens the view of a mask or a bias, for a job whose buffers are checked, and adds it to the job.
 */
es_status es_add_view(es_job *job, const es_operand *operand, es_view *view);

/* The index of a row's entry in a tensor whose rows have `length` entries. Rows are numbered by
 * outer and then by inner. */
static inline size_t es_index_in_row(size_t row, size_t position, size_t length, size_t inner) {
  return inner == 1 ? row * length + position
                    : (row / inner * length + position) * inner + row % inner;
}

static inline bool es_is_masked(const es_job *job, size_t row, size_t position) {
  const es_descriptor *d = &job->plan->descriptor;
  uint8_t copy;
  return es_mask_of(job) &&
         !*es_view_read(es_mask_of(job), es_index_in_row(row, position, d->length, d->inner), 1,
                        &copy);
}

#endif
#endif

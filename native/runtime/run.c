/* The es_run functions: check the buffers, then hand them to the plan's kernel. */
#include <math.h>
#include <string.h>

#include "float_mode.h"
#include "plan.h"

typedef struct span {
  uintptr_t start;
  size_t bytes;
} span;

static es_status make_span(const void *start, size_t outer, size_t slab, span *result) {
  result->start = (uintptr_t)start;
  if (__builtin_mul_overflow(outer, slab, &result->bytes) || result->bytes > PTRDIFF_MAX)
    return ES_ERROR_TOO_LARGE;
  return start || !result->bytes ? ES_OK : ES_ERROR_NULL;
}

static bool overlap(span a, span b) {
  return a.bytes && b.bytes && (a.start - b.start < b.bytes || b.start - a.start < a.bytes);
}

static bool may_write(span output, span input, bool in_place) {
  return !overlap(output, input) ||
         (in_place && output.start == input.start && output.bytes == input.bytes);
}

static es_status check_buffers(const es_job *job) {
  const es_plan *plan = job->plan;
  es_op op = ES_SMALL ? ES_SOFTMAX : plan->descriptor.op; /* its buffers are like log-softmax's */
  size_t index_slab =
      es_is_top_k(op) ? plan->descriptor.k * plan->descriptor.inner * sizeof(int64_t) : 0;
  span input, output, gradient, indices;
  es_status status = make_span(job->input, job->outer, plan->input_slab, &input);
  if (!status) status = make_span(job->output, job->outer, plan->output_slab, &output);
  if (!status)
    status = make_span(job->gradient, job->outer, es_is_grad(op) ? plan->input_slab : 0, &gradient);
  if (!status) status = make_span(job->indices, job->outer, index_slab, &indices);
  if (status) return status;
  if (plan->workspace_size && input.bytes && !job->workspace) return ES_ERROR_NULL;
  bool in_place = es_is_softmax(op) || es_is_grad(op);
  bool apart = may_write(output, input, in_place) && may_write(output, gradient, in_place) &&
               !overlap(indices, input) && !overlap(indices, output);
  return apart ? ES_OK : ES_ERROR_OVERLAP;
}

/* The logsumexp of empty rows: the one result that has no input. */
static void fill_minus_infinity(char *output, size_t bytes, es_type type) {
  static const float narrow = -INFINITY;
  static const double wide = -INFINITY;
  for (size_t at = 0; at < bytes; at += es_type_size(type))
    memcpy(output + at, type == ES_FLOAT64 ? (const void *)&wide : &narrow, es_type_size(type));
}

/* Whether a denormal input can show in the result: in its order, or in digits that it lacks. */
static bool sees_denormals(const es_plan *plan) {
  return es_is_top_k(plan->descriptor.op) ||
         (plan->output.type == ES_FLOAT64 && plan->input.type != ES_FLOAT64);
}

static es_status run(es_job job, const es_mask *mask) {
  const es_plan *plan = job.plan;
  es_status status = check_buffers(&job);
  if (status || !job.outer || !plan->output_slab) return status;
  if (!ES_SMALL && !plan->input_slab) {
    fill_minus_infinity(job.output, job.outer * plan->output_slab, plan->output.type);
    return ES_OK;
  }
  es_mask_view view;
  if (mask) {
    if (ES_SMALL || !plan->kernel->takes_mask) return ES_ERROR_MASK;
    status =
        es_mask_open(mask, job.outer * plan->descriptor.length * plan->descriptor.inner, &view);
    if (status) return status;
    job.mask = &view;
  }
  /* Kernels add offsets to it even when they use none of it, which C forbids on NULL. */
  job.workspace =
      plan->workspace_size ? job.workspace + -(uintptr_t)job.workspace % ES_ALIGNMENT : job.output;

  es_float_mode callers = es_enter_float_mode(ES_SMALL || !sees_denormals(plan));
  plan->kernel->run(&job);
  es_set_float_mode(callers);
  return ES_OK;
}

es_status es_run(const es_plan *plan, size_t outer, const void *input, void *output,
                 const es_mask *mask, void *workspace) {
  if (!plan) return ES_ERROR_NULL;
  if (!es_is_softmax(plan->descriptor.op) && plan->descriptor.op != ES_LOGSUMEXP)
    return ES_ERROR_ENTRY;
  return run(
      (es_job){
          .plan = plan, .outer = outer, .input = input, .output = output, .workspace = workspace},
      mask);
}

es_status es_run_top_k(const es_plan *plan, size_t outer, const void *input, void *values,
                       void *indices, const es_mask *mask, void *workspace) {
  if (!plan) return ES_ERROR_NULL;
  if (!es_is_top_k(plan->descriptor.op)) return ES_ERROR_ENTRY;
  return run((es_job){.plan = plan,
                      .outer = outer,
                      .input = input,
                      .output = values,
                      .indices = indices,
                      .workspace = workspace},
             mask);
}

es_status es_run_grad(const es_plan *plan, size_t outer, const void *output_gradient,
                      const void *input, void *input_gradient, const es_mask *mask,
                      void *workspace) {
  if (!plan) return ES_ERROR_NULL;
  if (!es_is_grad(plan->descriptor.op)) return ES_ERROR_ENTRY;
  return run((es_job){.plan = plan,
                      .outer = outer,
                      .input = input,
                      .output = input_gradient,
                      .gradient = output_gradient,
                      .workspace = workspace},
             mask);
}

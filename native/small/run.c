/* Running a small build's plan. With one input, one output and no workspace, es_run's checks take
 * half of the general ones' instructions, which are much of a short row's. */
#include "kernels/rows/fixed_point/lanes.h"
#include "kernels/rows/fixed_point/row_kernel.h"
#include "runtime/float_mode.h"

ES_INLINE void run_rows(const es_plan *plan, size_t outer, const void *input, void *output) {
  for (size_t first = 0, columns = plan->descriptor.inner;;) {
    ((const es_row_kernel *)plan->kernel)->run_row(plan, input, output, first++);
    if (--columns) continue;
    if (!--outer) return;
    columns = plan->descriptor.inner;
    first += (plan->descriptor.length - 1) * columns;
  }
}

void es_run_rows(const es_job *job) { run_rows(job->plan, job->outer, job->input, job->output); }

es_status es_run(const es_plan *plan, size_t outer, const void *input, void *output,
                 const es_mask *mask, void *workspace) {
  if (!plan) return ES_ERROR_NULL;
  (void)workspace;
  size_t in_bytes = plan->outer_strides[ES_INPUT], out_bytes = plan->outer_strides[ES_OUTPUT];
  if (outer != 1 &&
      (__builtin_mul_overflow(in_bytes, outer, &in_bytes) || in_bytes > PTRDIFF_MAX ||
       __builtin_mul_overflow(out_bytes, outer, &out_bytes) || out_bytes > PTRDIFF_MAX))
    return ES_ERROR_TOO_LARGE;
  if (!in_bytes) return ES_OK;
  if (!input || !output) return ES_ERROR_NULL;
  const uintptr_t apart = (uintptr_t)output - (uintptr_t)input;
  if (apart ? apart < in_bytes || -apart < out_bytes : in_bytes != out_bytes)
    return ES_ERROR_OVERLAP;
  if (mask) return ES_ERROR_MASK;

  const es_float_mode callers = es_enter_float_mode(true);
  run_rows(plan, outer, input, output);
  es_set_float_mode(callers);
  return ES_OK;
}

/* Its plans are all for es_run. */

es_status es_run_top_k(const es_plan *plan, size_t outer, const void *input, void *values,
                       void *indices, const es_mask *mask, void *workspace) {
  (void)outer, (void)input, (void)values, (void)indices, (void)mask, (void)workspace;
  return plan ? ES_ERROR_ENTRY : ES_ERROR_NULL;
}

es_status es_run_grad(const es_plan *plan, size_t outer, const void *output_gradient,
                      const void *input, void *input_gradient, const es_mask *mask,
                      void *workspace) {
  return es_run_top_k(plan, outer, input, input_gradient, (void *)output_gradient, mask, workspace);
}

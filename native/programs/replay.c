/* Runs the dense jobs in the file "jobs" and writes their results to "results", so that a PC can
 * judge or count a build that has no Python. tools/arm/replay.py is the other end. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "edgesoftmax.h"
#include "stack.h"

#ifdef ES_BARE_METAL
#define ARENA_BYTES (440 << 10)
#else
#define ARENA_BYTES (64 << 20)
#endif
#define GUARD_BYTES 67 /* odd, so that buffers fall on every alignment */

/* Followed by the input, and by the mask if it has bytes. */
typedef struct job {
  double beta, input_scale, output_scale;
  int32_t op, mode, isa, input_type, input_zero_point, output_type, output_zero_point;
  uint32_t outer, length, inner, k, runs, input_bytes, mask_bytes, output_bytes, index_bytes;
} job;

/* Followed by the output and the indices. */
typedef struct report {
  int32_t status, overran;
  uint32_t plan_bytes, workspace_bytes, stack_bytes;
  char kernel[48];
} report;

static uint8_t arena[ARENA_BYTES], *guards[8], *unused;
static size_t guard_count;

static void *take(size_t bytes) {
  if (bytes + GUARD_BYTES > (size_t)(arena + ARENA_BYTES - unused)) return NULL;
  uint8_t *start = memset(unused, PAINT, bytes + GUARD_BYTES);
  guards[guard_count++] = start + bytes;
  unused += bytes + GUARD_BYTES;
  return start;
}

static bool a_guard_changed(void) {
  for (size_t i = 0; i < guard_count * GUARD_BYTES; i++)
    if (guards[i / GUARD_BYTES][i % GUARD_BYTES] != PAINT) return true;
  return false;
}

static es_status run(const job *j, const void *input, const uint8_t *keep, void *output,
                     void *indices, report *r) {
  es_descriptor descriptor = {.size = sizeof descriptor,
                              .op = j->op,
                              .mode = j->mode,
                              .length = j->length,
                              .inner = j->inner,
                              .beta = j->beta,
                              .allows_zero_beta = 1,
                              .k = j->k,
                              .isa = j->isa};
  es_tensor_info in = {sizeof in, j->input_type, j->input_zero_point, .scale = j->input_scale};
  es_tensor_info out = {sizeof out, j->output_type, j->output_zero_point, .scale = j->output_scale};
  size_t bytes;
  es_status status = es_plan_size(&descriptor, &in, &out, &bytes);
  if (status) return status;
  void *memory = take(r->plan_bytes = (uint32_t)bytes);
  if (!memory) return ES_ERROR_MEMORY;
  es_plan *plan;
  repaint_stack();
  status = es_create(&descriptor, &in, &out, memory, bytes, &plan);
  if (status) return status;
  strncpy(r->kernel, es_kernel_name(plan), sizeof r->kernel - 1);
  void *workspace = take(r->workspace_bytes = (uint32_t)es_workspace_size(plan));
  if (!workspace) return ES_ERROR_MEMORY;

  es_mask flat = {sizeof flat, keep, 1, &(size_t){j->mask_bytes}, &(ptrdiff_t){1}};
  const es_mask *mask = j->mask_bytes ? &flat : NULL;
  for (uint32_t i = 0; i < j->runs && !status; i++)
    status = j->op == ES_TOP_K || j->op == ES_LOG_TOP_K
                 ? es_run_top_k(plan, j->outer, input, output, indices, mask, workspace)
                 : es_run(plan, j->outer, input, output, mask, workspace);
  r->stack_bytes = repaint_stack();
  return status;
}

int main(void) {
  FILE *jobs = fopen("jobs", "rb"), *results = fopen("results", "wb");
  if (!jobs || !results) return 1;
  for (job j; fread(&j, sizeof j, 1, jobs);) {
    unused = arena;
    guard_count = 0;
    void *input = take(j.input_bytes), *keep = take(j.mask_bytes);
    void *output = take(j.output_bytes), *indices = take(j.index_bytes);
    if (!input || !keep || !output || !indices) {
      puts("a job's tensors do not fit in the arena");
      return 1;
    }
    if (fread(input, 1, j.input_bytes, jobs) != j.input_bytes) return 1;
    if (fread(keep, 1, j.mask_bytes, jobs) != j.mask_bytes) return 1;
    report r = {0};
    r.status = run(&j, input, keep, output, indices, &r);
    r.overran = a_guard_changed();
    fwrite(&r, sizeof r, 1, results);
    fwrite(output, 1, j.output_bytes, results);
    fwrite(indices, 1, j.index_bytes, results);
  }
  return fclose(results) != 0;
}

/* The sampling kernels: their memory, and the order of work that lets a failed run write nothing.
 */
#include <stdatomic.h>

#include "kernels/rows/staging/staging.h"
#include "sample.h"

/* Up to this many tokens wait in the workspace until every row has given one. More rows than that
 * are all checked first. */
#define HELD_TOKENS 4096

typedef struct rows {
  es_job job; /* first, so that es_parallel hands all of this on */
  size_t (*draw_row)(draw *d);
  char *tokens; /* NULL to check the rows only */
  atomic_bool *failed;
} rows;

/* Points `d` into a thread's memory, if there is one yet, and returns the bytes that it takes. */
static uint64_t lay_out(size_t length, char *memory, draw *d) {
  uint64_t used = 0;
#define TAKE(field, bytes)                                                                         \
  d->field = memory ? (void *)(memory + used) : NULL, used += es_round_up(bytes, ES_ALIGNMENT)
  const size_t row = with_slack(length) * sizeof(real);
  TAKE(histograms, histograms_size);
  TAKE(parts, es_divide_up(length, PART) * sizeof(part));
  TAKE(seen, es_divide_up(length, 32) * sizeof(uint32_t));
  TAKE(tokens, (length + 1) * sizeof(size_t));
  TAKE(logits, row);
  TAKE(terms, row);
  TAKE(spare.logits, row);
  TAKE(spare.tags, row);
  d->positions = memory ? (real *)(memory + used) : NULL;
  return used + with_slack(length / 2) * sizeof(real);
}

static void run_rows(const es_job *job, size_t first, size_t end, void *scratch) {
  const rows *r = (const rows *)job;
  draw d = {.job = job};
  lay_out(job->plan->descriptor.length, scratch, &d);
  for (d.row = first; d.row < end; d.row++) {
    memcpy(&d.settings, (const char *)job->data[ES_SETTINGS] + d.row * sizeof d.settings,
           sizeof d.settings);
    list_tokens(&d);
    const size_t token = r->tokens ? r->draw_row(&d) : has_distribution(&d) ? 0 : NO_TOKEN;
    if (token == NO_TOKEN) atomic_store(r->failed, true);
    if (r->tokens) memcpy(r->tokens + d.row * sizeof(int64_t), &(uint64_t){token}, sizeof(int64_t));
  }
}

static void run(const es_job *job, size_t (*draw_row)(draw *d)) {
  const size_t length = job->plan->descriptor.length;
  atomic_bool failed = false;
  rows r = {*job, draw_row, job->outer <= HELD_TOKENS ? job->workspace : NULL, &failed};
  es_parallel(&r.job, run_rows, job->outer, length);
  if (atomic_load(&failed)) {
    *job->status = ES_ERROR_ROW;
  } else if (r.tokens) {
    memcpy(job->output, r.tokens, job->outer * sizeof(int64_t));
  } else {
    r.tokens = job->output;
    es_parallel(&r.job, run_rows, job->outer, length);
  }
}

static bool accepts_any(const es_plan *plan, es_needs *needs) {
  const uint64_t bytes = lay_out(plan->descriptor.length, NULL, &(draw){0});
  needs->shared = HELD_TOKENS * sizeof(int64_t);
  needs->thread = bytes < PTRDIFF_MAX && plan->descriptor.length < PTRDIFF_MAX / 64 ? (size_t)bytes
                                                                                    : PTRDIFF_MAX;
  return true;
}

/* A row must be long beside the 512 classes of its histograms. They count in reals, which are exact
 * up to 2^24. */
static bool accepts_bytes(const es_plan *plan, es_needs *needs) {
  const size_t length = plan->descriptor.length;
  return es_type_size(plan->input.type) == 1 && !plan->input.channels && only_decodes(plan) &&
         length >= 2048 && length <= 1 << 24 && accepts_any(plan, needs);
}

static void run_reals(const es_job *job) { run(job, draw_from_reals); }

static void run_bytes(const es_job *job) { run(job, draw_from_bytes); }

static const es_kernel histogram_kernel = {"histogram", true, accepts_bytes, NULL, run_bytes},
                       rows_kernel = {"rows", true, accepts_any, NULL, run_reals};

const es_kernel *const ES_KERNELS(sample)[] = {&histogram_kernel, &rows_kernel, NULL};

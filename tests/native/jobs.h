/* A few jobs that are large enough to be shared among threads, one for each way to share them. */
#ifndef ES_TESTS_JOBS_H
#define ES_TESTS_JOBS_H

#include <string.h>

#include "check.h"
#include "edgesoftmax.h"

enum { ELEMENTS = 240000, RESULT_BYTES = ELEMENTS * sizeof(float), TOP_K = 2, GROUPS = 600 };

typedef struct job {
  es_op op;
  es_type type;
  size_t length, inner;
  int masked, grouped;
} job;

static const job jobs[] = {
    {ES_SOFTMAX, ES_FLOAT32, 1000, 1, 0, 0},
    {ES_SOFTMAX, ES_FLOAT32, ELEMENTS, 1, 0, 0},
    {ES_LOG_SOFTMAX, ES_FLOAT32, 6, 1, 1, 0},
    {ES_SOFTMAX, ES_FLOAT32, 12, 20000, 0, 0},
    {ES_LOG_SOFTMAX, ES_INT8, 1000, 1, 0, 0},
    {ES_SOFTMAX, ES_INT8, ELEMENTS, 1, 1, 0},
    {ES_LOGSUMEXP, ES_INT16, ELEMENTS / 4, 4, 0, 0},
    {ES_TOP_K, ES_FLOAT32, 1000, 1, 0, 0},
    {ES_SOFTMAX_GRAD, ES_FLOAT32, 1000, 1, 0, 0},
    {ES_SOFTMAX, ES_FLOAT32, ELEMENTS / 4, 4, 0, 1},
};
#define JOB_COUNT (sizeof jobs / sizeof *jobs)

static float logits[ELEMENTS]; /* quantized jobs read these bytes as integers */
static uint8_t keep[ELEMENTS];
static int32_t group_index[ELEMENTS];

static void fill_inputs(void) {
  for (uint32_t i = 0; i < ELEMENTS; i++) {
    uint32_t hash = i * 2654435761u >> 8;
    logits[i] = hash % 2000 * 0.01f;
    keep[i] = hash % 5;
    group_index[i] = hash % GROUPS;
  }
}

static es_status create_job(const job *j, int threads, es_plan **plan) {
  es_groups groups = {sizeof groups, ES_GROUP_INDEX, sizeof *group_index, group_index, GROUPS, 0};
  es_descriptor descriptor = {.size = sizeof descriptor,
                              .op = j->op,
                              .length = j->length,
                              .inner = j->inner,
                              .beta = 1,
                              .k = j->op == ES_TOP_K ? TOP_K : 0,
                              .groups = j->grouped ? &groups : NULL,
                              .threads = threads};
  es_tensor_info input = {.size = sizeof input, .type = j->type, .scale = 0.01};
  es_tensor_info output = {.size = sizeof output, .type = ES_FLOAT32};
  return es_create(&descriptor, &input, &output, NULL, 0, plan);
}

/* `result` has RESULT_BYTES; top-k puts its indices in the second half. */
static void run_job(const job *j, const es_plan *plan, char *result, void *workspace) {
  es_mask whole = {sizeof whole, keep, 1, (size_t[]){ELEMENTS}, (ptrdiff_t[]){1}};
  const es_mask *mask = j->masked ? &whole : NULL;
  size_t outer = ELEMENTS / (j->length * j->inner);
  memset(result, 0, RESULT_BYTES);
  if (j->op == ES_TOP_K)
    CHECK(!es_run_top_k(plan, outer, logits, result, result + RESULT_BYTES / 2, mask, workspace));
  else if (j->op == ES_SOFTMAX_GRAD)
    CHECK(!es_run_grad(plan, outer, logits, logits, result, mask, workspace));
  else
    CHECK(!es_run(plan, outer, logits, result, mask, workspace));
}

/* The result on one thread. The caller frees it. */
static char *expected_result(const job *j) {
  es_plan *plan;
  CHECK(!create_job(j, 1, &plan));
  char *result = malloc(RESULT_BYTES), *workspace = malloc(es_workspace_size(plan));
  run_job(j, plan, result, workspace);
  free(workspace);
  es_destroy(plan);
  return result;
}

#endif

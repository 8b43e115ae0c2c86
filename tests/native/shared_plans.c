/* For ThreadSanitizer: several callers share plans and the pool, while others come and go. */
#include <pthread.h>

#include "jobs.h"

enum { CALLERS = 3, ROUNDS = 3 };

static es_plan *shared[JOB_COUNT];
static char *expected[JOB_COUNT];

static void check_run(size_t index, const es_plan *plan, char *result) {
  void *workspace = malloc(es_workspace_size(plan));
  run_job(&jobs[index], plan, result, workspace);
  free(workspace);
  CHECK(!memcmp(result, expected[index], RESULT_BYTES));
}

static void *call_repeatedly(void *number) {
  char *result = malloc(RESULT_BYTES);
  for (size_t step = 0; step < ROUNDS * JOB_COUNT; step++) {
    size_t index = step % JOB_COUNT;
    es_plan *own;
    check_run(index, shared[index], result);
    CHECK(!create_job(&jobs[index], 1 + (step + (size_t)number) % 6, &own));
    check_run(index, own, result);
    es_destroy(own);
  }
  free(result);
  return NULL;
}

int main(void) {
  fill_inputs();
  for (size_t i = 0; i < JOB_COUNT; i++) {
    expected[i] = expected_result(&jobs[i]);
    CHECK(!create_job(&jobs[i], 3, &shared[i]));
  }
  pthread_t callers[CALLERS];
  for (size_t i = 0; i < CALLERS; i++)
    CHECK(!pthread_create(&callers[i], NULL, call_repeatedly, (void *)i));
  for (size_t i = 0; i < CALLERS; i++) CHECK(!pthread_join(callers[i], NULL));
  call_repeatedly(NULL); /* with the pool to itself */
  for (size_t i = 0; i < JOB_COUNT; i++) {
    es_destroy(shared[i]);
    free(expected[i]);
  }
  puts("shared plans: ok");
}

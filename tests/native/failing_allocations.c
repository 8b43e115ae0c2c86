/* Fails each allocation of es_create in turn, and each start of a thread. The linker's --wrap sends
 * the library's calls here, and LeakSanitizer finds whatever a failure leaves behind. */
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

#include "jobs.h"

static size_t allocations, failing_allocation = SIZE_MAX, thread_starts, allowed_threads;

static bool allocation_fails(void) { return allocations++ == failing_allocation; }

void *__real_malloc(size_t bytes), *__real_calloc(size_t count, size_t bytes);
void *__wrap_malloc(size_t bytes) { return allocation_fails() ? NULL : __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t bytes) {
  return allocation_fails() ? NULL : __real_calloc(count, bytes);
}

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*function)(void *), void *argument) {
  thread_starts++;
  if (!allowed_threads) return EAGAIN;
  allowed_threads--;
  return __real_pthread_create(thread, attributes, function, argument);
}

static es_plan *create_after_each_failure(const job *j) {
  for (size_t failing = 0;; failing++) {
    es_plan *plan;
    allocations = 0;
    failing_allocation = failing;
    es_status status = create_job(j, 4, &plan);
    failing_allocation = SIZE_MAX;
    CHECK(status == ES_OK ? failing > 0 : status == ES_ERROR_MEMORY && !plan);
    if (status == ES_OK) return plan;
  }
}

int main(void) {
  static char result[RESULT_BYTES];
  fill_inputs();
  /* The pool has no workers at first, and gains one in each round. */
  for (size_t round = 0; round < 3; round++, allowed_threads = 1)
    for (const job *j = jobs; j < jobs + JOB_COUNT; j++) {
      es_plan *plan = create_after_each_failure(j);
      char *expected = expected_result(j), *workspace = malloc(es_workspace_size(plan));
      allocations = 0;
      run_job(j, plan, result, workspace);
      CHECK(allocations == 0);
      CHECK(!memcmp(result, expected, RESULT_BYTES));
      free(workspace);
      free(expected);
      es_destroy(plan);
    }
  CHECK(thread_starts > 2);
  puts("failing allocations: ok");
}

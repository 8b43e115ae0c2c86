/* A plan's tasks, on the session's threads. */
#include <stdatomic.h>
#include <stdlib.h>

#include "node.h"

typedef struct tasks {
  es_task *task;
  const void *job;
  size_t workspace_size;
  atomic_int status;
} tasks;

static void run_some(tasks *t, size_t first, size_t end) {
  void *workspace = malloc(t->workspace_size + 1);
  es_status status = workspace ? ES_OK : ES_ERROR_MEMORY;
  for (size_t i = first; !status && i < end; i++) status = t->task(t->job, i, workspace);
  if (status) atomic_store(&t->status, status);
  free(workspace);
}

static void run_one(void *t, size_t task) { run_some(t, task, task + 1); }

const char *es_run_tasks(es_node_call *call, const es_plan *plan, es_task *task, const void *job,
                         size_t count, bool share) {
  tasks t = {task, job, es_workspace_size(plan), ES_OK};
  if (share && count > 1)
    call->status =
        ORT(call->node->api, KernelContext_ParallelFor)(call->context, run_one, count, 0, &t);
  else
    run_some(&t, 0, count);
  return call->status ? ES_RUNTIME_FAILED : es_failure(atomic_load(&t.status));
}

static void run_on_session(void *shared, void (*task)(void *, size_t), size_t count,
                           void *argument) {
  es_node_call *call = shared;
  if (!call->status)
    call->status =
        ORT(call->node->api, KernelContext_ParallelFor)(call->context, task, count, 0, argument);
}

es_lent_threads es_threads_of(es_node_call *call) {
  return (es_lent_threads){sizeof(es_lent_threads), run_on_session, call};
}

/* The process's one thread pool. Workers start on first need, spin briefly after a job so that the
 * next one finds them awake, and then sleep. The caller works too, and takes over the range of any
 * worker that is late, missing or busy elsewhere: the pool is never needed for a result. */
#include <stdatomic.h>

#include "float_mode.h"
#include "plan.h"
#ifdef _WIN32
#include "threads_windows.h"
#else
#include "threads_posix.h"
#endif

#define ELEMENTS_PER_CLAIM 8192
#define SPIN_NANOSECONDS 100000 /* long enough for a loop's next call to come */

/* Each thread starts on its own range of tasks, which its cache may still hold from the last job.
 */
typedef struct range {
  _Alignas(64) atomic_size_t next;
  size_t end;
} range;

static struct pool {
  atomic_bool taken; /* by a caller, who alone may write the plain fields */
  size_t workers;
  es_thread ids[ES_MAX_THREADS];

  const es_job *job;
  es_range_fn *function;
  size_t threads, claim;
  es_float_mode float_mode;
  range ranges[ES_MAX_THREADS];

  atomic_bool open, stopping;
  atomic_uint round, inside, sleepers;
} pool;

static es_monitor new_round = ES_NEW_MONITOR;

static void work(size_t thread) {
  for (size_t i = 0; i < pool.threads; i++) {
    range *s = &pool.ranges[(thread + i) % pool.threads];
    for (size_t first; (first = atomic_fetch_add(&s->next, pool.claim)) < s->end;)
      pool.function(pool.job, first, es_min(first + pool.claim, s->end),
                    es_scratch(pool.job, thread));
  }
}

static unsigned await_round_after(unsigned seen) {
  const int64_t end = es_nanoseconds() + SPIN_NANOSECONDS;
  while (pool.round == seen && es_nanoseconds() < end) es_yield();
  if (pool.round != seen) return pool.round;
  es_lock(&new_round);
  pool.sleepers++;
  while (pool.round == seen) es_wait(&new_round);
  pool.sleepers--;
  es_unlock(&new_round);
  return pool.round;
}

static void start_round(void) {
  pool.round++;
  if (!pool.sleepers) return;
  es_lock(&new_round);
  es_wake_all(&new_round);
  es_unlock(&new_round);
}

static ES_THREAD_RESULT worker(void *number) {
  for (unsigned seen = pool.round; !pool.stopping; seen = await_round_after(seen)) {
    /* The caller closes the job, then waits for all inside; so it stands still while we look. */
    pool.inside++;
    if (pool.open && (uintptr_t)number < pool.threads) {
      es_set_float_mode(pool.float_mode);
      work((uintptr_t)number);
    }
    pool.inside--;
  }
  return 0;
}

/* Only the forking thread lives on in a child. */
static void forget_workers(void) {
  pool.workers = 0;
  pool.taken = pool.open = false;
  pool.inside = pool.sleepers = 0;
  new_round = (es_monitor)ES_NEW_MONITOR;
}

static void start_workers(size_t workers) {
  static bool is_prepared;
  if (!is_prepared && !es_prepare_for_threads(forget_workers)) return;
  is_prepared = true;
  while (pool.workers < workers &&
         es_start_thread(&pool.ids[pool.workers], worker, (void *)(pool.workers + 1)))
    pool.workers++;
}

#ifndef _WIN32
/* Workers must not outlive their code when the library is unloaded. */
__attribute__((destructor)) static void stop_workers(void) {
  if (atomic_exchange(&pool.taken, true)) return;
  pool.stopping = true;
  start_round();
  while (pool.workers) pthread_join(pool.ids[--pool.workers], NULL);
}
#endif

void es_parallel(const es_job *job, es_range_fn *function, size_t tasks, size_t elements) {
  size_t threads = (size_t)job->plan->descriptor.threads;
  elements = es_max(elements, 1);
  if (threads > 1)
    threads = es_min(threads, tasks / es_divide_up(ES_ELEMENTS_PER_THREAD, elements));
  if (threads <= 1 || atomic_exchange(&pool.taken, true)) {
    function(job, 0, tasks, es_scratch(job, 0));
    return;
  }
  if (pool.workers < threads - 1) start_workers(threads - 1);
  pool.job = job;
  pool.function = function;
  pool.threads = threads;
  pool.claim = es_max(es_divide_up(ELEMENTS_PER_CLAIM, elements), tasks / threads / 32);
  pool.float_mode = es_get_float_mode();
  for (size_t i = 0, first = 0; i < threads; i++) {
    atomic_store_explicit(&pool.ranges[i].next, first, memory_order_relaxed);
    pool.ranges[i].end = first += tasks / threads + (i < tasks % threads);
  }
  pool.open = true;
  start_round();
  work(0);
  pool.open = false;
  for (unsigned spins = 0; pool.inside; spins++)
    if (spins > 4096) es_yield();
  pool.taken = false;
}

/* The grouped kernels. They differ only in the layout that es_organise_groups gives them. */
#include "finish.h"

typedef struct state {
  es_layout layout;
  size_t count; /* of the groups, if the output has an entry for each; or else 0 */
  real epsilon;
  split_input split;
  double scales[]; /* of `split`; the layout's arrays follow */
} state;

static bool accepts_any(const es_plan *plan, es_needs *needs) {
  const es_descriptor *d = &plan->descriptor;
  needs->state = sizeof(state) + 2 * plan->input.channels * sizeof(double) +
                 es_layout_size(d, &es_rows_of(plan)->survey);
  const bool scattered = es_stays_scattered(d, &es_rows_of(plan)->survey);
  needs->thread =
      task_scratch_size(plan, scattered ? es_rows_of(plan)->survey.max_groups * d->inner : 0);
  return true;
}

static bool accepts_segments(const es_plan *plan, es_needs *needs) {
  return es_rows_of(plan)->survey.consecutive && accepts_any(plan, needs);
}

static bool accepts_scattered(const es_plan *plan, es_needs *needs) {
  return es_stays_scattered(&plan->descriptor, &es_rows_of(plan)->survey) &&
         accepts_any(plan, needs);
}

/* Steps have 17 bits, so their products with a 32-bit head of a scale and its tail are exact. */
static void split_scales(const es_plan *plan, state *s) {
  const es_tensor_info *input = &plan->input;
  const double beta = plan->descriptor.beta, sign = (beta > 0) - (beta < 0);
  double *heads = s->scales, *tails = heads + input->channels;
  for (size_t i = 0; i < input->channels; i++) {
    const double scale = sign * input->scales[i], spread_out = scale * (0x1p21 + 1);
    heads[i] = spread_out - (spread_out - scale);
    tails[i] = scale - heads[i];
  }
  s->split = (split_input){*input, *input};
  s->split.head.scales = heads;
  s->split.tail.scales = tails;
}

static es_status prepare(es_plan *plan) {
  const es_descriptor *d = &plan->descriptor;
  state *s = plan->state;
  s->layout = es_organise_groups(d, &es_rows_of(plan)->survey, chunk_members(d->inner),
                                 s->scales + 2 * plan->input.channels);
  s->count = es_rows_of(plan)->survey.needs_ids ? (size_t)d->groups->count : 0;
  s->epsilon = (real)d->groups->epsilon;
  split_scales(plan, s);
  return ES_OK;
}

static size_t batches_of(const es_layout *layout) { return layout->slots ? 1 : layout->batches; }

/* Narrows a task from all the groups to the batch with this number. */
static void select_batch(const es_layout *layout, size_t number, size_t inner, task *t) {
  const size_t group = layout->batch_starts[number], end = layout->batch_starts[number + 1];
  const size_t member = layout->starts[group];
  t->grouping.members = layout->starts[end] - member;
  t->grouping.groups = end - group;
  if (t->grouping.members <= chunk_members(inner)) t->grouping.starts = layout->starts + group;
  if (t->ids) t->ids += group;
  if (t->order)
    t->order += member;
  else
    t->first += member * inner;
}

static void run_tasks(const es_job *job, size_t first, size_t end, void *scratch) {
  const es_descriptor *d = &job->plan->descriptor;
  const state *s = job->plan->state;
  const es_layout *layout = &s->layout;
  const size_t across = es_divide_up(d->inner, MAX_WIDTH), batches = batches_of(layout);
  for (size_t i = first; i < end; i++) {
    const size_t column = i % across * MAX_WIDTH, outer = i / across / batches;
    task t = {.job = job,
              .first = outer * d->length * d->inner + column,
              .order = layout->order,
              .grouping = {.members = d->length,
                           .width = es_min(MAX_WIDTH, d->inner - column),
                           .slots = layout->slots,
                           .groups = layout->groups},
              .split = &s->split,
              .epsilon = s->epsilon,
              .ids = layout->ids,
              .first_result = outer * s->count * d->inner + column};
    if (!layout->slots) select_batch(layout, i / across % batches, d->inner, &t);
    run_task(&t, scratch);
  }
}

static void run(const es_job *job) {
  const es_plan *plan = job->plan;
  const es_descriptor *d = &plan->descriptor;
  const state *s = plan->state;
  if (s->layout.groups < s->count) /* the tasks skip empty groups */
    for (size_t i = 0; i < job->outer * s->count * d->inner; i++)
      es_store_wide_float(plan->output.type, job->output, i, plan->operation->empty_result);
  const size_t tasks = batches_of(&s->layout) * es_divide_up(d->inner, MAX_WIDTH);
  es_parallel(job, run_tasks, job->outer * tasks, 2 * d->length * d->inner / tasks);
}

static const es_kernel segments = {
    .family = "segments", .accepts = accepts_segments, .prepare = prepare, .run = run};
static const es_kernel scattered = {
    .family = "scattered", .accepts = accepts_scattered, .prepare = prepare, .run = run};
static const es_kernel gathered = {
    .family = "gathered", .accepts = accepts_any, .prepare = prepare, .run = run};

const es_kernel *const ES_KERNELS(grouped)[] = {&segments, &scattered, &gathered, NULL};

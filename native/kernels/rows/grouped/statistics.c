#include "statistics.h"

#include "folds.h"

static size_t padded(size_t entries) { return es_round_up(entries, SLACK) + SLACK; }

size_t statistics_size(const es_plan *plan, const finisher *f, size_t scattered_entries) {
  if (scattered_entries > SIZE_MAX / 256) return PTRDIFF_MAX; /* which es_create refuses */
  const size_t tables = f->sums + 1 + (plan->input.channels != 0);
  return (CHUNK_BUFFERS * padded(CHUNK) + tables * padded(es_max(scattered_entries, CHUNK))) *
             sizeof(real) +
         f->sums * padded(es_max(scattered_entries, MAX_WIDTH)) * sizeof(long_sum);
}

static void *take(char **next, size_t entries, size_t size) {
  return (*next += padded(entries) * size) - padded(entries) * size;
}

statistics lay_out_statistics(const task *t, const finisher *f, void *scratch) {
  const grouping *g = &t->grouping;
  char *next = scratch;
  real *arrays[CHUNK_BUFFERS];
  for (size_t i = 0; i < CHUNK_BUFFERS; i++) arrays[i] = take(&next, CHUNK, sizeof(real));
  statistics s = {
      .task = t,
      .finisher = f,
      .streams = !g->starts,
      .entries = g->groups * g->width,
      .buffers = {arrays[0], {arrays[1]}, {arrays[2], arrays[3]}, arrays[4], arrays[5]}};
  for (size_t i = 0; i < f->sums; i++) {
    s.sums[i] = take(&next, s.entries, sizeof(real));
    if (s.streams) s.running_sums[i] = take(&next, s.entries, sizeof(long_sum));
  }
  s.maxima = take(&next, s.entries, sizeof(real));
  if (t->job->plan->input.channels && !f->rounds_logits)
    s.rough_maxima = take(&next, s.entries, sizeof(real));
  return s;
}

/* Fills `maxima`, after subtracting any `shifts` from the logits. Returns the logits of the last
 * chunk. */
static const real *find_maxima(const statistics *s, const real *shifts, real *maxima) {
  const real *logits = NULL;
  if (s->streams)
    EACH_VECTOR (i, s->entries) v_store(maxima + i, v_set(-INFINITY));
  for (chunk c = {0}; next_chunk(s->task, s->buffers.spare, &c);) {
    logits = read_logits(&c, shifts, s->buffers.logits);
    (s->streams ? raise_maxima : fold_maxima)(&c.grouping, logits, maxima);
  }
  return logits;
}

/* A task that streams leaves what it keeps in the output if it can, and need not make it again. */
static real *place_in_output(const statistics *s, const chunk *c) {
  const bool read_past = c->count % SLACK || (c->grouping.width > 1 && !c->grouping.slots);
  return s->streams && s->finisher->keeps_in_output && !read_past ? chunk_output(c) : NULL;
}

/* `logits` is NULL unless the chunk's are at hand, and `kept` unless it has a place in the output.
 */
static member_values make_members(members_fn *make, const statistics *s, const chunk *c,
                                  const real *logits, real *kept) {
  if (!logits) logits = read_logits(c, s->rough_maxima, s->buffers.logits);
  spread(&c->grouping, s->maxima, s->buffers.by_member[0]);
  return make(s, c, logits, kept ? kept : s->buffers.kept);
}

static void add_up(const statistics *s, const chunk *c, const real *summands, size_t sum) {
  if (!s->streams) {
    fold_sums(&c->grouping, summands, s->sums[sum]);
    return;
  }
  if (!c->member) memset(s->running_sums[sum], 0, s->entries * sizeof(long_sum));
  add_to_sums(&c->grouping, summands, s->running_sums[sum]);
  if (c->member + c->grouping.members == s->task->grouping.members)
    round_sums(s->running_sums[sum], s->entries, s->sums[sum]);
}

member_values find_statistics(const statistics *s) {
  if (s->rough_maxima) find_maxima(s, NULL, s->rough_maxima);
  const real *logits = find_maxima(s, s->rough_maxima, s->maxima);
  member_values m = {0};
  for (chunk c = {0}; next_chunk(s->task, s->buffers.spare, &c);) {
    m = make_members(s->finisher->make_for_sums, s, &c, s->streams ? NULL : logits,
                     place_in_output(s, &c));
    for (size_t sum = 0; sum < s->finisher->sums; sum++) add_up(s, &c, m.summands[sum], sum);
  }
  return m;
}

member_values members_again(const statistics *s, const chunk *c, member_values last) {
  if (!s->streams) return last;
  real *kept = place_in_output(s, c);
  return kept ? (member_values){.kept = kept}
              : make_members(s->finisher->make_for_results, s, c, NULL, NULL);
}

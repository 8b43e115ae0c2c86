#include "shortlist.h"

#define LEAST_ROOM 128 /* for new entries; with less, the list is full */

static size_t capacity_of(size_t k, size_t length) {
  return es_min(length, 2 * k + 3 * LEAST_ROOM);
}

/* The memory holds the structs, then two arrays for each row and two spare, then the sort's. */
static size_t structs_size(size_t rows) {
  return es_round_up(rows * sizeof(shortlist), ES_ALIGNMENT);
}

size_t shortlists_size(size_t rows, size_t k, size_t length) {
  const size_t capacity = capacity_of(k, length);
  const uint64_t reals =
      (uint64_t)2 * (rows + 1) * with_slack(capacity) + sort_scratch_reals(capacity);
  return reals > PTRDIFF_MAX / 2 / sizeof(real) ? PTRDIFF_MAX
                                                : structs_size(rows) + (size_t)reals * sizeof(real);
}

void start_shortlists(shortlist *lists, size_t rows, size_t k, size_t length) {
  const size_t capacity = capacity_of(k, length), room = with_slack(capacity);
  real *arrays = (real *)((char *)lists + structs_size(rows)), *scratch = arrays + 2 * rows * room;
  for (size_t i = 0; i < rows; i++, arrays += 2 * room)
    lists[i] = (shortlist){{arrays, arrays + room}, k, 0, capacity, {-INFINITY, ALL_TIES}, scratch};
}

static entries spare_of(const shortlist *s) {
  return (entries){s->scratch, s->scratch + with_slack(s->capacity)};
}

static void keep_best(shortlist *s) {
  const entries list = s->list;
  const boundary last = find_boundary((entries){list.logits, NULL}, s->count, (double)s->count,
                                      (double)s->k, spare_of(s));
  keep_entries(list.logits, list.tags, 0, s->count, (cut){last.logit, (size_t)last.missing}, list);
  s->count = s->k;
  s->entering = (cut){last.logit, 0};
}

void add_to_shortlist(shortlist *s, const real *logits, size_t step, size_t first, size_t count) {
  real gathered[LEAST_ROOM];
  for (size_t done = 0, taken; done < count; done += taken) {
    if (s->capacity - s->count < es_min(count - done, LEAST_ROOM)) keep_best(s);
    taken = es_min(count - done, step == 1 ? s->capacity - s->count : LEAST_ROOM);
    if (taken < count - done) taken -= taken % BUNDLE_LANES;
    for (size_t i = 0; step != 1 && i < taken; i++)
      memcpy(gathered + i, (const void *)(logits + (done + i) * step), sizeof(real));
    s->count +=
        keep_entries(step == 1 ? logits + done : gathered, NULL, first + done, taken, s->entering,
                     (entries){s->list.logits + s->count, s->list.tags + s->count});
  }
}

entries sort_shortlist(shortlist *s) {
  if (s->count > s->k + s->k / 4 + 24) keep_best(s); /* or else sorting the others costs less */
  sort_entries(s->list, s->count, spare_of(s), s->scratch + 2 * with_slack(s->capacity));
  return s->list;
}

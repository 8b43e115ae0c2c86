#include "groups.h"

#include <string.h>

#define MAX_MEMBERS (UINT32_MAX - 1u)
#define NONE UINT32_MAX
#define LOW (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) /* which half of a 64-bit entry */

/* Each function that reads entries is inlined once for each width. */
#define INLINE static inline __attribute__((always_inline))

INLINE int64_t entry(const void *entries, size_t i, bool wide) {
  int64_t large = 0;
  int32_t small = 0;
  if (wide)
    memcpy(&large, (const char *)entries + i * sizeof large, sizeof large);
  else
    memcpy(&small, (const char *)entries + i * sizeof small, sizeof small);
  return wide ? large : small;
}

/* 16 bytes of entries: a width that every processor with vectors has. */
typedef uint64_t wide_entries __attribute__((vector_size(16)));
typedef uint32_t narrow_entries __attribute__((vector_size(16)));

INLINE wide_entries load(const void *entries, size_t i, bool wide) {
  wide_entries v;
  memcpy(&v, (const char *)entries + i * (wide ? 8 : 4), sizeof v);
  return v;
}

INLINE wide_entries subtract(wide_entries a, wide_entries b, bool wide) {
  return wide ? a - b : (wide_entries)((narrow_entries)a - (narrow_entries)b);
}

INLINE uint64_t merge(wide_entries v, bool wide) {
  uint64_t bits = v[0] | v[1];
  return wide ? bits : (uint64_t)(int32_t)(bits | bits >> 32);
}

typedef struct scan {
  uint64_t bits; /* the union of the entries' bits: from the largest entry to twice that */
  bool in_range, falls;
} scan;

/* Sign bits answer both questions without a comparison, which SSE2 lacks for 64 bits. */
INLINE scan scan_entries(const void *entries, size_t count, int64_t largest, bool wide) {
  const size_t lanes = wide ? 2 : 4;
  if (!wide && largest > INT32_MAX) largest = INT32_MAX;
  const wide_entries limit = wide ? (wide_entries){0} + (uint64_t)largest
                                  : (wide_entries)((narrow_entries){0} + (uint32_t)largest);
  wide_entries all = {0}, room = {0}, rise = {0};
  size_t i = 0;
  for (; i + 2 * lanes < count; i += 2 * lanes) {
    wide_entries a = load(entries, i, wide), b = load(entries, i + lanes, wide);
    all |= a | b;
    room |= subtract(limit, a, wide) | subtract(limit, b, wide);
    rise |= subtract(load(entries, i + 1, wide), a, wide) |
            subtract(load(entries, i + lanes + 1, wide), b, wide);
  }
  scan found = {merge(all, wide), !(merge(all | room, wide) >> 63), merge(rise, wide) >> 63};
  for (; i < count; i++) {
    int64_t value = entry(entries, i, wide);
    found.bits |= (uint64_t)value;
    found.in_range &= value >= 0 && value <= largest;
    found.falls |= i + 1 < count && entry(entries, i + 1, wide) < value;
  }
  return found;
}

static scan scan_groups(const es_groups *groups, size_t count, int64_t largest) {
  return groups->entry_size == 8 ? scan_entries(groups->entries, count, largest, true)
                                 : scan_entries(groups->entries, count, largest, false);
}

static es_status survey_offsets(const es_groups *groups, size_t length, es_survey *survey) {
  if ((uint64_t)groups->count >= PTRDIFF_MAX / 8) return ES_ERROR_TOO_LARGE;
  if (!groups->entries) return ES_ERROR_NULL;
  const size_t count = (size_t)groups->count;
  const bool wide = groups->entry_size == 8;
  scan found = scan_groups(groups, count + 1, (int64_t)length);
  survey->consecutive = true;
  survey->max_groups = es_min(count, length);
  bool spans = entry(groups->entries, 0, wide) == 0 &&
               entry(groups->entries, count, wide) == (int64_t)length;
  return spans && found.in_range && !found.falls ? ES_OK : ES_ERROR_GROUPS;
}

static es_status survey_index(const es_descriptor *d, es_survey *survey) {
  const es_groups *groups = d->groups;
  const size_t length = d->length;
  if (!groups->entries && length) return ES_ERROR_NULL;
  scan found = scan_groups(groups, length, groups->count - 1);
  if (!found.in_range) return ES_ERROR_GROUPS;
  uint64_t ids = found.bits < (uint64_t)groups->count ? found.bits + 1 : (uint64_t)groups->count;
  survey->consecutive = !found.falls;
  const uint64_t room = d->inner == 1 ? 4 * (uint64_t)length : length; /* for the tables' sake */
  survey->hashed = found.falls && (ids > room + 256 || ids > MAX_MEMBERS);
  survey->max_groups = (found.falls && !survey->hashed) || ids < length ? (size_t)ids : length;
  return ES_OK;
}

es_status es_survey_groups(const es_descriptor *d, es_survey *survey) {
  const es_groups *groups = d->groups;
  if (groups->entry_size != 4 && groups->entry_size != 8) return ES_ERROR_GROUPS;
  /* The second limit binds with 32-bit addresses, and keeps every size below from overflowing. */
  if (d->length > es_min(MAX_MEMBERS, SIZE_MAX / 128)) return ES_ERROR_TOO_LARGE;
  return groups->kind == ES_GROUP_INDEX     ? survey_index(d, survey)
         : groups->kind == ES_GROUP_OFFSETS ? survey_offsets(groups, d->length, survey)
                                            : ES_ERROR_GROUPS;
}

/* Each id's group is written at the next free place, which only a group with members keeps. */
INLINE void list_offsets(const es_groups *groups, es_layout *layout, bool wide) {
  const void *offsets = groups->entries;
  uint32_t *starts = layout->starts, *ids = layout->ids;
  size_t next = 0;
  for (size_t id = 0, count = (size_t)groups->count; id < count; id++) {
    int64_t start = entry(offsets, id, wide);
    starts[next] = (uint32_t)start;
    if (ids) ids[next] = (uint32_t)id;
    next += entry(offsets, id + 1, wide) != start;
  }
  layout->groups = next;
}

/* Likewise each position, which only the first of a run keeps: runs are too short to predict. */
INLINE void list_runs(const void *index, size_t length, es_layout *layout, bool wide) {
  uint32_t *starts = layout->starts;
  size_t next = 0;
  int64_t previous = -1;
#pragma GCC unroll 4
  for (size_t i = 0; i < length; i++) {
    int64_t id = entry(index, i, wide);
    starts[next] = (uint32_t)i;
    next += id != previous;
    previous = id;
  }
  layout->groups = next;
  for (size_t group = 0; layout->ids && group < next; group++)
    layout->ids[group] = (uint32_t)entry(index, starts[group], wide);
}

INLINE void copy_slots(const void *index, size_t length, uint32_t *slots, bool wide) {
  size_t i = 0;
  for (; i + 4 <= length; i += 4) {
    narrow_entries narrowed = (narrow_entries)load(index, i, wide);
    if (wide) { /* the low halves, in one shuffle */
      const narrow_entries next = (narrow_entries)load(index, i + 2, wide);
      narrowed = (narrow_entries){narrowed[LOW], narrowed[LOW + 2], next[LOW], next[LOW + 2]};
    }
    memcpy(slots + i, &narrowed, sizeof narrowed);
  }
  for (; i < length; i++) slots[i] = (uint32_t)entry(index, i, wide);
}

static size_t bucket_count(size_t length) {
  size_t buckets = 2;
  while (buckets < 2 * length) buckets *= 2;
  return buckets;
}

/* Numbers the ids as they appear. A bucket holds the position at which its id first did. */
static void hash_slots(const es_groups *groups, size_t length, uint32_t *buckets,
                       es_layout *layout) {
  const size_t mask = bucket_count(length) - 1;
  const bool wide = groups->entry_size == 8;
  const uint64_t golden = 0x9e3779b97f4a7c15u; /* 2^64 over the golden ratio */
  memset(buckets, 0xff, (mask + 1) * sizeof *buckets);
  for (size_t i = 0; i < length; i++) {
    const int64_t id = entry(groups->entries, i, wide);
    const uint64_t mixed = (uint64_t)id * golden;
    size_t at = (size_t)((mixed ^ mixed >> 32) * golden >> __builtin_clzll(mask));
    while (buckets[at] != NONE && entry(groups->entries, buckets[at], wide) != id)
      at = (at + 1) & mask;
    if (buckets[at] == NONE) {
      if (layout->ids) layout->ids[layout->groups] = (uint32_t)id;
      layout->slots[i] = (uint32_t)layout->groups++;
      buckets[at] = (uint32_t)i;
    } else {
      layout->slots[i] = layout->slots[buckets[at]];
    }
  }
}

/* A counting sort, from slots to a list. */
static void list_slots(size_t length, bool has_ids, es_layout *layout) {
  const uint32_t *slots = layout->slots;
  uint32_t *starts = layout->starts, *order = layout->order, *ids = layout->ids;
  const size_t count = layout->groups;
  memset(starts, 0, count * sizeof *starts);
  for (size_t i = 0; i < length; i++) starts[slots[i]]++;
  for (size_t slot = 1; slot < count; slot++) starts[slot] += starts[slot - 1];
  for (size_t i = length; i--;) order[--starts[slots[i]]] = (uint32_t)i;
  starts[count] = (uint32_t)length;

  size_t next = 0;
  for (size_t slot = 0; slot < count; slot++) {
    const uint32_t start = starts[slot];
    starts[next] = start;
    if (ids) ids[next] = has_ids ? ids[slot] : (uint32_t)slot;
    next += starts[slot + 1] != start;
  }
  layout->groups = next;
  layout->slots = NULL;
}

static void cut_batches(size_t batch_members, es_layout *layout) {
  const uint32_t *starts = layout->starts;
  const size_t groups = layout->groups;
  for (size_t group = 0; group < groups;) {
    const uint32_t first = starts[group];
    layout->batch_starts[layout->batches++] = (uint32_t)group++;
    while (group < groups && starts[group + 1] - first <= batch_members) group++;
  }
  layout->batch_starts[layout->batches] = (uint32_t)groups;
}

enum { SLOTS, ORDER, STARTS, BATCH_STARTS, IDS, BUCKETS, ARRAYS };

static void count_entries(const es_descriptor *d, const es_survey *survey, size_t counts[ARRAYS]) {
  const bool listed = !es_stays_scattered(d, survey);
  counts[SLOTS] = survey->consecutive ? 0 : d->length + ES_SLOTS_AHEAD;
  counts[ORDER] = listed && !survey->consecutive ? d->length : 0;
  counts[STARTS] = listed ? survey->max_groups + 1 : 0;
  counts[BATCH_STARTS] = listed ? es_min(survey->max_groups, d->length) + 1 : 0;
  counts[IDS] = survey->needs_ids && (listed || survey->hashed) ? survey->max_groups + 1 : 0;
  counts[BUCKETS] = survey->hashed ? bucket_count(d->length) : 0;
}

size_t es_layout_size(const es_descriptor *d, const es_survey *survey) {
  size_t counts[ARRAYS], total = 0;
  count_entries(d, survey, counts);
  for (size_t i = 0; i < ARRAYS; i++) total += counts[i];
  return total * sizeof(uint32_t);
}

INLINE void read_entries(const es_descriptor *d, const es_survey *survey, es_layout *layout,
                         bool wide) {
  if (d->groups->kind == ES_GROUP_OFFSETS) {
    list_offsets(d->groups, layout, wide);
  } else if (survey->consecutive) {
    list_runs(d->groups->entries, d->length, layout, wide);
  } else {
    copy_slots(d->groups->entries, d->length, layout->slots, wide);
    layout->groups = survey->max_groups;
  }
}

es_layout es_organise_groups(const es_descriptor *d, const es_survey *survey, size_t batch_members,
                             void *memory) {
  size_t counts[ARRAYS];
  uint32_t *arrays[ARRAYS], *next = memory;
  count_entries(d, survey, counts);
  for (size_t i = 0; i < ARRAYS; next += counts[i++]) arrays[i] = counts[i] ? next : NULL;
  es_layout layout = {.slots = arrays[SLOTS],
                      .order = arrays[ORDER],
                      .starts = arrays[STARTS],
                      .batch_starts = arrays[BATCH_STARTS],
                      .ids = arrays[IDS]};

  if (survey->hashed)
    hash_slots(d->groups, d->length, arrays[BUCKETS], &layout);
  else if (d->groups->entry_size == 8)
    read_entries(d, survey, &layout, true);
  else
    read_entries(d, survey, &layout, false);
  if (es_stays_scattered(d, survey)) {
    memset(layout.slots + d->length, 0, ES_SLOTS_AHEAD * sizeof *layout.slots);
    return layout;
  }

  if (!survey->consecutive) list_slots(d->length, survey->hashed, &layout);
  layout.starts[layout.groups] = (uint32_t)d->length;
  cut_batches(batch_members, &layout);
  return layout;
}

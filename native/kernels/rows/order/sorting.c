/* A sort without branches on the values. One counting pass deals the entries into buckets of equal
 * width. Each is then near its place, and finds it by comparing itself with its neighbours. */
#include "order.h"

#define MAX_BUCKETS 32768
#define SMALL_BUCKET 14 /* a larger one is sorted by itself */
#define LEVELS 3        /* of buckets within buckets; below them, the sort goes by bytes */

typedef real_bits __attribute__((may_alias)) bucket_number;
typedef uint32_t __attribute__((may_alias)) bucket_end;

/* A load may have to wait until the address of every earlier store is known. So the loops that
 * scatter take a few entries at a time, and load them all before they store any. */
#define BATCH 4

typedef struct batch {
  real_bits logits[BATCH], tags[BATCH];
} batch;

INLINE batch load_batch(size_t count, entries from, size_t first) {
  batch b = {0};
  EACH (u, count) memcpy(b.logits + u, from.logits + first + u, sizeof(real));
  EACH (u, count) memcpy(b.tags + u, from.tags + first + u, sizeof(real));
  return b;
}

INLINE void store_batch(size_t count, batch b, entries to, const size_t places[BATCH]) {
  EACH (u, count) memcpy(to.logits + places[u], b.logits + u, sizeof(real));
  EACH (u, count) memcpy(to.tags + places[u], b.tags + u, sizeof(real));
}

#define EACH_BATCH(step, count, ...)                                                               \
  do {                                                                                             \
    size_t first = 0;                                                                              \
    for (; first + BATCH <= (count); first += BATCH) step(BATCH, first, __VA_ARGS__);              \
    for (; first < (count); first++) step(1, first, __VA_ARGS__);                                  \
  } while (0)

INLINE void move_to(size_t count, size_t first, const real_bits *given, entries from, entries to) {
  size_t places[BATCH];
  EACH (u, count) places[u] = (size_t)given[first + u];
  store_batch(count, load_batch(count, from, first), to, places);
}

static entries from_entry(entries e, size_t i) { return (entries){e.logits + i, e.tags + i}; }

/* Sorts entries of which no two that are more than `reach` apart are out of order. */
static void settle(entries from, entries to, size_t count, size_t reach, real *padded) {
  fill(padded, reach, INFINITY);
  from.logits = memcpy(padded + reach, from.logits, count * sizeof(real));
  fill(from.logits + count, reach + LANES, -INFINITY);
  for (size_t start = 0; start < count; start += FEW_ENTRIES) {
    const size_t some = es_min(FEW_ENTRIES, count - start);
    real_bits places[FEW_ENTRIES];
    EACH_VECTOR (i, some) {
      const real *here = from.logits + start + i;
      const vreal logits = v_load(here);
      vbits better_after = {0}, worse_before = {0};
      _Pragma("GCC unroll 2") for (size_t apart = es_min(reach, count - 1 - start - i); apart;
                                   apart--) better_after =
          v_tally(better_after, v_less(logits, v_load(here + apart)));
      _Pragma("GCC unroll 2") for (size_t apart = es_min(reach, start + i + LANES - 1); apart;
                                   apart--) worse_before =
          v_tally(worse_before, v_less(v_load(here - apart), logits));
      v_store(places + i, v_from_bits(better_after - worse_before + positions_from(start + i)));
    }
    EACH_BATCH(move_to, some, places, from_entry(from, start), to);
  }
}

/* An entry's place is the count of better ones. Equal entries share that, and take turns. */
void sort_few(entries e, size_t count) {
  real logits[FEW_ENTRIES + BUNDLE_LANES], tags[FEW_ENTRIES];
  real_bits places[FEW_ENTRIES];
  EACH_VECTOR (i, count) {
    v_store(logits + i, v_load(e.logits + i));
    v_store(tags + i, v_load(e.tags + i));
  }
  fill(logits + count, BUNDLE_LANES, INFINITY);
  vbits unequal_pairs = {0};
  for (size_t i = 0; i < count; i += BUNDLE_LANES) {
    vbits better[BUNDLE] = {0};
    _Pragma("GCC unroll 2") for (size_t j = 0; j < count; j++) EACH (u, BUNDLE) better[u] =
        v_tally(better[u], v_less(v_load(logits + i + u * LANES), v_set(logits[j])));
    EACH (u, BUNDLE) v_store(places + i + u * LANES, v_from_bits(better[u]));
    EACH (u, BUNDLE) unequal_pairs += better[u];
  }
  if (v_reduce_sum(v_from_counts(unequal_pairs)) < (real)(count * (count - 1) / 2)) {
    uint8_t turns[FEW_ENTRIES] = {0};
    for (size_t i = 0; i < count; i++) {
      const size_t shared = (size_t)places[i];
      places[i] += turns[shared]++;
    }
  }
  EACH_BATCH(move_to, count, places, ((entries){logits, tags}), e);
}

INLINE void tally(size_t count, size_t first, const bucket_number *numbers, bucket_end *sizes) {
  size_t buckets[BATCH];
  EACH (u, count) buckets[u] = (size_t)numbers[first + u];
  EACH (u, count) sizes[buckets[u]]++;
}

INLINE void move_to_buckets(size_t count, size_t first, const bucket_number *numbers,
                            bucket_end *ends, entries from, entries to) {
  size_t places[BATCH];
  EACH (u, count) places[u] = (size_t)numbers[first + u];
  const batch b = load_batch(count, from, first);
  EACH (u, count) places[u] = ends[places[u]]++;
  store_batch(count, b, to, places);
}

/* A counting sort by bucket. Leaves where each bucket ends, and returns the size of the largest. */
static size_t deal(entries from, entries to, size_t count, const bucket_number *numbers,
                   size_t buckets, bucket_end *ends) {
  uint32_t start = 0, largest = 0;
  memset(ends, 0, buckets * sizeof *ends);
  EACH_BATCH(tally, count, numbers, ends);
  for (size_t i = 0; i < buckets; i++) {
    const uint32_t size = ends[i];
    ends[i] = start;
    start += size;
    largest = size > largest ? size : largest;
  }
  EACH_BATCH(move_to_buckets, count, numbers, ends, from, to);
  return largest;
}

/* For any spread of logits: a pass for each byte of their bits, lowest first. */
static void sort_by_bytes(entries e, entries spare, size_t count, bucket_number *numbers,
                          bucket_end *ends) {
  const real_bits sign = (real_bits)1 << (ES_REAL_BITS - 1);
  for (size_t byte = 0; byte < sizeof(real); byte++) {
    const entries from = byte % 2 ? spare : e;
    for (size_t i = 0; i < count; i++) {
      real_bits bits;
      memcpy(&bits, from.logits + i, sizeof bits);
      const real_bits falling = bits > sign ? bits : ~bits & ~sign; /* the same for 0 and -0 */
      numbers[i] = falling >> 8 * byte & 255;
    }
    deal(from, byte % 2 ? e : spare, count, numbers, 256, ends);
  }
}

/* Numbers the buckets from the best logit to the worst finite one; -inf gets the last to itself.
 * Returns false instead if all the logits are equal. */
static bool number_buckets(const real *logits, size_t count, size_t buckets,
                           bucket_number *numbers) {
  vreal highest = v_set(-INFINITY), negated_lowest = highest, negated_finite = highest;
  EACH_VECTOR (i, count) {
    const vreal v = v_load(logits + es_min(i, count - LANES)), negated = v_set(0) - v;
    highest = v_max(highest, v);
    negated_lowest = v_max(negated_lowest, negated);
    negated_finite = v_max(negated_finite, v_select(v_less(negated, v_set(INFINITY)), negated, v));
  }
  const real top = v_reduce_max(highest);
  if (top == -v_reduce_max(negated_lowest)) return false;
  /* Halves, whose differences cannot overflow. */
  const real density = (real)(buckets - 2) / (top / 2 + v_reduce_max(negated_finite) / 2);
  const vreal scale = v_set(density > 0 && density < REAL_MAX ? density : 1);
  EACH_VECTOR (i, count) {
    const vreal place = (v_set(top / 2) - v_load(logits + i) * v_set(0.5f)) * scale;
    const vreal bounded = v_max(v_set(0), v_min(v_set((real)(buckets - 1)), place));
    v_store(numbers + i, v_from_bits(v_bits(bounded + v_set(ROUNDER)) - v_bits(v_set(ROUNDER))));
  }
  return true;
}

static size_t buckets_for(size_t count) { return es_min(count, MAX_BUCKETS); }

static void sort(entries e, entries spare, size_t count, real *work, bucket_end *ends, int level) {
  if (count <= FEW_ENTRIES) {
    sort_few(e, count);
    return;
  }
  const size_t buckets = buckets_for(count);
  bucket_number *numbers = (bucket_number *)work;
  if (!number_buckets(e.logits, count, buckets, numbers)) return;
  if (level == LEVELS) {
    sort_by_bytes(e, spare, count, numbers, ends);
    return;
  }
  const size_t largest = deal(e, spare, count, numbers, buckets, ends);
  for (size_t i = 0, start = 0; largest > SMALL_BUCKET && i < buckets; start = ends[i++])
    if (ends[i] - start > SMALL_BUCKET)
      sort(from_entry(spare, start), e, ends[i] - start, work, ends + buckets, level + 1);
  settle(spare, e, count, es_min(largest, SMALL_BUCKET) - 1, work);
}

size_t sort_scratch_reals(size_t count) {
  return with_slack(count) + LEVELS * buckets_for(count) + 256;
}

void sort_entries(entries e, size_t count, entries spare, real *scratch) {
  sort(e, spare, count, scratch, (bucket_end *)(scratch + with_slack(count)), 0);
}

/* Selection without sorting. Each round guesses three pivots from a small sample, weighs the
 * entries against them, and keeps only those between the two that enclose the goal. A long row
 * first tries a shortcut: a large sample names a narrow band that nearly always holds the goal. */
#include "kernels/maths.h"
#include "order.h"
#include "simd/compress.h"

#define PIVOTS 3
#define SORTED_WHOLE 24 /* entries, at most */

#define LONG_ROW 8192

/* A sum stays in vectors for this many entries, and then joins a double. */
#define BLOCK (32 * BUNDLE_LANES)

/* The last bundle gets entries that never count. */
static void pad(entries e, size_t count) {
  fill(e.logits + count, BUNDLE_LANES, -INFINITY);
  if (e.tags) fill(e.tags + count, BUNDLE_LANES, 0);
}

/* Takes one entry of each of `samples` equal stretches. Its place there varies, so that a pattern
 * in the row cannot mislead every round. */
static void take_sample(entries e, size_t count, size_t samples, entries sample) {
  const size_t stretch = count / samples;
  uint32_t random = (uint32_t)count;
  for (size_t i = 0; i < samples; i++) {
    random = random * 1664525 + 1013904223;
    const size_t at = i * stretch + (size_t)((uint64_t)(random >> 16) * stretch >> 16);
    sample.logits[i] = e.logits[at];
    sample.tags[i] = e.tags ? e.tags[at] : 1;
  }
}

/* The place in a sorted sample below which the whole set's weight is about `rest`. A sample misses
 * the few heavy entries at the top, but it tells the weight of the many light ones well. */
static size_t estimate_place(const real *weights, size_t samples, size_t count, double rest) {
  size_t place = samples - 1;
  for (rest *= (double)samples / (double)count; place && (rest -= weights[place]) > 0;) place--;
  return place;
}

/* Falling pivots round the logit below which the weight is `rest`. */
static void guess_pivots(entries e, size_t count, double rest, real pivots[PIVOTS]) {
  real logits[FEW_ENTRIES], weights[FEW_ENTRIES];
  const size_t samples = count < 512 ? 8 : count < 4096 ? 24 : 64, reach = 1 + samples / 10;
  take_sample(e, count, samples, (entries){logits, weights});
  sort_few((entries){logits, weights}, samples);
  const size_t middle = estimate_place(weights, samples, count, rest);
  pivots[0] = logits[middle - es_min(middle, reach)];
  pivots[1] = logits[middle];
  pivots[2] = logits[es_min(middle + reach, samples - 1)];
}

/* The weight of the entries that are not below each pivot. */
INLINE void weigh(bool weighted, entries e, size_t count, const real pivots[PIVOTS],
                  double weights[PIVOTS]) {
  EACH (p, PIVOTS) weights[p] = weighted ? 0 : (double)es_round_up(count, BUNDLE_LANES);
  for (size_t i = 0; i < count;) {
    vreal sums[PIVOTS] = {0};
    vbits below[PIVOTS] = {0};
    for (const size_t stop = es_min(count, i + BLOCK); i < stop; i += BUNDLE_LANES)
      EACH (p, PIVOTS) {
        vreal kept[BUNDLE];
        EACH (u, BUNDLE) {
          const vmask is_below = v_less(v_load(e.logits + i + u * LANES), v_set(pivots[p]));
          if (weighted)
            kept[u] = v_clear(is_below, v_load(e.tags + i + u * LANES));
          else
            below[p] = v_tally(below[p], is_below);
        }
        if (weighted) sums[p] += v_add_each(BUNDLE, kept);
      }
    EACH (p, PIVOTS)
      weights[p] += weighted ? v_reduce_sum(sums[p]) : -v_reduce_sum(v_from_counts(below[p]));
  }
}

static double total_weight(entries e, size_t count) {
  double total = 0;
  for (size_t i = 0; i < count;) {
    vreal sum = v_set(0);
    for (const size_t stop = es_min(count, i + 32 * LANES); i < stop; i += LANES)
      sum += v_load(e.tags + i);
    total += v_reduce_sum(sum);
  }
  return total;
}

/* Appends some lanes of each vector of a bundle. */
INLINE size_t append(bool tagged, const vreal logits[BUNDLE], const vreal tags[BUNDLE],
                     const unsigned lanes[BUNDLE], entries to, size_t count) {
  EACH (u, BUNDLE) {
    v_store_lanes(to.logits + count, logits[u], lanes[u]);
    if (tagged) v_store_lanes(to.tags + count, tags[u], lanes[u]);
    count += count_lanes(lanes[u]);
  }
  return count;
}

INLINE size_t keep_between(bool weighted, entries e, size_t count, real low, real high,
                           entries to) {
  size_t kept = 0;
  for (size_t i = 0; i < count; i += BUNDLE_LANES) {
    vreal logits[BUNDLE], weights[BUNDLE] = {0};
    unsigned lanes[BUNDLE], any = 0;
    EACH (u, BUNDLE) {
      logits[u] = v_load(e.logits + i + u * LANES);
      any |= lanes[u] =
          v_lanes(v_less(v_set(low), logits[u])) & v_lanes(v_less(logits[u], v_set(high)));
    }
    if (LANES > 1 && !any) continue;
    if (weighted)
      EACH (u, BUNDLE) weights[u] = v_load(e.tags + i + u * LANES);
    kept = append(weighted, logits, weights, lanes, to, kept);
  }
  return kept;
}

typedef struct band {
  real low, high; /* both belong to it */
} band;

/* Three neighbouring bands, best first, of which the middle one is the likeliest. False if ties
 * make them too full to be worth a pass. */
static bool guess_bands(entries e, size_t count, double rest, entries spare, band bands[3]) {
  const size_t samples = es_min(512, 64 + count / 256), room = with_slack(samples);
  const entries sample = {spare.logits, spare.logits + room};
  take_sample(e, count, samples, sample);
  sort_entries(sample, samples, (entries){sample.tags + room, sample.tags + 2 * room}, spare.tags);
  const size_t middle = estimate_place(sample.tags, samples, count, rest);
  const double variance = (double)(middle * (samples - middle)) / (double)samples;
  const size_t reach = 4 + (size_t)(2.6 * sqrt(variance));
  real edges[4];
  for (size_t i = 0; i < 4; i++) {
    const size_t place = middle + (i + i / 2) * reach - 2 * reach; /* it wraps before the first */
    edges[i] = place < samples ? sample.logits[place] : i < 2 ? INFINITY : -INFINITY;
  }
  for (size_t i = 0; i < 3; i++) bands[i] = (band){edges[i + 1], edges[i]};
  size_t first = middle, last = middle;
  while (first && sample.logits[first - 1] <= bands[1].high) first--;
  while (last + 1 < samples && sample.logits[last + 1] >= bands[1].low) last++;
  return last - first < samples / 3;
}

/* Copies the entries in the band, and adds the weight of those above it to `above`. */
INLINE size_t keep_band(bool weighted, entries e, size_t count, band b, entries to, double *above) {
  const vreal low = v_set(b.low), high = v_set(b.high);
  size_t kept = 0;
  for (size_t i = 0; i < count;) {
    vreal sum = v_set(0);
    vbits tally = {0};
    for (const size_t stop = es_min(count, i + BLOCK); i < stop; i += BUNDLE_LANES) {
      vreal logits[BUNDLE], weights[BUNDLE] = {0}, counted[BUNDLE];
      unsigned lanes[BUNDLE];
      EACH (u, BUNDLE) {
        logits[u] = v_load(e.logits + i + u * LANES);
        const vreal capped = v_min(high, logits[u]);
        lanes[u] = v_lanes(v_equal(v_max(low, capped), logits[u]));
        if (weighted) {
          weights[u] = v_load(e.tags + i + u * LANES);
          counted[u] = v_clear(v_equal(capped, logits[u]), weights[u]);
        } else {
          tally = v_tally(tally, v_less(high, logits[u]));
        }
      }
      if (weighted) sum += v_add_each(BUNDLE, counted);
      kept = append(weighted, logits, weights, lanes, to, kept);
    }
    *above += v_reduce_sum(weighted ? sum : v_from_counts(tally));
  }
  return kept;
}

/* No entry lies below `floor`, which is the answer if they weigh too little. */
static boundary search_few(entries e, size_t count, double goal, real floor) {
  real logits[FEW_ENTRIES], weights[FEW_ENTRIES];
  if (!count) return (boundary){floor, goal, false};
  take_sample(e, count, count, (entries){logits, weights});
  sort_few((entries){logits, weights}, count);
  double missing = goal;
  for (size_t i = 0; i < count; i++) {
    if (i && logits[i] < logits[i - 1]) missing = goal;
    if ((goal -= weights[i]) <= 0)
      return (boundary){logits[i], missing, i + 1 == count || logits[i + 1] < logits[i]};
  }
  return (boundary){floor, logits[count - 1] == floor ? missing : goal, false};
}

INLINE boundary search(bool weighted, entries e, size_t count, double total, double goal,
                       entries spare) {
  real floor = -INFINITY;
  band bands[3];
  pad(e, count);
  const bool has_guess = count >= LONG_ROW && guess_bands(e, count, total - goal, spare, bands);
  if (!weighted) spare.tags = NULL;
  for (size_t tries = 0, i = 1; has_guess && tries < 2; tries++) {
    double above = 0;
    const size_t kept = keep_band(weighted, e, count, bands[i], spare, &above);
    pad(spare, kept);
    const double inside = weighted ? total_weight(spare, kept) : (double)kept;
    if (above < goal && goal <= above + inside) {
      e = spare, count = kept, total = inside, goal -= above, floor = bands[i].low;
      break;
    }
    i = above < goal ? 2 : 0;
  }
  while (count > SORTED_WHOLE) {
    real pivots[PIVOTS], ceiling = INFINITY;
    double weights[PIVOTS];
    guess_pivots(e, count, total - goal, pivots);
    weigh(weighted, e, count, pivots, weights);
    size_t short_of_goal = 0;
    while (short_of_goal < PIVOTS && weights[short_of_goal] < goal) short_of_goal++;
    if (short_of_goal < PIVOTS) floor = pivots[short_of_goal];
    if (short_of_goal) ceiling = pivots[short_of_goal - 1], goal -= weights[short_of_goal - 1];
    count = keep_between(weighted, e, count, floor, ceiling, spare);
    pad(e = spare, count);
    total = weighted ? total_weight(e, count) : (double)count;
    if (total < goal) return (boundary){floor, goal - total, false};
  }
  return search_few(e, count, goal, floor);
}

boundary find_boundary(entries e, size_t count, double total, double goal, entries spare) {
  return e.tags ? search(true, e, count, total, goal, spare)
                : search(false, e, count, total, goal, spare);
}

/* The lowest `count` of the bits that are set. */
static unsigned first_lanes(unsigned lanes, size_t count) {
  unsigned later = lanes;
  while (count--) later &= later - 1;
  return lanes ^ later;
}

INLINE size_t keep_bundle(const real *from, const real *from_tags, size_t first, cut *kept,
                          entries to, size_t count) {
  vreal logits[BUNDLE], tags[BUNDLE];
  unsigned lanes[BUNDLE], any = 0;
  EACH (u, BUNDLE) logits[u] = v_load(from + u * LANES);
  EACH (u, BUNDLE) lanes[u] = v_lanes(v_less(v_set(kept->logit), logits[u]));
  if (kept->ties)
    EACH (u, BUNDLE) {
      unsigned tied = v_lanes(v_equal(v_set(kept->logit), logits[u]));
      if (count_lanes(tied) > kept->ties) tied = first_lanes(tied, kept->ties);
      kept->ties -= count_lanes(tied);
      lanes[u] |= tied;
    }
  EACH (u, BUNDLE) any |= lanes[u];
  if (LANES > 1 && !any) return count;
  EACH (u, BUNDLE) lanes[u] &= v_lanes(v_less(logits[u], v_set(INFINITY)));
  EACH (u, BUNDLE)
    tags[u] =
        from_tags ? v_load(from_tags + u * LANES) : v_from_bits(positions_from(first + u * LANES));
  return append(true, logits, tags, lanes, to, count);
}

size_t keep_entries(const real *logits, const real *tags, size_t first, size_t count, cut kept,
                    entries to) {
  size_t i = 0, done = 0;
  for (; i + BUNDLE_LANES <= count; i += BUNDLE_LANES)
    done = keep_bundle(logits + i, tags ? tags + i : NULL, first + i, &kept, to, done);
  if (i == count) return done;
  real last[BUNDLE_LANES];
  fill(last, BUNDLE_LANES, NAN);
  memcpy(last, (const void *)(logits + i), (count - i) * sizeof(real));
  return keep_bundle(last, tags ? tags + i : NULL, first + i, &kept, to, done);
}

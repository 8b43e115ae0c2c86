/* Sums the terms of 8-bit rows in integers, for 8-bit results. A lookup of 16-bit integers takes a
 * third of the shuffles that one of floats does, but a small term needs more bits than that. So the
 * high digit of a gap picks two integers, and its low digit one:
 *
 *   a total's term   first * low * units[0] + second * low * units[1]
 *   a rest's term    round(first * low / 2^15) * second * units[0]
 *
 * The latter is quicker, and too rough for softmax. Where a row is short enough, its `second` needs
 * only one byte. Planning measures the error of every gap. */
#include "bytes.h"

#ifdef SIMD_SHORTS

/* A sum's lane takes two products from each vector, so `chain` is 2^(15 - bits) for entries up to
 * 2^bits beside those of 15 bits. */
#define FEWEST_BITS 11
#define MOST_BITS 13
#define NARROW_BITS 8

/* How many values of the low table's first entry to try. Each rounds the others differently. */
#define ATTEMPTS 8

typedef enum sum_kind { TOTAL, REST, NARROW_REST } sum_kind;

INLINE void look_up_shorts(vbytes low_bytes, vbytes high_bytes, vbytes shorts[2]) {
  shorts[0] = vb_zip_low(low_bytes, high_bytes);
  shorts[1] = vb_zip_high(low_bytes, high_bytes);
}

/* Adds the terms of a vector of gaps, less those that `skip` marks. A rest uses two of the sums. */
INLINE void add_short_terms(sum_kind how, const short_tables *t, vbytes gaps, vbytes skip,
                            vs_sums sums[4]) {
  const bool total = how == TOTAL;
  const vbytes high_digits = t->low_bits ? vb_shift_right(gaps, t->low_bits) : gaps;
  const vbytes low_digits = (gaps & vb_set((uint8_t)((1 << t->low_bits) - 1))) | skip;
  vbytes low[2], first[2], second[2];
  look_up_shorts(vb_shuffle(t->low[0], low_digits), vb_shuffle(t->low[1], low_digits), low);
  look_up_shorts(vb_shuffle_or_zero(t->first[0], high_digits),
                 vb_shuffle_or_zero(t->first[1], high_digits), first);
  EACH (u, 2) {
    if (total)
      sums[u] = vs_dot(first[u], low[u], sums[u]);
    else
      low[u] = vs_multiply_high(first[u], low[u]);
  }
  look_up_shorts(vb_shuffle_or_zero(t->second[0], high_digits),
                 how == NARROW_REST ? vb_set(0) : vb_shuffle_or_zero(t->second[1], high_digits),
                 second);
  EACH (u, 2) sums[2 * total + u] = vs_dot(second[u], low[u], sums[2 * total + u]);
}

/* Of at least one stride. Returns `end`. */
INLINE const uint8_t *add_strides(sum_kind how, const short_tables *t, vbytes maximum,
                                  const uint8_t *x, const uint8_t *end, vs_sums sums[4]) {
  do {
    vbytes v[4];
    if (how == TOTAL) { /* in-order cores do better here when each load is free to move */
      EACH (u, 4) v[u] = vb_load(x + u * BYTES);
      x += STRIDE;
    } else {
      vb_read_four(&x, v);
    }
    EACH (u, 4) add_short_terms(how, t, maximum - v[u], vb_set(0), sums);
  } while (x != end);
  return end;
}

INLINE vreal add_chain(bool total, const short_tables *t, const vs_sums sums[4], vreal sum) {
  EACH (i, 1 + total)
    sum = v_fma(v_from_signed((vbits)sums[2 * i]) + v_from_signed((vbits)sums[2 * i + 1]),
                v_set(t->units[i]), sum);
  return sum;
}

INLINE void measure(sum_kind how, bool has_low_bits, const passes *p, const batch *b,
                    const uint8_t *x) {
  const bool total = how == TOTAL;
  const short_tables t = p->shorts;
  if (has_low_bits != (t.low_bits > 0)) __builtin_unreachable(); /* or each vector would test it */
  const size_t n = b->length, rows = b->rows, chain = t.chain * BYTES;
  const size_t full_chains = (n - 1) / chain, left = n - full_chains * chain;
  const vbytes repeated = repeated_bytes(n), none = vb_set(0);
  uint8_t maxima[MAX_BATCH];
  vreal totals[MAX_BATCH];
  vs_sums last_sums[MAX_BATCH][4];
  find_byte_maxima(&p->bytes, b, x, maxima);
  for (size_t r = 0; r < rows; r++) {
    const vbytes maximum = vb_set(maxima[r]); /* wrapping makes the gaps right for either sign */
    const uint8_t *const end = x + n;
    vreal sum = v_set(0);
    for (size_t i = 0; i < full_chains; i++) {
      vs_sums sums[4] = {0};
      x = add_strides(how, &t, maximum, x, x + chain, sums);
      sum = add_chain(total, &t, sums, sum);
    }
    totals[r] = sum;
    vs_sums sums[4] = {0};
    if (left >= STRIDE) x = add_strides(how, &t, maximum, x, end - left % STRIDE, sums);
    for (; x <= end - BYTES; x += BYTES) add_short_terms(how, &t, maximum - vb_load(x), none, sums);
    if (x < end) add_short_terms(how, &t, maximum - vb_load(end - BYTES), repeated, sums);
    EACH (u, 2 + 2 * total) last_sums[r][u] = sums[u];
    x = end;
  }
  /* Apart, since these long waits would hold up the next row. */
  real *row_sums = b->sums;
  for (size_t r = 0; r < rows; r++)
    row_sums[r] = v_reduce_sum(add_chain(total, &t, last_sums[r], totals[r])) - !total;
}

#define MEASURE(name, how, has_low_bits)                                                           \
  static void name(const passes *p, batch *b, const void *x, lookahead next) {                     \
    (void)next;                                                                                    \
    measure(how, has_low_bits, p, b, x);                                                           \
  }
MEASURE(totals_in_shorts, TOTAL, true)
MEASURE(rests_in_shorts, REST, true)
MEASURE(narrow_rests_in_shorts, NARROW_REST, true)
MEASURE(totals_of_few_gaps, TOTAL, false)
MEASURE(rests_of_few_gaps, REST, false)

/* What a term of exact value t may be off by: absolute + relative * t. */
typedef struct allowance {
  double absolute, relative;
} allowance;

/* Of the 0.01 of a step that the contract leaves, softmax keeps 0.0012 for its floats, and
 * 8.8 fixed point takes 0.006 in log-softmax. An error e in the rest R moves log-softmax by
 * e / (1 + R), and softmax by at most e / (1 + R)^2. That square is above its tangent at 3/4. */
static allowance allowance_of(const es_plan *plan) {
  const double terms = (double)es_min(plan->descriptor.length, LONGEST_CHUNK);
  const double error = (keeps_terms(plan) ? 0.0088 : 0.0039) * plan->output.scale;
  return keeps_terms(plan) ? (allowance){0.4375 * error / terms, 3.5 * error}
                           : (allowance){error / terms, error};
}

/* exp(-gain * gap) is the product of an entry of each. */
typedef struct factors {
  double high[16], low[16];
} factors;

static int32_t nearest(double value) { return (int32_t)(value + (value < 0 ? -0.5 : 0.5)); }

static void set_entry(uint8_t planes[2][16], size_t i, int32_t value) {
  planes[0][i] = (uint8_t)value;
  planes[1][i] = (uint8_t)((uint32_t)value >> 8);
}

/* Fills the tables so that the low one starts at `top`, and returns whether each term is allowed.
 */
static bool fill_tables(bool total, const factors *exact, allowance allowed, int bits, int32_t top,
                        short_tables *t) {
  const double one = bits == NARROW_BITS ? UINT8_MAX : 1 << bits, split = 2 * one;
  /* The maximum's term comes out as exactly 1. A rest's `first` is 2^15 - 1 for it. */
  const double unit = 1 / (one * (total ? top : top - 1));
  const size_t low_digits = (size_t)1 << t->low_bits;
  int32_t low[16];
  for (size_t l = 0; l < 16; l++) set_entry(t->low, l, low[l] = nearest(exact->low[l] * top));
  t->chain = 1u << (15 - bits);
  t->units[0] = (real)unit;
  t->units[1] = (real)(unit / split);
  bool allowed_so_far = true;
  for (size_t h = 0; h < 16 && allowed_so_far; h++) {
    const double high = exact->high[h] * one;
    int32_t first = nearest(high), second = nearest((high - first) * split);
    if (!total) { /* the least `second` that keeps `first` below 2^15 */
      second = (int32_t)es_min((size_t)high + 1, (size_t)one);
      first = nearest(high / second * INT16_MAX);
    }
    set_entry(t->first, h, first);
    set_entry(t->second, h, second);
    for (size_t l = 0; l < low_digits; l++) {
      const double term = exact->high[h] * exact->low[l];
      const double found =
          total ? (first + second / split) * low[l] : ((first * low[l] + 16384) >> 15) * second;
      allowed_so_far &= fabs(found * unit - term) <= allowed.absolute + allowed.relative * term;
    }
  }
  return allowed_so_far;
}

bool prepare_short_sums(const es_plan *plan, passes *p) {
  if (plan->descriptor.beta < 0 || !writes_coarse_bytes(plan)) return false;
  const bool total = keeps_terms(plan);
  const allowance allowed = allowance_of(plan);
  const double gain = input_gain(plan);
  /* Gaps whose high digit is past 15 count as 0. The fewer the low bits, the less the low table
   * falls. */
  const double negligible_gap = -log(allowed.absolute) / gain;
  short_tables *t = &p->shorts;
  for (t->low_bits = 0; t->low_bits < 4 && 16 << t->low_bits < negligible_gap;) t->low_bits++;

  factors exact = {{1}, {1}};
  const double low_ratio = exp(-gain), high_ratio = exp(-gain * (1 << t->low_bits));
  for (size_t i = 1; i < 16; i++) {
    exact.low[i] = exact.low[i - 1] * low_ratio;
    exact.high[i] = exact.high[i - 1] * high_ratio;
  }
  if (!total && t->low_bits && fill_tables(total, &exact, allowed, NARROW_BITS, INT16_MAX, t)) {
    p->measure_stored = narrow_rests_in_shorts;
    return true;
  }
  int bits = FEWEST_BITS; /* a total's high entries are rounded to 2 * bits + 1 of them */
  while (total && bits < MOST_BITS && allowed.absolute * (4 << 2 * bits) < 1) bits++;
  for (int32_t top = INT16_MAX; top > INT16_MAX - ATTEMPTS; top--)
    if (fill_tables(total, &exact, allowed, bits, top, t)) {
      p->measure_stored = t->low_bits ? (total ? totals_in_shorts : rests_in_shorts)
                                      : (total ? totals_of_few_gaps : rests_of_few_gaps);
      return true;
    }
  return false;
}

#endif

// What each operation makes of a row's summary.
//
// A finisher takes an element's Difference and its dy, and gives the encoder's input. A row
// without a distribution needs no branch: that difference, or the rest, is NaN.
#pragma once

#include "logits.cuh"

namespace es {

ES_DEVICE float term_of(Difference difference) { return fast_exp2(difference.power); }

// NEEDS_REST: whether the rest must keep its digits beside the maximum's own term.
class Softmax {
public:
  static constexpr bool NEEDS_REST = false, HAS_GRADIENT = false;

  ES_DEVICE Softmax(const Parameters &given, Summary row)
      : params(given), factor(given.output_gain / (1.0f + row.rest)) {}

  ES_DEVICE float operator()(Difference difference, float) const {
    return fmaf(term_of(difference), factor, params.output_zero);
  }

  ES_DEVICE float masked() const { return params.output_zero; }

private:
  const Parameters &params;
  const float factor;
};

class LogSoftmax {
public:
  static constexpr bool NEEDS_REST = true, HAS_GRADIENT = false;

  ES_DEVICE LogSoftmax(const Parameters &params, Summary row)
      : rate(params.log_rate), addend(params.output_zero - log1pf(row.rest) * params.output_gain) {}

  ES_DEVICE float operator()(Difference difference, float) const {
    return fmaf(difference.value, rate, addend);
  }

  ES_DEVICE float masked() const { return -INFINITY; }

private:
  const float rate, addend;
};

// For 8-bit results whose step is far above the rounding of the total.
struct CoarseLogSoftmax : LogSoftmax {
  static constexpr bool NEEDS_REST = false;

  using LogSoftmax::LogSoftmax;
};

template <bool LOG> class Gradient {
public:
  static constexpr bool NEEDS_REST = false, HAS_GRADIENT = true;

  // An element's part of `Summary::weighted`.
  static ES_DEVICE float weigh(float dy, float term) { return LOG ? dy : dy * term; }

  ES_DEVICE Gradient(const Parameters &given, Summary row)
      : params(given), inverse(1.0f / (1.0f + row.rest)), mean(row.weighted / (1.0f + row.rest)) {}

  ES_DEVICE float operator()(Difference difference, float dy) const {
    const float term = term_of(difference);
    return params.beta * (LOG ? fmaf(-term, mean, dy) : term * inverse * (dy - mean));
  }

private:
  const Parameters &params;
  const float inverse, mean;
};

template <class Finisher>
ES_DEVICE float finish_entry(const Parameters &params, Summary row, Entry entry) {
  const Finisher finish(params, row);
  return entry.is_masked ? finish.masked()
                         : finish(difference_of(params, entry.logit, row.maximum), 0.0f);
}

ES_DEVICE float logsumexp(const Parameters &params, Summary row) {
  if (row.maximum == INFINITY) return INFINITY;
  return static_cast<float>(row.maximum * params.gain + log1pf(row.rest));
}

ES_DEVICE float cross_entropy(const Parameters &params, int64_t row, Summary summary) {
  const int64_t target = params.targets.type == ES_INT32
                             ? static_cast<const int32_t *>(params.targets.data)[row]
                             : static_cast<const int64_t *>(params.targets.data)[row];
  if (params.has_ignore_index && target == params.ignore_index) return 0.0f;
  if (target < 0 || target >= params.length) return NAN;
  return 0.0f - finish_entry<LogSoftmax>(params, summary, entry_at(params, row, target));
}

} // namespace es

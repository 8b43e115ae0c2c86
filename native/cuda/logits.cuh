// From stored values to logits, and the way to a single one.
#pragma once

#include <cfloat>

#include "codecs.cuh"
#include "parameters.cuh"
#include "walk.cuh"

namespace es {

template <class Codec> ES_DEVICE auto *bits_of(const Tensor &tensor) {
  return static_cast<typename Codec::Bits *>(tensor.data);
}

// Of a row's first element, in a tensor whose rows have `length`.
ES_DEVICE int64_t start_of(int64_t row, int64_t length, int64_t inner) {
  const int64_t outer = static_cast<uint64_t>(row) / static_cast<uint64_t>(inner);
  return row + outer * (length - 1) * inner;
}

// A float as it is, and a byte in steps from its zero point.
template <class Codec>
ES_DEVICE float value_at(const Parameters &params, const Tensor &tensor, int64_t offset) {
  Pack<Codec, 1> pack = {{bits_of<Codec>(tensor)[offset]}};
  pack.flip(tensor.signs);
  return pack.decode(0, params.input_zero);
}

ES_DEVICE float value_at(const Parameters &params, const Tensor &tensor, int64_t offset) {
  float value;
  with_codec(tensor.type,
             [&](auto codec) { value = value_at<decltype(codec)>(params, tensor, offset); });
  return value;
}

// An infinity keeps its meaning, whatever beta is.
ES_DEVICE float oriented(const Parameters &params, float value) {
  return fabsf(value) == INFINITY ? value : value * params.orientation;
}

// A sum of finite numbers saturates, and -inf on either side wins.
ES_DEVICE float biased(const Parameters &params, float value, float bias) {
  const float z = fminf(fmaxf(fmaf(value, params.bias_gain, bias), -FLT_MAX), FLT_MAX);
  const float special = fminf(value, bias) == -INFINITY ? -INFINITY : value + bias;
  return fabsf(value) < INFINITY && fabsf(bias) < INFINITY ? z : special;
}

ES_DEVICE int64_t offset_of(const Strides &strides, int64_t row, int64_t position) {
  return offset_of(strides.rows, row) + offset_of(strides.within, position);
}

// A logit less the maximum, and log2 of its term. A user of one does not pay for the other.
struct Difference {
  float value, power;
};

ES_DEVICE Difference difference_of(const Parameters &params, float logit, float maximum) {
  const float value = logit - maximum;
  return {value, value * params.exp2_rate};
}

struct Entry {
  float logit;
  bool is_masked;
};

ES_DEVICE Entry entry_at(const Parameters &params, int64_t row, int64_t position) {
  if (params.mask.data &&
      !bits_of<Byte>(params.mask)[offset_of(params.mask_strides, row, position)])
    return {-INFINITY, true};
  const int64_t offset = start_of(row, params.length, params.inner) + position * params.inner;
  const float value = oriented(params, value_at(params, params.input, offset));
  if (!params.bias.data) return {value, false};
  const float bias = value_at(params, params.bias, offset_of(params.bias_strides, row, position));
  return {biased(params, value, bias), false};
}

} // namespace es

// A thread's share of a row, held in registers from the one load to the one store.
//
// Both kinds take a function that finds the thread's Place, and give their largest logit. `each`
// calls `visit(i, difference, dy)` with each logit's Difference from `shift`, and `write` stores
// what a finisher makes of the same two.
#pragma once

#include "elements.cuh"

namespace es {

// For the last axis, with no bias, a positive gain and one type in and out. The values stay as they
// were loaded, and each pass decodes them again. So a thread has as many bytes in flight for any
// type, and a narrow one spreads the thread's fixed costs over more values.
template <class Codec> class PackedShare {
public:
  static constexpr int WIDTH = PACK_BYTES / sizeof(typename Codec::Bits);
  // They fill half of the 64 registers that a thread has in a full block.
  static constexpr int PACKS = 8, VALUES = PACKS * WIDTH;

  template <class FindPlace>
  ES_DEVICE PackedShare(const Parameters &given, FindPlace place)
      : params(given), elements(given, place()) {
    elements.load(params.input, packs);
    if (elements.has_gaps()) fill_gaps(Codec::LOWEST);
  }

  ES_DEVICE float maximum() {
    if constexpr (IS_BYTE<Codec>) {
      // The largest half of a word holds the largest of the odd bytes; shifted, of the even ones.
      uint32_t odd = 0, even = 0;
#pragma unroll
      for (int pack = 0; pack < PACKS; ++pack) {
        if (pack > 0 && pack >= params.layout.packs) break;
#pragma unroll
        for (const uint32_t word : packs[pack].words)
          odd = __vmaxu2(odd, word), even = __vmaxu2(even, word << 8);
      }
      const uint32_t halves = __vmaxu2(odd, even), best = __vmaxu2(halves, halves << 16);
      return elements.kept ? Codec::decode(best, 3, params.input_zero) : -INFINITY;
    } else {
      float best = -INFINITY;
      elements.each([&](int i) { best = fmaxf(best, packs[i / WIDTH].decode(i % WIDTH, 0)); });
      return best;
    }
  }

  template <class Visit> ES_DEVICE void each(float shift, Visit visit) {
    forget_decoded();
    const auto differences = differences_from(shift);
    // A byte has no -inf to stand in a gap. The vote keeps a warp from running both loops.
    if (IS_BYTE<Codec> && any_in_warp(elements.has_gaps()))
      elements.each([&](int i) {
        const Difference difference = differences(i); // here, so that the choice needs no branch
        visit(i, elements.is_kept(i) ? difference : Difference{-INFINITY, -INFINITY}, 0.0f);
      });
    else
      elements.each([&](int i) { visit(i, differences(i), 0.0f); });
  }

  template <class Finisher> ES_DEVICE void write(float shift, const Finisher &finish) {
    forget_decoded();
    const auto differences = differences_from(shift);
    Pack<Codec, WIDTH> results;
    elements.each([&](int i) {
      results.put(i % WIDTH, Codec::encode(finish(differences(i), 0.0f)));
      if (i % WIDTH == WIDTH - 1) packs[i / WIDTH] = results;
    });
    if (elements.is_masked) fill_gaps(results.word_of(Codec::encode(finish.masked())));
    elements.store(packs);
  }

private:
  const Parameters &params;
  const Elements<WIDTH, VALUES> elements;
  Pack<Codec, WIDTH> packs[PACKS];

  // A function that gives the Difference of value i.
  ES_DEVICE auto differences_from(float shift) const {
    if constexpr (IS_BYTE<Codec>) {
      // No byte is above the shift, so one subtraction serves a word. BASE is a power of two, so
      // the multiply-add removes it exactly. At a higher rate the terms are 1 and 0 all the same.
      const uint32_t top = __byte_perm(es_float_bits(params.input_zero + shift), 0, 0);
      const float rate = fminf(params.exp2_rate, 0x1p100f), of_base = Byte::BASE * rate;
      return [this, top, rate, of_base](int i) {
        const uint32_t below = top - packs[i / WIDTH].words[i % WIDTH / 4];
        const float raised = Byte::raise(below, i % 4, params.input_zero);
        return Difference{Byte::BASE - raised, fmaf(raised, -rate, of_base)};
      };
    } else {
      return [this, shift](int i) {
        return difference_of(params, packs[i / WIDTH].decode(i % WIDTH, 0), shift);
      };
    }
  }

  ES_DEVICE void fill_gaps(uint32_t filler) {
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack)
      packs[pack].keep(elements.of_pack(elements.kept, pack), filler);
  }

  ES_DEVICE void forget_decoded() {
#pragma unroll
    for (auto &pack : packs)
#pragma unroll
      for (uint32_t &word : pack.words) forget(word);
  }
};

// For all else: plain logits, from and to types that are chosen at run time. A gradient's share has
// half as many, and as many of dy.
template <int WIDTH_, bool HAS_GRADIENT = false> class StagedShare {
public:
  static constexpr int WIDTH = WIDTH_, VALUES = HAS_GRADIENT ? 16 : 32;

  const Elements<WIDTH, VALUES> elements;
  float logits[VALUES];

  template <class FindPlace>
  ES_DEVICE StagedShare(const Parameters &given, FindPlace place)
      : elements(given, place(), !HAS_GRADIENT), params(given) {
    with_types(params.input.type, [&](auto codec) {
      Pack<decltype(codec), WIDTH> xs[PACKS], dys[PACKS];
      elements.load(params.input, xs);
      if constexpr (HAS_GRADIENT) elements.load(params.gradient, dys);
#pragma unroll
      for (int i = 0; i < VALUES; ++i) {
        logits[i] = xs[i / WIDTH].decode(i % WIDTH, params.input_zero);
        if constexpr (HAS_GRADIENT) gradients[i] = dys[i / WIDTH].decode(i % WIDTH, 0);
      }
    });
    if (params.orientation != 1.0f)
      elements.each([&](int i) { logits[i] = oriented(params, logits[i]); });
    if (!HAS_GRADIENT && params.bias.data && elements.kept) add_bias(place().row);
    if (!elements.has_gaps()) return;
    elements.each([&](int i) {
      logits[i] = elements.is_kept(i) ? logits[i] : -INFINITY;
      if constexpr (HAS_GRADIENT) gradients[i] = elements.is_kept(i) ? gradients[i] : 0.0f;
    });
  }

  ES_DEVICE float maximum() const {
    float best = -INFINITY;
    elements.each([&](int i) { best = fmaxf(best, logits[i]); });
    return best;
  }

  template <class Visit> ES_DEVICE void each(float shift, Visit visit) const {
    elements.each([&](int i) {
      visit(i, difference_of(params, logits[i], shift), HAS_GRADIENT ? gradients[i] : 0.0f);
    });
  }

  template <class Finisher> ES_DEVICE void write(float shift, const Finisher &finish) {
    float(&results)[VALUES] = logits;
    each(shift,
         [&](int i, Difference difference, float dy) { results[i] = finish(difference, dy); });
    if constexpr (!HAS_GRADIENT)
      if (elements.is_masked)
        elements.each(
            [&](int i) { results[i] = elements.is_kept(i) ? results[i] : finish.masked(); });
    with_types(params.output.type, [&](auto codec) {
      Pack<decltype(codec), WIDTH> packs[PACKS];
#pragma unroll
      for (int i = 0; i < VALUES; ++i) packs[i / WIDTH].put(i % WIDTH, codec.encode(results[i]));
      elements.store(packs);
    });
  }

private:
  static constexpr int PACKS = VALUES / WIDTH;

  const Parameters &params;
  float gradients[HAS_GRADIENT ? VALUES : 1];

  template <class Use> static ES_DEVICE void with_types(es_type type, Use use) {
    if constexpr (HAS_GRADIENT)
      with_float_codec(type, use);
    else
      with_codec(type, use);
  }

  // A few at a time, since the registers hold no second share.
  ES_DEVICE void add_bias(int64_t row) {
    constexpr int BLOCK = 4;
    const int64_t stride = params.bias_strides.within.strides[0];
    const int64_t start = offset_of(params.bias_strides.rows, row);
    uint32_t position = elements.position;
    float biases[BLOCK];
    elements.each([&](int i) {
      if (i % BLOCK == 0) {
        forget(position);
        with_float_codec(params.bias.type, [&](auto codec) {
          const auto *bias =
              bits_of<decltype(codec)>(params.bias) + start + static_cast<int>(position) * stride;
          const int64_t step = (WIDTH == 1 ? elements.position_step() : 1) * stride;
#pragma unroll
          for (int j = 0; j < BLOCK; ++j, bias += step)
            biases[j] = codec.decode(elements.is_kept(i + j) ? *bias : 0, 0);
        });
        position += BLOCK / WIDTH * elements.position_step();
      }
      logits[i] = biased(params, logits[i], biases[i % BLOCK]);
    });
  }
};

} // namespace es

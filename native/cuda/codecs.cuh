// The storage types, over the decoders that the CPU uses, and packs of them in 32-bit words.
#pragma once

#include <intrinsics.cuh>

#include "decoders/decoders.h"
#include "edgesoftmax.h"

namespace es {

// `Bits` is how a value moves. `decode` reads the value at a place in a word, and `encode` gives it
// in the low bits of one. `LOWEST` is a word of values that no other is below.
struct Float32 {
  using Bits = uint32_t;
  static constexpr uint32_t LOWEST = 0xff800000u;
  static ES_DEVICE float decode(uint32_t word, int) {
    return es_decode_float32(es_bits_float(word));
  }
  static ES_DEVICE uint32_t encode(float value) { return es_float_bits(es_encode_float32(value)); }
};

struct Float16 {
  using Bits = uint16_t;
  static constexpr uint32_t LOWEST = 0xfc00fc00u;
  static ES_DEVICE float decode(uint32_t word, int at) {
    return es_decode_float16(word >> 16 * at);
  }
  static ES_DEVICE uint32_t encode(float value) { return es_encode_float16(value); }
};

struct BFloat16 {
  using Bits = uint16_t;
  static constexpr uint32_t LOWEST = 0xff80ff80u;
  static ES_DEVICE float decode(uint32_t word, int at) {
    return es_decode_bfloat16(word >> 16 * at);
  }
  static ES_DEVICE uint32_t encode(float value) { return es_encode_bfloat16(value); }
};

// uint8, and int8 with its sign bits flipped. Conversion instructions are slow on a GPU, so a byte
// goes in and out as the lowest of a float near 2^23, where the step is 1.
struct Byte {
  using Bits = uint8_t;
  static constexpr uint32_t LOWEST = 0;
  static constexpr float BASE = 0x1p23f;

  // BASE plus its value. `origin` is BASE plus any byte: as a constant it would cost a move each
  // time.
  static ES_DEVICE float raise(uint32_t word, int at, float origin) {
    return es_bits_float(__byte_perm(word, es_float_bits(origin), 0x7650 + at));
  }

  // In steps from `origin`.
  static ES_DEVICE float decode(uint32_t word, int at, float origin) {
    return raise(word, at, origin) - origin;
  }

  // Takes 0 for the lowest value and 1 for the highest.
  static ES_DEVICE uint32_t encode(float fraction) {
    return es_float_bits(fmaf(es_saturate(fraction), UINT8_MAX, BASE));
  }
};

template <class Codec> constexpr bool IS_BYTE = sizeof(typename Codec::Bits) == 1;

// Calls `use` with the codec of a float type, or of any type.
template <class Use> ES_DEVICE void with_float_codec(es_type type, Use use) {
  if (type == ES_FLOAT32)
    use(Float32{});
  else if (type == ES_FLOAT16)
    use(Float16{});
  else
    use(BFloat16{});
}

template <class Use> ES_DEVICE void with_codec(es_type type, Use use) {
  if (type == ES_INT8 || type == ES_UINT8)
    use(Byte{});
  else
    with_float_codec(type, use);
}

constexpr int PACK_BYTES = 16; // the widest access

// One aligned load or store. Words keep narrow values packed until they are used.
template <class Codec, int WIDTH> struct Pack {
  using Bits = typename Codec::Bits;
  static constexpr int PER_WORD = 4 / sizeof(Bits), WORDS = (WIDTH + PER_WORD - 1) / PER_WORD;
  alignas(4 * WORDS) uint32_t words[WORDS];

  // Only a byte reads `origin`.
  ES_DEVICE float decode(int i, float origin) const {
    if constexpr (IS_BYTE<Codec>)
      return Codec::decode(words[i / PER_WORD], i % PER_WORD, origin);
    else
      return Codec::decode(words[i / PER_WORD], i % PER_WORD);
  }

  ES_DEVICE Bits get(int i) const { return words[i / PER_WORD] >> i % PER_WORD * 8 * sizeof(Bits); }

  // The places of a word are put in rising order.
  ES_DEVICE void put(int i, uint32_t bits) {
    const int at = i % PER_WORD;
    const int selector = PER_WORD == 2 ? 0x5410 : 0x3210 + ((4 - at) << 4 * at);
    words[i / PER_WORD] = at == 0 ? bits : __byte_perm(words[i / PER_WORD], bits, selector);
  }

  // Between int8 and what Byte takes.
  ES_DEVICE void flip(uint32_t signs) {
#pragma unroll
    for (int i = 0; i < (IS_BYTE<Codec> ? WORDS : 0); ++i) words[i] ^= signs;
  }

  // Each value whose bit is not in `kept` becomes that of `filler` at its place.
  ES_DEVICE void keep(uint32_t kept, uint32_t filler) {
    // The first product moves each bit to the bottom of its value, and the second widens it.
    constexpr uint32_t ONES = static_cast<Bits>(~0u), BOTTOMS = ~0u / ONES;
    constexpr uint32_t SPREAD = PER_WORD == 4 ? 0x204081 : PER_WORD == 2 ? 0x8001 : 1;
#pragma unroll
    for (int i = 0; i < WORDS; ++i) {
      const uint32_t bits = kept >> i * PER_WORD & ((1 << PER_WORD) - 1);
      const uint32_t mask = (bits * SPREAD & BOTTOMS) * ONES;
      words[i] = (words[i] & mask) | (filler & ~mask);
    }
  }

  static ES_DEVICE uint32_t word_of(Bits bits) { return ~0u / static_cast<Bits>(~0u) * bits; }
};

} // namespace es

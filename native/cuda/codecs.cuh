// The storage types, over the decoders that the CPU uses, and packs of them in 32-bit words.
#pragma once

#include <intrinsics.cuh>

#include "decoders/decoders.h"

namespace es {

// A codec's `decode` reads the value at a place in a word, and may add a constant. Its `encode`
// takes (result - LOWEST) / SPAN. `Bits` is how a value moves.
template <class BitsType, int LOWEST_ = 0, int SPAN_ = 1> struct Storage {
  using Bits = BitsType;
  static constexpr int LOWEST = LOWEST_, SPAN = SPAN_;
};

struct Float32 : Storage<uint32_t> {
  static ES_DEVICE float decode(uint32_t word, int) {
    return es_decode_float32(es_bits_float(word));
  }
  static ES_DEVICE Bits encode(float value) { return es_float_bits(es_encode_float32(value)); }
};

struct Float16 : Storage<uint16_t> {
  static ES_DEVICE float decode(uint32_t word, int at) {
    return es_decode_float16(word >> 16 * at);
  }
  static ES_DEVICE Bits encode(float value) { return es_encode_float16(value); }
};

struct BFloat16 : Storage<uint16_t> {
  static ES_DEVICE float decode(uint32_t word, int at) {
    return es_decode_bfloat16(word >> 16 * at);
  }
  static ES_DEVICE Bits encode(float value) { return es_encode_bfloat16(value); }
};

struct Int8 : Storage<uint8_t, INT8_MIN, UINT8_MAX> {
  static ES_DEVICE float decode(uint32_t word, int at) { return es_decode_int8_shifted(word, at); }
  static ES_DEVICE Bits encode(float value) { return es_encode_int8_fraction(value); }
};

struct UInt8 : Storage<uint8_t, 0, UINT8_MAX> {
  static ES_DEVICE float decode(uint32_t word, int at) { return es_decode_uint8_shifted(word, at); }
  static ES_DEVICE Bits encode(float value) { return es_encode_uint8_fraction(value); }
};

constexpr int PACK_BYTES = 16; // the widest access; the wider type of a pair sets the pack's width

// One aligned load or store. Words keep narrow values packed until they are used.
template <class Bits, int WIDTH> struct alignas(WIDTH * sizeof(Bits)) Pack {
  static constexpr int PER_WORD = 4 / sizeof(Bits);
  uint32_t words[WIDTH / PER_WORD];

  template <class Codec> ES_DEVICE float decode(int i) const {
    return Codec::decode(words[i / PER_WORD], i % PER_WORD);
  }

  ES_DEVICE Bits get(int i) const { return words[i / PER_WORD] >> shift(i); }

  // The place must hold zero.
  ES_DEVICE void put(int i, Bits bits) { words[i / PER_WORD] |= uint32_t{bits} << shift(i); }

  static ES_DEVICE int shift(int i) { return i % PER_WORD * 8 * sizeof(Bits); }
};

} // namespace es

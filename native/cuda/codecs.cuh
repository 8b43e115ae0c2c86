// The storage types, over the decoders that the CPU uses, and packs of them in 32-bit words.
#pragma once

#include <intrinsics.cuh>

#include <type_traits>

#include "decoders/decoders.h"

namespace es {

// `decode` may add a constant. `encode` takes (steps - LOWEST) / SPAN.
#define ES_CUDA_CODEC(Name, StoredType, decoder, encoder, lowest, span) \
  struct Name { \
    using Stored = StoredType; \
    static constexpr double LOWEST = lowest, SPAN = span; \
    static ES_DEVICE float decode(Stored stored) { return decoder(stored); } \
    static ES_DEVICE Stored encode(float value) { return encoder(value); } \
  }
ES_CUDA_CODEC(Float32, float, es_decode_float32, es_encode_float32, 0, 1);
ES_CUDA_CODEC(Float16, uint16_t, es_decode_float16, es_encode_float16, 0, 1);
ES_CUDA_CODEC(BFloat16, uint16_t, es_decode_bfloat16, es_encode_bfloat16, 0, 1);
ES_CUDA_CODEC(Int8, int8_t, es_decode_int8_shifted, es_encode_int8_fraction, -128, 255);
ES_CUDA_CODEC(UInt8, uint8_t, es_decode_uint8_shifted, es_encode_uint8_fraction, 0, 255);
#undef ES_CUDA_CODEC

constexpr int PACK_BYTES = 16; // the widest access; the wider type of a pair sets the pack's width

// One aligned load or store. Words keep narrow values packed until they are used.
template <class Stored, int WIDTH> struct alignas(WIDTH * sizeof(Stored)) Pack {
  static constexpr int PER_WORD = 4 / sizeof(Stored), BITS = 8 * sizeof(Stored);
  uint32_t words[WIDTH / PER_WORD];

  ES_DEVICE Stored get(int i) const {
    if constexpr (std::is_same_v<Stored, float>)
      return es_bits_float(words[i]);
    else
      return static_cast<Stored>(words[i / PER_WORD] >> i % PER_WORD * BITS);
  }

  // The place must hold zero.
  ES_DEVICE void put(int i, Stored stored) {
    if constexpr (std::is_same_v<Stored, float>)
      words[i] = es_float_bits(stored);
    else
      words[i / PER_WORD] |= uint32_t{static_cast<std::make_unsigned_t<Stored>>(stored)}
                             << i % PER_WORD * BITS;
  }
};

} // namespace es

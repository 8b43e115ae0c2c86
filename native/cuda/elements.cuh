// A thread's elements of a row: where they lie, which of them count, and moving them in and out.
#pragma once

#include <type_traits>

#include "logits.cuh"
#include "team.cuh"

namespace es {

// Bit i says whether byte i is not zero.
ES_DEVICE uint32_t nonzero_bytes(uint32_t word) {
  const uint32_t high_bits = (((word & 0x7f7f7f7fu) + 0x7f7f7f7fu) | word) & 0x80808080u;
  return high_bits * 0x00204081u >> 28; // moves bits 7, 15, 23 and 31 to 28, 29, 30 and 31
}

// A WIDTH of 1 serves a non-last axis. Every index into a thread's arrays is a constant once the
// loops are unrolled, so they stay in registers.
template <int WIDTH, int VALUES> class Elements {
public:
  // Value i has bit i.
  using Set = std::conditional_t<VALUES == 128, unsigned __int128,
                                 std::conditional_t<VALUES == 64, uint64_t, uint32_t>>;
  static constexpr int PACKS = VALUES / WIDTH, UNROLLED = WIDTH > 8 ? WIDTH : 8;

  int position; // of the first pack in its row, which may start inside that pack
  Set kept;
  bool is_masked; // whether any value inside the row is not kept

  ES_DEVICE Elements(const Parameters &given, const Place &place, bool may_be_masked = true)
      : params(given) {
    const Layout &layout = params.layout;
    const int64_t start = WIDTH == 1 ? start_of(place.row, params.length, params.inner)
                                     : place.row * static_cast<uint32_t>(params.length);
    const uint32_t first_pack =
        static_cast<uint32_t>(place.chunk) * layout.packs * layout.lanes + place.lane;
    const int64_t wide_position = int64_t{first_pack * WIDTH} - (start & (WIDTH - 1));
    offset = start + (WIDTH == 1 ? wide_position * params.inner : wide_position);
    const bool has_any = place.row < params.rows && wide_position < params.length;
    position = static_cast<int>(has_any ? wide_position : params.length);
    const Set all = inside();
    kept = may_be_masked && params.mask.data && has_any ? find_kept(place.row, all) : all;
    is_masked = kept != all;
  }

  // `count` is at least 1.
  static ES_DEVICE Set first(int count) { return ~Set{0} >> (8 * sizeof(Set) - count); }

  static ES_DEVICE uint32_t of_pack(Set set, int pack) {
    return static_cast<uint32_t>(set >> pack * WIDTH) & ((1 << WIDTH) - 1);
  }

  // The values that lie in the row. Only a gap needs them twice, so they take no registers between.
  ES_DEVICE Set inside() const {
    uint32_t left = params.length - position; // from the start of a pack to the row's end
    forget(left);
    int packs = params.layout.packs;
    const uint32_t step = position_step();
    if (position >= 0 && left >= (packs - 1) * step + WIDTH) return first(packs * WIDTH);
    if (left == 0) return 0;
#pragma unroll 1
    while (left <= (packs - 1) * step) --packs;
    const int in_last = lesser<uint32_t>(left - (packs - 1) * step, WIDTH);
    const int before_row = position < 0 ? -position : 0;
    return first((packs - 1) * WIDTH + in_last) & ~Set{(1u << before_row) - 1};
  }

  // Whether the thread visits a value that is not kept.
  ES_DEVICE bool has_gaps() const {
    uint32_t visited = (params.layout.packs * WIDTH + UNROLLED - 1) & -UNROLLED;
    forget(visited);
    return kept != first(visited);
  }

  ES_DEVICE bool is_kept(int i) const { return kept >> i & 1; }

  // From one of the thread's packs to the next, along the row.
  ES_DEVICE int position_step() const { return params.layout.lanes * WIDTH; }

  // Calls `visit(i)` for the values in use. The loop stops early, between blocks of UNROLLED.
  template <class Visit> ES_DEVICE void each(Visit visit) const {
#pragma unroll
    for (int block = 0; block < VALUES; block += UNROLLED) {
      if (block > 0 && block >= params.layout.packs * WIDTH) break;
#pragma unroll
      for (int i = block; i < block + UNROLLED; ++i) visit(i);
    }
  }

  // Every load is issued before the first is used. A value that is not kept may be anything: a pack
  // at a row's end brings values of the next row along.
  template <class Codec>
  ES_DEVICE void load(const Tensor &tensor, Pack<Codec, WIDTH> (&packs)[PACKS]) const {
    const auto *from = bits_of<Codec>(tensor) + offset;
    const int64_t step = pack_step();
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack) packs[pack] = {};
    if (WIDTH > 1 && tensor.aligned && packs_end_in_tensor()) {
#pragma unroll
      for (int pack = 0; pack < PACKS; ++pack, from += step)
        if (of_pack(kept, pack)) packs[pack] = *reinterpret_cast<const Pack<Codec, WIDTH> *>(from);
    } else {
#pragma unroll
      for (int pack = 0; pack < PACKS; ++pack, from += step) {
        if (WIDTH == 1 && pack % UNROLLED == 0 && pack >= params.layout.packs) break;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) packs[pack].put(i, is_kept(pack * WIDTH + i) ? from[i] : 0);
      }
    }
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack) packs[pack].flip(tensor.signs);
  }

  template <class Codec> ES_DEVICE void store(Pack<Codec, WIDTH> (&packs)[PACKS]) const {
    auto *to = bits_of<Codec>(params.output) + offset;
    const int64_t step = pack_step();
    const bool aligned = WIDTH > 1 && params.output.aligned;
#pragma unroll
    for (auto &pack : packs) pack.flip(params.output.signs);
    if (aligned && !has_gaps()) {
#pragma unroll
      for (int pack = 0; pack < PACKS; ++pack, to += step)
        if (pack < params.layout.packs) store_words(to, packs[pack].words);
      return;
    }
    const Set all = inside();
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack, to += step) {
      const uint32_t wanted = of_pack(all, pack);
      if (aligned && wanted == first(WIDTH)) {
        store_words(to, packs[pack].words);
      } else if (wanted) {
#pragma unroll
        for (int i = 0; i < WIDTH; ++i)
          if (wanted >> i & 1) to[i] = packs[pack].get(i);
      }
    }
  }

private:
  const Parameters &params;
  int64_t offset; // of the first pack, in elements from the tensor's start

  // Forgotten, or its multiples would stay in registers from the load to the store.
  ES_DEVICE int64_t pack_step() const {
    uint32_t step = position_step();
    forget(step);
    return WIDTH == 1 ? step * params.inner : step;
  }

  ES_DEVICE Set find_kept(int64_t row, Set wanted) const {
    const Strides &strides = params.mask_strides;
    const uint8_t *mask = bits_of<Byte>(params.mask) + offset_of(strides.rows, row);
    if (strides.within.rank > 1) return read_scattered_mask(mask, wanted);
    const int64_t stride = strides.within.strides[0];
    mask += position * stride;
    if constexpr (WIDTH > 1) {
      const bool whole_packs = params.length % WIDTH == 0;
      if (whole_packs && stride == 1 && reinterpret_cast<uintptr_t>(mask) % WIDTH == 0)
        return read_mask_packs(mask, wanted);
    }
    Set found = 0;
#pragma unroll 1
    for (int block = 0; block < params.layout.packs * WIDTH; block += UNROLLED) {
      const uint32_t of_block = static_cast<uint32_t>(wanted >> block);
      uint32_t bits = 0;
#pragma unroll
      for (int i = 0; i < UNROLLED; ++i) {
        const uint8_t byte = of_block >> i & 1 ? mask[i % WIDTH * stride] : 0;
        bits |= byte ? 1u << i : 0;
        if (i % WIDTH == WIDTH - 1) mask += position_step() * stride;
      }
      found |= Set{bits} << block;
    }
    return found;
  }

  ES_DEVICE Set read_mask_packs(const uint8_t *mask, Set wanted) const {
    using Bytes = Pack<Byte, WIDTH>;
    Bytes bytes[PACKS] = {};
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack, mask += position_step())
      if (of_pack(wanted, pack)) bytes[pack] = *reinterpret_cast<const Bytes *>(mask);
    Set found = 0;
#pragma unroll
    for (int i = 0; i < VALUES; i += 4)
      found |= Set{nonzero_bytes(bytes[i / WIDTH].words[i % WIDTH / 4])} << i;
    return found;
  }

  // For a row that spans several axes, which the mask does not step through evenly.
  ES_DEVICE Set read_scattered_mask(const uint8_t *mask, Set wanted) const {
    Set found = 0;
#pragma unroll 1
    for (int i = 0; i < VALUES; ++i) {
      const int64_t at = int64_t{position} + i / WIDTH * position_step() + i % WIDTH;
      if (wanted >> i & 1 && mask[offset_of(params.mask_strides.within, at)]) found |= Set{1} << i;
    }
    return found;
  }

  ES_DEVICE bool packs_end_in_tensor() const {
    return params.size % WIDTH == 0 ||
           offset + (params.layout.packs - 1) * position_step() + WIDTH <= params.size;
  }
};

} // namespace es

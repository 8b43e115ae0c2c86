// How rows are dealt to threads. It follows from the row's length and stride and from the device,
// never from an address or the number of rows, so those change no bit of a result.
//
// A thread holds its share of one row in registers, as packs of `width` neighbours. The `lanes`
// threads that share a row take turns, pack by pack. On a non-last axis a pack is one value, and
// `columns` neighbouring rows interleave their threads, so that a warp's accesses coalesce. Those
// lanes x columns threads are a team: part of a warp, or a whole block. A row too long for one team
// is cut into `chunks`, each with a block of its own.
#pragma once

#include <algorithm>
#include <cstdint>

namespace es {

constexpr int WARP = 32;
constexpr int USUAL_THREADS = 256, MAX_THREADS = 1024; // which leaves a thread 64 registers
constexpr int MAX_CLUSTER = 8;                         // the largest that CUDA calls portable

enum class Variant { subwarp, warp, block, cluster, split };

struct Layout {
  Variant variant;
  int columns, columns_log2;
  int lanes, packs, chunks;
  int team, team_log2; // the logarithm is rounded up
  int threads, rows_per_block;
};

// The values that a team's warps leave in shared memory for one reduction.
inline int reduction_size(const Layout &layout) {
  return layout.team > WARP ? layout.team / WARP * layout.columns : 0;
}

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

inline int log2_up(int64_t count) {
  int exponent = 0;
  while (int64_t{1} << exponent < count) ++exponent;
  return exponent;
}

// The smallest team of at least `threads`, for `columns` rows at a time.
inline Layout team_of(int64_t threads, int columns) {
  Layout layout = {};
  const bool in_warp = threads <= WARP;
  layout.team = in_warp ? 1 << log2_up(threads) : static_cast<int>(divide_up(threads, WARP) * WARP);
  layout.team_log2 = log2_up(layout.team);
  layout.columns = columns;
  layout.columns_log2 = log2_up(columns);
  layout.lanes = layout.team / columns;
  layout.chunks = 1;
  layout.threads = in_warp ? USUAL_THREADS : layout.team;
  layout.rows_per_block = layout.threads / layout.lanes;
  layout.variant = !in_warp              ? Variant::block
                   : layout.lanes < WARP ? Variant::subwarp
                                         : Variant::warp;
  return layout;
}

// A share has up to `values`. A row that needs more than `max_threads` is split.
// With 32 values a share, the longest rows on the last axis are 512 for subwarp, 1,024 for warp,
// 16,384 for block (32,768 without clusters) and 262,144 for cluster.
inline Layout lay_out(int64_t length, int64_t inner, int width, int values, int max_threads) {
  // Packs are counted from the tensor's start, so a row may begin and end inside one.
  const int64_t packs = length % width ? divide_up(length + width - 1, width) : length / width;
  const int most_packs = values / width;
  const int columns = 1 << log2_up(std::min<int64_t>(inner, WARP));
  int64_t threads = divide_up(packs, most_packs) * columns;
  // On a short row, more lanes than it needs make each access cover whole memory sectors.
  if (inner == 1) threads = std::max(threads, std::min<int64_t>(packs / 2, WARP / width));

  // A multiprocessor overlaps one block's arithmetic with another's loads, so a cluster of small
  // blocks is preferred to a block that fills it.
  const int64_t usual_blocks = divide_up(threads, USUAL_THREADS);
  const bool on_chip = threads <= max_threads;
  const int64_t chunks = !on_chip ? usual_blocks
                         : threads <= MAX_THREADS / 2
                             ? 1
                             : std::min<int64_t>(usual_blocks, max_threads / MAX_THREADS);
  Layout layout = team_of(divide_up(threads, chunks), columns);
  layout.chunks = static_cast<int>(chunks);
  layout.packs = static_cast<int>(divide_up(packs, layout.lanes * chunks));
  if (chunks > 1) layout.variant = on_chip ? Variant::cluster : Variant::split;
  return layout;
}

} // namespace es

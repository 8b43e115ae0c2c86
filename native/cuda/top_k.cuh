// Top-k. The kernel that summarizes a chunk also selects its best positions; another sorts those.
#pragma once

#include "dense.cuh"

namespace es {

constexpr int MAX_K = 1024, MAX_SORTED = 2 * MAX_K; // so each sort at least halves a row's list
constexpr uint32_t NO_POSITION = ~0u;

// Keys compare as their logits do. The zeros are equal, and NaN ranks with +inf.
ES_DEVICE uint32_t key_of(float logit) {
  const uint32_t bits = es_float_bits(fminf(logit, INFINITY) + 0.0f);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

// The top bits of a key, which tell any two logits apart.
ES_DEVICE int key_bits(const Parameters &params) {
  if (params.bias.data || params.input.type == ES_FLOAT32) return 32;
  return params.input.type == ES_FLOAT16 ? 19 : 16; // bfloat16 holds a byte's steps too
}

// The places of a chunk in its row's list.
constexpr __host__ __device__ int selected_from_chunk(const Parameters &params, int width) {
  const int size = params.layout.lanes * params.layout.packs * width;
  return size < params.k ? size : params.k;
}

// A radix selection, one bit at a time, over sets of each thread's values.
struct Selection {
  uint32_t chosen, undecided, wanted;

  // Every warp of a block has a lane of each row, so all agree.
  ES_DEVICE bool is_open() const { return any_in_warp(wanted > 0); }

  // Of the undecided values, those in `better` beat the others.
  ES_DEVICE void decide(Team &team, uint32_t better) {
    better &= undecided;
    const uint32_t count = team.sum<uint32_t>(__popc(better));
    if (count <= wanted)
      chosen |= better, undecided &= ~better, wanted -= count;
    else
      undecided = better;
  }
};

// The values of a share whose number has 0 in that bit.
ES_DEVICE uint32_t clear_in(int bit) { return ~0u / ((1u << (1 << bit)) + 1); }

template <int WIDTH>
ES_DEVICE uint32_t select(const Parameters &params, Team &team, const StagedShare<WIDTH> &share) {
  constexpr int VALUES = 32, NUMBER_BITS = 5, WIDTH_BITS = WIDTH == 4 ? 2 : 0;
  uint32_t keys[VALUES];
#pragma unroll
  for (int i = 0; i < VALUES; ++i) keys[i] = key_of(share.logits[i]);
  const uint32_t inside = share.elements.inside();
  Selection selection = {0, inside, lesser<uint32_t>(params.k, team.sum<uint32_t>(__popc(inside)))};
#pragma unroll 1
  for (int bit = key_bits(params); bit > 0 && selection.is_open(); --bit) {
    uint32_t ones = 0;
#pragma unroll
    for (int i = VALUES - 1; i >= 0; --i) ones = ones << 1 | keys[i] >> 31, keys[i] <<= 1;
    selection.decide(team, ones);
  }
  // Ties go to the lower position, whose digits are the pack, the lane and the place in the pack.
  const int lane = Place(params.layout, blockIdx.x, WIDTH == 1).lane;
  const int lane_bits = params.layout.team_log2 - params.layout.columns_log2;
#pragma unroll 1
  for (int bit = NUMBER_BITS + lane_bits - 1; bit >= 0 && selection.is_open(); --bit) {
    const int lane_bit = bit - WIDTH_BITS;
    selection.decide(team, lane_bit >= lane_bits ? clear_in(bit - lane_bits)
                           : lane_bit >= 0       ? (lane >> lane_bit & 1) - 1u
                                                 : clear_in(bit));
  }
  // At most one value of the team is still undecided.
  return selection.chosen | (selection.wanted ? selection.undecided : 0);
}

// Leaves each row a list of positions, in no order, with the k best among them.
template <int WIDTH>
__global__ void __launch_bounds__(USUAL_THREADS, 4)
    select_best(const __grid_constant__ Parameters params) {
  const auto find_place = [&] { return Place(params.layout, blockIdx.x, WIDTH == 1); };
  Team team(params.layout, WIDTH == 1);
  const StagedShare<WIDTH> share(params, find_place);
  const Summary summary = summarize<LogSoftmax>(team, share);
  record_chunk(params, find_place(), summary);
  uint32_t chosen = select(params, team, share);
  const uint32_t count = __popc(chosen), before = team.sum_before(count), all = team.sum(count);
  const Place place = find_place();
  if (place.row >= params.rows) return;

  const int places = selected_from_chunk(params, WIDTH);
  uint32_t *list = params.selected + (place.row * params.layout.chunks + place.chunk) * places;
#pragma unroll 1
  for (uint32_t *next = list + before; chosen; chosen &= chosen - 1) {
    const int i = __ffs(chosen) - 1;
    *next++ = share.elements.position + i / WIDTH * share.elements.position_step() + i % WIDTH;
  }
#pragma unroll 1
  for (int i = all + place.lane; i < places; i += params.layout.lanes) list[i] = NO_POSITION;
}

// Each row's list is cut into parts, and the k best of each part go on: to the next list, or, where
// there is one part, to the results.
struct Sort {
  Parameters params;
  const uint32_t *from;
  uint32_t *to;
  int64_t count, parts; // for each row
  int part_log2, batch; // a block sorts a batch of places, which is one or more parts
};

// Bitonic, with the largest first.
ES_DEVICE void sort_parts(uint64_t *keys, int batch, int part_size) {
#pragma unroll 1
  for (int run = 2; run <= part_size; run *= 2) {
#pragma unroll 1
    for (int distance = run / 2; distance > 0; distance /= 2) {
#pragma unroll 1
      for (int pair = threadIdx.x; pair < batch / 2; pair += USUAL_THREADS) {
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = low ^ (distance == run / 2 ? run - 1 : distance);
        const uint64_t first = keys[low], second = keys[high];
        if (first < second) keys[low] = second, keys[high] = first;
      }
      __syncthreads();
    }
  }
}

ES_DEVICE void write_best(const Parameters &params, int64_t row, int rank, uint32_t position) {
  const Summary summary = params.of_rows[row];
  const Entry entry = entry_at(params, row, position);
  const int64_t at = start_of(row, params.k, params.inner) + rank * params.inner;
  static_cast<int64_t *>(params.indices.data)[at] = position;
  static_cast<float *>(params.output.data)[at] =
      params.op == ES_TOP_K ? finish_entry<Softmax>(params, summary, entry)
                            : finish_entry<LogSoftmax>(params, summary, entry);
}

__global__ void __launch_bounds__(USUAL_THREADS) sort_best(const __grid_constant__ Sort sort) {
  const Parameters &params = sort.params;
  const int part_size = 1 << sort.part_log2;
  const int64_t first_part = int64_t{blockIdx.x} * (sort.batch >> sort.part_log2);
  uint64_t *keys = shared_memory<uint64_t>();
#pragma unroll 1
  for (int i = threadIdx.x; i < sort.batch; i += USUAL_THREADS) {
    const int64_t part = first_part + (i >> sort.part_log2), row = part / sort.parts;
    const int64_t at = (part - row * sort.parts) * part_size + (i & (part_size - 1));
    const bool listed = row < params.rows && at < sort.count;
    const uint32_t position = listed ? sort.from[row * sort.count + at] : NO_POSITION;
    const uint64_t key =
        position == NO_POSITION ? 0 : key_of(entry_at(params, row, position).logit);
    keys[i] = key << 32 | ~position;
  }
  __syncthreads();
  sort_parts(keys, sort.batch, part_size);
#pragma unroll 1
  for (int i = threadIdx.x; i < sort.batch; i += USUAL_THREADS) {
    const int64_t part = first_part + (i >> sort.part_log2);
    const int rank = i & (part_size - 1);
    if (part >= params.rows * sort.parts || rank >= params.k) continue;
    const uint32_t position = ~static_cast<uint32_t>(keys[i]);
    if (sort.parts > 1)
      sort.to[part * params.k + rank] = position;
    else
      write_best(params, part, rank, position);
  }
}

inline cudaError_t plan_top_k(es_cuda_plan *plan) {
  if (plan->params.inner > 1)
    use_kernel<StagedShare<1>>(plan, select_best<1>, USUAL_THREADS);
  else
    use_kernel<StagedShare<4>>(plan, select_best<4>, USUAL_THREADS);
  return load(plan->kernel, merge_chunks, sort_best);
}

class TopKRun {
public:
  TopKRun(const es_cuda_plan &plan, const Parameters &given, Workspace *workspace)
      : kernel(plan.kernel), params(given),
        count(int64_t{given.layout.chunks} * selected_from_chunk(given, plan.width)) {
    take_summaries(&params, workspace);
    params.selected = workspace->take<uint32_t>(params.rows * count);
    const int64_t parts = divide_up(count, MAX_SORTED);
    shorter = workspace->take<uint32_t>(parts > 1 ? params.rows * parts * params.k : 0);
  }

  cudaError_t queue(uintptr_t stream) {
    if (params.k == 0) return cudaSuccess;
    ES_TRY(launch(kernel, grid_for(params.layout, params.rows), stream, params));
    if (params.layout.chunks > 1) ES_TRY(launch_merge(params, stream));
    for (uint32_t *list = params.selected;; std::swap(list, shorter)) {
      const int64_t parts = divide_up(count, MAX_SORTED);
      const int part_log2 = log2_up(std::min<int64_t>(count, MAX_SORTED));
      const int batch = std::max(1 << part_log2, 2 * USUAL_THREADS);
      const Grid grid = {divide_up(params.rows * parts << part_log2, batch), USUAL_THREADS,
                         batch * sizeof(uint64_t)};
      ES_TRY(launch(sort_best, grid, stream,
                    Sort{params, list, shorter, count, parts, part_log2, batch}));
      if (parts == 1) return cudaSuccess;
      count = parts * params.k;
    }
  }

private:
  void (*const kernel)(Parameters);
  Parameters params;
  int64_t count; // of positions in a row's list
  uint32_t *shorter;
};

} // namespace es

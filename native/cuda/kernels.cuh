// Softmax and log-softmax: one algorithm for every layout and pair of types.
#pragma once

#include "share.cuh"

namespace es {

constexpr int CHAINS = 4; // of additions in a thread: shorter ones round less, and overlap

ES_DEVICE float total(const float (&sums)[CHAINS]) {
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Summarizes the team's slice, and leaves in each value its difference from the top (log-softmax)
// or the exponential of that (softmax). A NaN or +inf makes the rest NaN.
template <int WIDTH> ES_DEVICE Summary summarize(const Task &task, Share<WIDTH> &share) {
  float(&values)[VALUES] = share.values;
  if (task.orientation != 1.0f)
    share.each([&](int i) { values[i] *= fabsf(values[i]) == INFINITY ? 1.0f : task.orientation; });

  float top = -INFINITY;
  share.each([&](int i) { top = fmaxf(top, values[i]); });
  top = reduce<TOP>(task.layout, top);
  const float shift = top == -INFINITY ? 0.0f : top;

  float sums[CHAINS] = {}, winners = 0.0f;
  if (task.log) {
    share.each([&](int i) {
      values[i] -= shift;
      const float term = fast_exp2(values[i] * task.exp2_rate);
      const float wins = values[i] == 0.0f ? 1.0f : 0.0f;
      winners += wins;
      sums[i % CHAINS] += term - wins;
    });
    winners = reduce<WINNERS>(task.layout, winners);
  } else {
    share.each([&](int i) {
      values[i] = fast_exp2((values[i] - shift) * task.exp2_rate);
      sums[i % CHAINS] += values[i];
    });
  }
  return {top, reduce<REST>(task.layout, total(sums)) + (winners - 1.0f)};
}

// Adds up slices, each rescaled from its own top to the row's.
template <class Sum> struct Merger {
  float top, exp2_rate;
  Sum rest = 0;
  float winners = 0.0f;

  ES_DEVICE void add(Summary slice) {
    const bool wins = slice.top == top;
    winners += wins;
    rest += wins ? slice.rest : (1.0f + slice.rest) * fast_exp2((slice.top - top) * exp2_rate);
  }
};

// Each block writes its summary into the shared memory of all. No block touches another's after the
// second barrier, so each may leave when it is done.
ES_DEVICE Summary merge_in_cluster(const Task &task, const Place &place, Summary own) {
  const Layout &layout = task.layout;
  Summary *slices =
      reinterpret_cast<Summary *>(shared_memory() + REDUCTIONS * reduction_size(layout)) +
      place.column * layout.slices;
  cluster_wait(); // every block has started, so its shared memory exists
#pragma unroll 1
  for (int rank = place.lane; rank < layout.slices; rank += layout.lanes)
    *in_block(slices + place.slice, rank) = own;
  cluster_arrive();
  cluster_wait();
  Merger<float> row = {-INFINITY, task.exp2_rate};
#pragma unroll 1
  for (int i = 0; i < layout.slices; ++i) row.top = fmaxf(row.top, slices[i].top);
#pragma unroll 1
  for (int i = 0; i < layout.slices; ++i) row.add(slices[i]);
  return {row.top, row.rest + (row.winners - 1.0f)};
}

template <class Out, int WIDTH>
ES_DEVICE void write(const Task &task, Share<WIDTH> &share, Summary own, Summary row) {
  float factor = 1.0f, addend = task.output_zero;
  if (row.top == -INFINITY || row.rest != row.rest) {
    const float excluded = task.log ? -INFINITY : 0.0f;
    share.each([&](int i) { share.values[i] = share.is_kept(i) ? NAN : excluded; });
  } else if (task.log) {
    factor = task.log_rate;
    addend += fmaf(own.top - row.top, task.log_rate, -log1pf(row.rest) * task.output_gain);
  } else {
    const float own_weight = fast_exp2((own.top - row.top) * task.exp2_rate);
    factor = own_weight * task.output_gain / (1.0f + row.rest);
  }
  share.template store<Out>(factor, addend);
}

template <class In, class Out, int WIDTH>
__global__ void __launch_bounds__(MAX_THREADS, 1) softmax(const __grid_constant__ Task task) {
  const Layout &layout = task.layout;
  if (layout.variant == Variant::cluster) cluster_arrive_unordered();
  // The second reading of split rows starts where the first ended, which is still in the L2 cache.
  const bool backwards = task.stage == Stage::finish;
  const Place place = place_in(layout, backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);

  Share<WIDTH> share(task, place);
  share.template load<In>();
  const Summary own = summarize(task, share);

  Summary row = own;
  if (layout.variant == Variant::cluster) row = merge_in_cluster(task, place, own);
  if (place.row >= task.rows) return;
  if (task.stage == Stage::summarize) {
    if (place.lane == 0) task.of_slices[place.row * layout.slices + place.slice] = own;
    return;
  }
  if (task.stage == Stage::finish) row = task.of_rows[place.row];
  write<Out>(task, share, own, row);
}

struct Merge {
  const Summary *of_slices;
  Summary *of_rows;
  int64_t rows;
  int slices;
  float exp2_rate;
  Layout layout;
};

// Between the two stages of split rows. A lane may add thousands of slices, so it does so in
// double.
__global__ void __launch_bounds__(MAX_THREADS) merge_slices(const __grid_constant__ Merge merge) {
  const Layout &layout = merge.layout;
  const Place place = place_in(layout, blockIdx.x);
  const int count = place.row < merge.rows ? merge.slices : 0;
  const Summary *slices = merge.of_slices + place.row * count;

  float top = -INFINITY;
  for (int i = place.lane; i < count; i += layout.lanes) top = fmaxf(top, slices[i].top);
  Merger<double> row = {reduce<TOP>(layout, top), merge.exp2_rate};
  for (int i = place.lane; i < count; i += layout.lanes) row.add(slices[i]);
  const float rest = reduce<REST>(layout, static_cast<float>(row.rest));
  const float winners = reduce<WINNERS>(layout, row.winners);
  if (count && place.lane == 0) merge.of_rows[place.row] = {row.top, rest + (winners - 1.0f)};
}

} // namespace es

// Dense rows: one kernel, compiled for each share and finisher, and the launches around it.
#pragma once

#include "plan.cuh"
#include "shares.cuh"
#include "statistics.cuh"

namespace es {

template <class Share, class Finisher>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    normalize(const __grid_constant__ Parameters params) {
  const bool in_cluster = params.layout.variant == Variant::cluster;
  if (in_cluster) cluster_arrive_unordered();
  // The second reading of split rows starts where the first ended, which is still in the L2 cache.
  const bool summarized = params.stage == Stage::finish;
  const auto place = [&] {
    return Place(params.layout, summarized ? gridDim.x - 1 - blockIdx.x : blockIdx.x,
                 Share::WIDTH == 1);
  };
  Team team(params.layout, Share::WIDTH == 1);
  Share share(params, place);

  Summary row = summarized ? params.of_rows[lesser(place().row, params.rows - 1)]
                           : summarize<Finisher>(team, share);
  if (in_cluster) row = merge_in_cluster(params, team, place(), row);
  if (params.stage == Stage::summarize) return record_chunk(params, place(), row);
  share.write(row.maximum, Finisher(params, row));
}

struct Merge {
  Parameters params;
  Layout layout;
};

// From the summaries of a row's chunks to its own, or to its one result. A lane may add thousands
// of chunks, so it does so in double.
__global__ void __launch_bounds__(USUAL_THREADS) merge_chunks(const __grid_constant__ Merge merge) {
  const Parameters &params = merge.params;
  Team team(merge.layout);
  const Place place(merge.layout, blockIdx.x);
  const int count = place.row < params.rows ? params.layout.chunks : 0, lanes = merge.layout.lanes;
  const Summary *chunks = params.of_chunks + place.row * count;

  float maximum = -INFINITY;
#pragma unroll 1
  for (int i = place.lane; i < count; i += lanes) maximum = fmaxf(maximum, chunks[i].maximum);
  Merger<double> own = {team.maximum(maximum)};
#pragma unroll 1
  for (int i = place.lane; i < count; i += lanes) own.add(params, chunks[i]);
  const Summary row = Merger<float>{own.maximum, team.sum<float>(own.rest),
                                    team.sum<float>(own.weighted), team.sum(own.ties)}
                          .summary();
  if (!count || place.lane) return;
  float *results = static_cast<float *>(params.output.data);
  if (params.op == ES_LOGSUMEXP)
    results[place.row] = logsumexp(params, row);
  else if (params.op == ES_CROSS_ENTROPY)
    results[place.row] = cross_entropy(params, place.row, row);
  else
    params.of_rows[place.row] = row;
}

inline bool gives_one_result(es_op op) { return op == ES_LOGSUMEXP || op == ES_CROSS_ENTROPY; }

template <class Share>
void use_kernel(es_cuda_plan *plan, void (*kernel)(Parameters), int max_threads) {
  Parameters &params = plan->params;
  plan->kernel = kernel;
  plan->width = Share::WIDTH;
  params.layout = lay_out(params.length, params.inner, Share::WIDTH, Share::VALUES, max_threads);
}

template <class Finisher> void choose_byte_kernel(es_cuda_plan *plan, int max_threads) {
  using Share = PackedShare<Byte>;
  // Then a step is at least 1/255, and the total's rounding is under a thousandth of it.
  const bool is_coarse = plan->params.op == ES_LOG_SOFTMAX && plan->params.output_gain <= 1;
  use_kernel<Share>(plan,
                    is_coarse ? normalize<Share, CoarseLogSoftmax> : normalize<Share, Finisher>,
                    max_threads);
}

template <class Finisher> void choose_kernel(es_cuda_plan *plan, int max_threads) {
  const Parameters &params = plan->params;
  const auto use = [&](auto *share) {
    using Share = std::remove_pointer_t<decltype(share)>;
    use_kernel<Share>(plan, normalize<Share, Finisher>, max_threads);
  };
  constexpr bool HAS_GRADIENT = Finisher::HAS_GRADIENT;
  if (params.inner > 1) return use(static_cast<StagedShare<1, HAS_GRADIENT> *>(nullptr));
  if constexpr (!HAS_GRADIENT) {
    const bool one_type = params.input.type == params.output.type || gives_one_result(params.op);
    if (one_type && !params.bias.type && params.orientation == 1.0f) {
      switch (params.input.type) {
      case ES_FLOAT32: return use(static_cast<PackedShare<Float32> *>(nullptr));
      case ES_FLOAT16: return use(static_cast<PackedShare<Float16> *>(nullptr));
      case ES_BFLOAT16: return use(static_cast<PackedShare<BFloat16> *>(nullptr));
      default: return choose_byte_kernel<Finisher>(plan, max_threads);
      }
    }
  }
  use(static_cast<StagedShare<4, HAS_GRADIENT> *>(nullptr));
}

// The most that can hold one row together: a block, unless both the device and the code loaded on
// it have clusters.
inline cudaError_t find_max_threads(int device, int *threads) {
  *threads = MAX_THREADS;
  void (*const kernel)(Parameters) = normalize<StagedShare<1>, Softmax>;
  cudaFuncAttributes code;
  ES_TRY(cudaFuncGetAttributes(&code, kernel));
  int has_clusters, blocks;
  ES_TRY(cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, device));
  if (!has_clusters || code.ptxVersion < 90) return cudaSuccess;
  const Grid largest = {MAX_CLUSTER, MAX_THREADS, 0, MAX_CLUSTER};
  ES_TRY(configured(largest, 0, [&](const cudaLaunchConfig_t *config) {
    return cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, config);
  }));
  *threads *= std::clamp(blocks, 1, MAX_CLUSTER);
  return cudaSuccess;
}

inline cudaError_t plan_dense(es_cuda_plan *plan) {
  int max_threads;
  ES_TRY((remembered<int, find_max_threads>(plan->device, &max_threads)));
  switch (plan->params.op) {
  case ES_SOFTMAX: choose_kernel<Softmax>(plan, max_threads); break;
  case ES_LOG_SOFTMAX: choose_kernel<LogSoftmax>(plan, max_threads); break;
  case ES_SOFTMAX_GRAD: choose_kernel<Gradient<false>>(plan, max_threads); break;
  case ES_LOG_SOFTMAX_GRAD: choose_kernel<Gradient<true>>(plan, max_threads); break;
  // These take only the first stage, so splitting a row costs them no second reading.
  case ES_LOGSUMEXP:
  case ES_CROSS_ENTROPY: choose_kernel<LogSoftmax>(plan, USUAL_THREADS); break;
  default: return cudaErrorInvalidValue;
  }
  return load(plan->kernel, merge_chunks);
}

inline void take_summaries(Parameters *params, Workspace *workspace) {
  const bool merges = params->layout.chunks > 1 && !gives_one_result(params->op);
  params->of_chunks = workspace->take<Summary>(params->rows * params->layout.chunks);
  params->of_rows = merges ? workspace->take<Summary>(params->rows) : params->of_chunks;
}

inline cudaError_t launch_merge(const Parameters &params, uintptr_t stream) {
  const Layout layout = team_of(std::min(params.layout.chunks, USUAL_THREADS), 1);
  return launch(merge_chunks, grid_for(layout, params.rows), stream, Merge{params, layout});
}

class DenseRun {
public:
  DenseRun(const es_cuda_plan &plan, const Parameters &given, Workspace *workspace)
      : kernel(plan.kernel), params(given) {
    if (params.layout.variant == Variant::split || gives_one_result(params.op)) {
      params.stage = Stage::summarize;
      take_summaries(&params, workspace);
    }
  }

  cudaError_t queue(uintptr_t stream) {
    const Layout &layout = params.layout;
    Grid grid = grid_for(layout, params.rows);
    if (layout.variant == Variant::cluster) {
      grid.cluster = layout.chunks;
      grid.shared_size += layout.columns * layout.chunks * sizeof(Summary);
    }
    ES_TRY(launch(kernel, grid, stream, params));
    if (params.stage == Stage::whole) return cudaSuccess;
    ES_TRY(launch_merge(params, stream));
    params.stage = Stage::finish;
    return gives_one_result(params.op) ? cudaSuccess : launch(kernel, grid, stream, params);
  }

private:
  void (*const kernel)(Parameters);
  Parameters params;
};

} // namespace es

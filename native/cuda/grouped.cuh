// Rows that are groups of positions. Work is cut by position, never by group, so it is even
// whatever the groups' sizes.
//
// A thread summarizes a run of positions, taken in the groups' order, for one column. A group that
// ends in the run goes into a table. The one that goes on is carried to the next level, which
// treats the carries in the same way, and merges what ends there into the table. At each level one
// thread sees a group end, so nothing is atomic. The results then follow in the tensor's own order.
#pragma once

#include "entries.cuh"
#include "plan.cuh"
#include "statistics.cuh"

namespace es {

// The positions that one thread summarizes. Each level is this many times shorter than the last.
constexpr int RUN = 16;
constexpr uint32_t NO_RANK = ~0u;

struct Grouped {
  Parameters params;
  es_cuda_groups groups;
  Summary *table; // outer x present x inner
  int64_t outer, group_count;
  // A level has `count` items, each standing for `span` positions, and one carry for each run.
  int64_t count, span, runs;
  const Summary *items;
  Summary *carries;
};

// A thread's place in outer x `middle` x inner.
struct Cell {
  int64_t outer, middle, column;

  ES_DEVICE Cell(const Parameters &params, uint64_t size) {
    const uint64_t thread = thread_in_grid(), line = thread / static_cast<uint64_t>(params.inner);
    column = thread - line * params.inner;
    outer = line / size;
    middle = line - outer * size;
  }

  // The same outer and column of another such tensor.
  ES_DEVICE int64_t offset(const Parameters &params, int64_t size, int64_t at) const {
    return (outer * size + at) * params.inner + column;
  }
};

ES_DEVICE uint32_t position_at(const es_cuda_groups &groups, int64_t place) {
  return groups.order ? words_at(groups.order)[place] : place;
}

// Each element of the run as a row of its own. Past the end, the last comes again.
ES_DEVICE void load_elements(const Grouped &job, const Cell &cell, Summary (&items)[RUN]) {
  const Parameters &params = job.params;
  int64_t offsets[RUN];
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const int64_t place = lesser(cell.middle * RUN + i, params.length - 1);
    offsets[i] = cell.offset(params, params.length, position_at(job.groups, place));
  }
  with_codec(params.input.type, [&](auto codec) {
    using Codec = decltype(codec);
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      items[i].maximum = value_at<Codec>(params, params.input, offsets[i]);
      const bool has_gradient = !IS_BYTE<Codec> && params.gradient.data;
      items[i].weighted =
          has_gradient ? value_at<Codec>(params, params.gradient, offsets[i]) : 0.0f;
    }
  });
#pragma unroll
  for (Summary &item : items) {
    item.maximum = oriented(params, item.maximum);
    item.rest = item.maximum == -INFINITY ? -1.0f : item.maximum - item.maximum;
  }
}

template <bool FIRST_LEVEL>
__global__ void __launch_bounds__(USUAL_THREADS)
    summarize_groups(const __grid_constant__ Grouped job) {
  const Parameters &params = job.params;
  const Cell cell(params, job.runs);
  if (cell.outer >= job.outer) return;
  const int64_t first = cell.middle * RUN;
  const auto entry = [&](uint32_t rank) -> Summary & {
    return job.table[cell.offset(params, job.groups.present, rank)];
  };

  // An item belongs to the group of its last position.
  uint32_t ranks[RUN + 1];
#pragma unroll
  for (int i = 0; i <= RUN; ++i) {
    const int64_t end =
        FIRST_LEVEL ? first + i + 1 : lesser((first + i + 1) * job.span, params.length);
    ranks[i] = first + i < job.count ? words_at(job.groups.ordered_ranks)[end - 1] : NO_RANK;
  }
  const auto ends_at = [&](int i) { return ranks[i] != ranks[i + 1]; };

  Summary items[RUN], earlier[RUN];
  float maxima[RUN];
  if constexpr (FIRST_LEVEL) load_elements(job, cell, items);
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    if constexpr (!FIRST_LEVEL)
      items[i] = job.items[cell.offset(params, job.count, lesser(first + i, job.count - 1))];
    earlier[i] = !FIRST_LEVEL && ends_at(i) ? entry(ranks[i]) : empty_summary();
    maxima[i] = fmaxf(items[i].maximum, earlier[i].maximum);
    if (i > 0 && !ends_at(i - 1)) maxima[i] = fmaxf(maxima[i], maxima[i - 1]);
  }
#pragma unroll
  for (int i = RUN - 2; i >= 0; --i)
    if (!ends_at(i)) maxima[i] = maxima[i + 1];

  // A sum may pass through every level, so those above the first add in double.
  Merger<std::conditional_t<FIRST_LEVEL, float, double>> group = {};
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    if (i == 0 || ends_at(i - 1)) group = {maxima[i]};
    group.add(params, items[i]);
    if (!ends_at(i)) continue;
    if (!FIRST_LEVEL) group.add(params, earlier[i]);
    entry(ranks[i]) = group.summary();
  }
  const bool goes_on = !ends_at(RUN - 1) && ranks[RUN] != NO_RANK;
  job.carries[thread_in_grid()] = goes_on ? group.summary() : empty_summary();
}

template <class Finisher>
__global__ void __launch_bounds__(USUAL_THREADS)
    finish_groups(const __grid_constant__ Grouped job) {
  const Parameters &params = job.params;
  const Cell cell(params, params.length);
  if (cell.outer >= job.outer) return;
  const int64_t offset = thread_in_grid();
  const uint32_t rank = words_at(job.groups.ranks)[cell.middle];
  const float logit = oriented(params, value_at(params, params.input, offset));
  const float dy = Finisher::HAS_GRADIENT ? value_at(params, params.gradient, offset) : 0.0f;
  Summary group = job.table[cell.offset(params, job.groups.present, rank)];
  group.rest += params.epsilon;
  const float result = Finisher(params, group)(difference_of(params, logit, group.maximum), dy);
  with_codec(params.output.type, [&](auto codec) {
    bits_of<decltype(codec)>(params.output)[offset] = codec.encode(result) ^ params.output.signs;
  });
}

// Logsumexp gives every group -inf, and then those with members their own.
__global__ void __launch_bounds__(USUAL_THREADS)
    clear_logsumexps(const __grid_constant__ Grouped job) {
  if (thread_in_grid() < job.outer * job.group_count * job.params.inner)
    static_cast<float *>(job.params.output.data)[thread_in_grid()] = -INFINITY;
}

__global__ void __launch_bounds__(USUAL_THREADS)
    finish_logsumexps(const __grid_constant__ Grouped job) {
  const Parameters &params = job.params;
  const es_cuda_groups &groups = job.groups;
  const Cell cell(params, params.length);
  const uint32_t *rank = words_at(groups.ordered_ranks) + cell.middle;
  if (cell.outer >= job.outer || (cell.middle > 0 && rank[-1] == *rank)) return;
  Coordinates at = Coordinates::of_position(groups, position_at(groups, cell.middle));
  at.along = id_at(groups, at.place(groups));
  const int64_t position = at.position(groups, job.group_count / (groups.length / groups.line));
  static_cast<float *>(params.output.data)[cell.offset(params, job.group_count, position)] =
      logsumexp(params, job.table[cell.offset(params, groups.present, *rank)]);
}

using GroupedKernel = void (*)(Grouped);

inline GroupedKernel grouped_finisher(es_op op) {
  switch (op) {
  case ES_SOFTMAX: return finish_groups<Softmax>;
  case ES_LOG_SOFTMAX: return finish_groups<LogSoftmax>;
  case ES_SOFTMAX_GRAD: return finish_groups<Gradient<false>>;
  case ES_LOG_SOFTMAX_GRAD: return finish_groups<Gradient<true>>;
  case ES_LOGSUMEXP: return finish_logsumexps;
  default: return nullptr;
  }
}

inline cudaError_t plan_grouped(const es_cuda_plan &plan) {
  const GroupedKernel finisher = grouped_finisher(plan.params.op);
  if (!finisher) return cudaErrorInvalidValue;
  return load(summarize_groups<true>, summarize_groups<false>, clear_logsumexps, finisher);
}

class GroupedRun {
public:
  GroupedRun(const es_cuda_plan &plan, const Parameters &params, const es_cuda_groups &groups,
             Workspace *workspace) {
    job.params = params;
    job.groups = groups;
    job.outer = params.rows / params.inner;
    job.group_count = plan.group_count;
    job.table = workspace->take<Summary>(params.rows * groups.present);
    job.carries = workspace->take<Summary>(params.rows * divide_up(params.length, RUN));
    spare = workspace->take<Summary>(params.rows * divide_up(params.length, RUN * RUN));
  }

  cudaError_t queue(uintptr_t stream) {
    const Parameters &params = job.params;
    for (job.count = params.length, job.span = 1;; job.count = job.runs, job.span *= RUN) {
      job.runs = divide_up(job.count, RUN);
      const GroupedKernel level = job.span == 1 ? summarize_groups<true> : summarize_groups<false>;
      ES_TRY(launch(level, one_thread_each(params.rows * job.runs), stream, job));
      if (job.runs == 1) break;
      job.items = job.carries;
      std::swap(job.carries, spare);
    }
    if (params.op == ES_LOGSUMEXP)
      ES_TRY(launch(clear_logsumexps, one_thread_each(params.rows * job.group_count), stream, job));
    return launch(grouped_finisher(params.op), one_thread_each(params.size), stream, job);
  }

private:
  Grouped job = {};
  Summary *spare;
};

} // namespace es

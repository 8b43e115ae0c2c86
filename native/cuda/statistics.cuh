// Finding the summary of a chunk, and merging summaries. Every operation starts here.
#pragma once

#include "finishers.cuh"
#include "team.cuh"

namespace es {

ES_DEVICE Summary empty_summary() { return {-INFINITY, -1.0f, 0.0f}; }

// Several chains of additions in a thread: shorter ones round less, and overlap.
struct Chains {
  float sums[4] = {};

  ES_DEVICE void add(int i, float value) { sums[i % 4] += value; }
  ES_DEVICE float total() const { return (sums[0] + sums[1]) + (sums[2] + sums[3]); }
};

template <class Finisher, class Share> ES_DEVICE Summary summarize(Team &team, Share &share) {
  const float maximum = team.maximum(share.maximum());
  Chains terms, weighted;
  float ties = 0.0f;
  share.each(maximum == -INFINITY ? 0.0f : maximum, [&](int i, Difference difference, float dy) {
    const float term = term_of(difference);
    if (Finisher::NEEDS_REST && difference.power == 0.0f)
      ties += 1.0f;
    else
      terms.add(i, term);
    if constexpr (Finisher::HAS_GRADIENT) weighted.add(i, Finisher::weigh(dy, term));
  });
  if (Finisher::NEEDS_REST) ties = team.sum(ties);
  const float rest = team.sum(terms.total()) + (ties - 1.0f);
  return {maximum, rest, Finisher::HAS_GRADIENT ? team.sum(weighted.total()) : 0.0f};
}

// Adds up the parts of a row, each rescaled from its own maximum to the row's.
template <class Sum> struct Merger {
  float maximum;
  Sum rest = 0, weighted = 0;
  float ties = 0.0f;

  ES_DEVICE void add(const Parameters &params, Summary part) {
    const bool tied = part.maximum == maximum;
    const float weight = tied ? 1.0f : term_of(difference_of(params, part.maximum, maximum));
    ties += tied;
    rest += tied ? part.rest : (1.0f + part.rest) * weight;
    weighted += params.op == ES_SOFTMAX_GRAD ? part.weighted * weight : part.weighted;
  }

  ES_DEVICE Summary summary() const {
    return {maximum, static_cast<float>(rest + (ties - 1.0f)), static_cast<float>(weighted)};
  }
};

// Each block writes its summary into the shared memory of all. No block touches another's after the
// second barrier, so each may leave when it is done.
ES_DEVICE Summary merge_in_cluster(const Parameters &params, const Team &team, const Place &place,
                                   Summary own) {
  const Layout &layout = params.layout;
  Summary *chunks = team.spare_memory<Summary>() + place.column * layout.chunks;
  cluster_wait(); // every block has started, so its shared memory exists
#pragma unroll 1
  for (int rank = place.lane; rank < layout.chunks; rank += layout.lanes)
    *in_block(chunks + place.chunk, rank) = own;
  cluster_arrive();
  cluster_wait();
  Merger<float> row = {-INFINITY};
#pragma unroll 1
  for (int i = 0; i < layout.chunks; ++i) row.maximum = fmaxf(row.maximum, chunks[i].maximum);
#pragma unroll 1
  for (int i = 0; i < layout.chunks; ++i) row.add(params, chunks[i]);
  return row.summary();
}

ES_DEVICE void record_chunk(const Parameters &params, const Place &place, Summary chunk) {
  if (place.row < params.rows && place.lane == 0)
    params.of_chunks[place.row * params.layout.chunks + place.chunk] = chunk;
}

} // namespace es

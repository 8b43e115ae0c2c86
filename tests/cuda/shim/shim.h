// What the shim's two halves share.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

namespace shim {

constexpr int POISON = 0x7f; // fills new memory; as a float it is 3.4e38, which no maximum ignores

// For what CUDA leaves undefined.
inline void require(bool holds, const char *fault) {
  if (holds) return;
  std::fprintf(stderr, "CUDA shim: %s\n", fault);
  std::_Exit(EXIT_FAILURE);
}

struct Grid {
  unsigned blocks, threads, cluster;
  size_t shared_size;
};

void run_grid(const Grid &grid, const std::function<void()> &kernel);

} // namespace shim

#!/bin/bash
# The CUDA backend without a GPU: nvcc's builds, beside the whole case table on the CPU shim.
set -euo pipefail
.ci/apt-install g++-aarch64-linux-gnu
make --keep-going --jobs=2 --output-sync test-cuda-build test-cuda-shim

#!/bin/bash
# The CUDA backend without a GPU: nvcc's code for one chip, and the whole case table on the CPU shim.
set -euo pipefail
make --keep-going --jobs=2 --output-sync test-cuda-sm90 test-cuda-shim

#!/bin/bash
# The AVX-512 and VNNI kernels through SIMDe. No one CPU would choose them all.
set -euo pipefail
.ci/apt-install clang-19 libsimde-dev
make test-avx512

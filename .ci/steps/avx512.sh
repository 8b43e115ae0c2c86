#!/bin/bash
# The AVX-512 kernels through SIMDe, where `make test` could not run them on the CPU itself.
set -euo pipefail
if [ "$(uname -m)" != x86_64 ] || grep -qw avx512vl /proc/cpuinfo; then
  echo "nothing to emulate on this CPU"
  exit
fi
.ci/apt-install clang-19 libsimde-dev
make test-avx512

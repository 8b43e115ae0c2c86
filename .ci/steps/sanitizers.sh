#!/bin/bash
# AddressSanitizer, UBSan, ThreadSanitizer and a short, seeded run of each fuzzer.
set -euo pipefail
.ci/apt-install clang-19 libclang-rt-19-dev llvm-19
make --keep-going test-asan fuzz test-tsan

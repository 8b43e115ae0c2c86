#!/bin/bash
# Links for Windows, macOS, Android and musl, and runs what Wine, QEMU and this machine can.
set -euo pipefail
.ci/apt-install wine wine64 qemu-user clang-19 lld-19 llvm-19 pkg-config \
  libc6-dev-armel-cross libgcc-12-dev-armel-cross
# Zig would put its own headers before C_INCLUDE_PATH.
CFLAGS=-I$C_INCLUDE_PATH env -u C_INCLUDE_PATH make test-systems

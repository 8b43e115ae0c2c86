#!/bin/bash
# Cross-builds for each Arm target and tests the results under QEMU.
set -euo pipefail

.ci/apt-install qemu-user qemu-system-arm pkg-config clang-19 \
  gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross \
  gcc-arm-none-eabi libnewlib-arm-none-eabi
make test-arm

# 64-bit Arm Linux, from a Cortex-A53 up.
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(triple aarch64-linux-gnu)
set(debian_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
include(${CMAKE_CURRENT_LIST_DIR}/linux.cmake)

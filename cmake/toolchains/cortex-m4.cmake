# A Cortex-M4 with its single-precision FPU.
set(cpu cortex-m4)
include(${CMAKE_CURRENT_LIST_DIR}/bare_metal.cmake)

# A Cortex-M55 with Helium for integers and floats.
set(cpu cortex-m55)
include(${CMAKE_CURRENT_LIST_DIR}/bare_metal.cmake)

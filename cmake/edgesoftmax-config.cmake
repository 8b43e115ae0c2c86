# Gives edgesoftmax::static and, where there is an OS, edgesoftmax::shared.
include(${CMAKE_CURRENT_LIST_DIR}/edgesoftmax-targets.cmake)

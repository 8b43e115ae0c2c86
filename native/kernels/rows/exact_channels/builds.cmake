# Plain C, which is compiled once.
target_sources(edgesoftmax_portable PRIVATE ${CMAKE_CURRENT_LIST_DIR}/per_channel.c)

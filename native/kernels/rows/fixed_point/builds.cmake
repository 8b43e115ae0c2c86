# Plain C, which is compiled once.
file(GLOB fixed_point CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(edgesoftmax_portable PRIVATE ${fixed_point})

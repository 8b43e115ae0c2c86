# Adds the compact kernels for EDGESOFTMAX_TYPES to `objects`.
set(known_types int8 uint8 int16 float32 float16 bfloat16)
string(REPLACE "," ";" types "${EDGESOFTMAX_TYPES}")
foreach(type IN LISTS types)
  if(NOT type IN_LIST known_types)
    list(JOIN known_types ", " choices)
    message(FATAL_ERROR "A small build has no type \"${type}\". Give `all`, or some of: ${choices}")
  endif()
endforeach()

target_compile_definitions(edgesoftmax_options INTERFACE ES_SMALL ES_WITHOUT_GROUPS ES_WITH_FLOAT64=0)
foreach(type IN LISTS known_types)
  string(TOUPPER ${type} TYPE)
  set(is_listed 0)
  if(type IN_LIST types)
    set(is_listed 1)
  endif()
  target_compile_definitions(edgesoftmax_options INTERFACE ES_WITH_${TYPE}=${is_listed})
endforeach()

add_library(edgesoftmax_small OBJECT small/catalog.c small/helium.c small/reals.c small/q8.c small/row.c)
target_link_libraries(edgesoftmax_small PRIVATE edgesoftmax_options)
target_compile_definitions(edgesoftmax_small PRIVATE ES_SIMD=scalar ES_SIMD_SCALAR ES_REAL_BITS=32)
list(APPEND objects $<TARGET_OBJECTS:edgesoftmax_small>)

# What runs once for a plan or a call is compiled for size.
file(GLOB runtime_sources runtime/*.c)
set_source_files_properties(${runtime_sources} small/row.c portable/tflite.c PROPERTIES COMPILE_OPTIONS -Os)

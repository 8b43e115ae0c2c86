cmake_minimum_required(VERSION 3.18)

file(STRINGS edgesoftmax/__init__.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(edgesoftmax VERSION ${version} LANGUAGES C)

option(EDGESOFTMAX_PYTHON "Lay the libraries out as the package _edgesoftmax (needs cffi)" ${SKBUILD})
option(EDGESOFTMAX_WERROR "Treat warnings as errors" OFF)
option(EDGESOFTMAX_CUDA "Build the CUDA library" $ENV{EDGESOFTMAX_CUDA})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# What all our C shares. The kernels place each fused multiply-add themselves, to fix the rounding.
add_library(edgesoftmax_options INTERFACE)
target_include_directories(edgesoftmax_options INTERFACE . native native/include)
target_compile_options(edgesoftmax_options INTERFACE
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-ffp-contract=off;-fno-math-errno>"
  "$<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${EDGESOFTMAX_WERROR}>>:-Werror>")

include(cmake/python_package.cmake)
add_subdirectory(native)

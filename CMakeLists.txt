cmake_minimum_required(VERSION 3.18)

file(STRINGS edgesoftmax/core/version.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(edgesoftmax VERSION ${version} LANGUAGES C)

if(MSVC)
  message(FATAL_ERROR "edgesoftmax needs gcc or clang, for their vector types, and not MSVC or clang-cl. "
                      "On Windows use MSYS2's UCRT64 or CLANG64, or Zig: see docs/systems.md.")
endif()

if(SKBUILD_PROJECT_NAME STREQUAL "edgesoftmax")
  set(for_pip ON)
endif()
option(EDGESOFTMAX_PYTHON "Lay the libraries out as the package _edgesoftmax (needs cffi)" ${for_pip})
option(EDGESOFTMAX_WERROR "Treat warnings as errors" OFF)
option(EDGESOFTMAX_AVX512 "On x86-64, build the kernels for AVX-512" ON)
option(EDGESOFTMAX_CUDA "Build the CUDA library" $ENV{EDGESOFTMAX_CUDA})
option(EDGESOFTMAX_PROGRAMS "Build the self-test, and the program that the Arm tools drive" OFF)

# Bare metal goes by many names: Generic, Generic-ELF, PICO.
set(EDGESOFTMAX_HAS_OS OFF)
if(UNIX OR WIN32)
  set(EDGESOFTMAX_HAS_OS ON)
endif()
if(NOT DEFINED EDGESOFTMAX_TYPES) # or the new cache entry would erase an enclosing project's variable
  set(EDGESOFTMAX_TYPES "" CACHE STRING "Types for a small build, such as int8,float32; or all")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ${EDGESOFTMAX_HAS_OS})
# Takes back an enclosing project's -ffast-math or -Ofast, which would make every result wrong.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-fno-fast-math>)

# What all our C shares. The kernels place each fused multiply-add themselves, to fix the rounding.
add_library(edgesoftmax_options INTERFACE)
target_include_directories(edgesoftmax_options INTERFACE . native native/include)
target_compile_options(edgesoftmax_options INTERFACE
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-ffp-contract=off;-fno-math-errno>"
  "$<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${EDGESOFTMAX_WERROR}>>:-Werror>")
if(NOT EDGESOFTMAX_HAS_OS)
  target_compile_definitions(edgesoftmax_options INTERFACE ES_BARE_METAL)
endif()

include(cmake/c_package.cmake)
include(cmake/python_package.cmake)
add_subdirectory(native)

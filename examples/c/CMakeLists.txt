# cmake -S examples/c -B build/example -DCMAKE_PREFIX_PATH=$PWD/dist/host
cmake_minimum_required(VERSION 3.18)
project(keyword LANGUAGES C)

find_package(edgesoftmax REQUIRED)
add_executable(keyword keyword.c)
target_link_libraries(keyword PRIVATE edgesoftmax::static)

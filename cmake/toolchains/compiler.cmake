# Finds gcc for `triple`, or says how to install `debian_packages`.
find_program(CMAKE_C_COMPILER ${triple}-gcc)
if(NOT CMAKE_C_COMPILER)
  string(REPLACE ";" " " packages "${debian_packages}")
  message(FATAL_ERROR " ${triple}-gcc is missing. Install it with:\n sudo apt-get install ${packages}")
endif()

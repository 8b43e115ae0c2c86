set(CMAKE_SYSTEM_NAME Linux)
include(${CMAKE_CURRENT_LIST_DIR}/compiler.cmake)

# A library needs the glibc that it was linked against, and Debian's is newer than many boards'.
# Zig can link against any version's symbols, and fails if the code uses a later one.
set(EDGESOFTMAX_ZIG "" CACHE STRING "The zig command, to link shared libraries against glibc 2.17")
if(EDGESOFTMAX_ZIG)
  set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
  set(CMAKE_C_CREATE_SHARED_LIBRARY
      "${EDGESOFTMAX_ZIG} cc -target ${triple}.2.17 -shared -s -Wl,-z,defs -fno-sanitize=all -O2 \
<LINK_FLAGS> <SONAME_FLAG><TARGET_SONAME> -o <TARGET> <OBJECTS> <LINK_LIBRARIES>")
endif()

# A host frees memory that an adapter allocates, so they must share a heap.
if(WIN32)
  include(CheckSymbolExists)
  check_symbol_exists(_UCRT stdlib.h EDGESOFTMAX_UCRT)
  if(NOT EDGESOFTMAX_UCRT)
    message(WARNING "The TFLite delegate and the other adapters are left out: they need the Universal C Runtime, "
                    "and this compiler links msvcrt.dll. Use MSYS2's UCRT64 or CLANG64, or Zig.")
    return()
  endif()
endif()

# Each adapter is a library that a host loads. It holds its own copy of ours, and links nothing of the host's.
function(edgesoftmax_add_adapter target folder)
  file(GLOB sources CONFIGURE_DEPENDS common/*.c ${folder}/*.c)
  add_library(${target} SHARED ${sources})
  target_link_libraries(${target} PRIVATE edgesoftmax_options edgesoftmax_static)
  if(NOT APPLE AND NOT WIN32)
    # Export the host's entry points alone, and stay mapped: worker threads outlive a dlclose.
    # A DLL exports only what is marked, and macOS binds each name to its own library.
    target_link_options(${target} PRIVATE
      -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map
      -Wl,-z,nodelete)
    if(NOT CMAKE_C_FLAGS MATCHES "-fsanitize") # a sanitizer's runtime comes from the process
      target_link_options(${target} PRIVATE -Wl,--no-undefined)
    endif()
  endif()
  edgesoftmax_ship_library(${target})
  install(TARGETS ${target})
endfunction()

edgesoftmax_add_adapter(edgesoftmax_delegate tflite)
edgesoftmax_add_adapter(edgesoftmax_onnxruntime onnxruntime)

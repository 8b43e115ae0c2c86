# For CMAKE_PROJECT_INCLUDE: compiles the AVX-512 and VNNI kernels for AVX2 through SIMDe, and has the CPU claim them.
function(emulate_avx512)
  foreach(target edgesoftmax_avx512_f32 edgesoftmax_avx512_f64 edgesoftmax_avx512_vnni_f32 edgesoftmax_avx_vnni_f32)
    get_target_property(options ${target} COMPILE_OPTIONS)
    list(FILTER options EXCLUDE REGEX "^-mavx(512|vnni)")
    set_target_properties(${target} PROPERTIES COMPILE_OPTIONS "${options};-Wno-psabi")
    target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    target_precompile_headers(${target} PRIVATE <immintrin.h>) # which takes a second to read
  endforeach()
  target_include_directories(edgesoftmax_portable SYSTEM PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
endfunction()

cmake_language(DEFER CALL emulate_avx512)

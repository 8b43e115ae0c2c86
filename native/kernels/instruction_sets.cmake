# The instruction sets that this compiler's target can have, the best first. Each has:
#   NAME_flags       for the compiler
#   NAME_features    that the CPU must have, from runtime/cpu_features.h
#   NAME_simd        its header in simd/, if that is another set's
#   NAME_precisions  if it lacks doubles
include(CheckCCompilerFlag)
include(CheckCSourceCompiles)

function(check_macros condition result)
  check_c_source_compiles("#if !(${condition})\n#error\n#endif\nint main(void) { return 0; }" ${result})
endfunction()

# The compiler's macros pick the instruction sets: a 32-bit Raspberry Pi OS often reports aarch64.
check_macros("__x86_64__" EDGESOFTMAX_X86_64)
check_macros("__AARCH64EL__ && __ARM_NEON" EDGESOFTMAX_AARCH64)
# Android passes floats in integer registers, but has the FPU all the same.
check_macros("__ARMEL__ && __ARM_FP && __linux__" EDGESOFTMAX_ARM32)

set(instruction_sets scalar)
set(scalar_features 0)

if(EDGESOFTMAX_X86_64)
  list(PREPEND instruction_sets avx512_vnni avx512 avx_vnni avx2)
  set(avx2_features ES_CPU_AVX2)
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2)
  if(WIN32 AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    # There gcc spills vectors with aligned moves, to a stack that it has not aligned (its bug 54412).
    list(APPEND avx2_flags -Wa,-muse-unaligned-vector-move)
  endif()

  set(avx_vnni_features ES_CPU_AVX_VNNI)
  set(avx_vnni_flags ${avx2_flags} -mavxvnni -DES_BYTE_DOTS)
  set(avx_vnni_simd avx2)
  check_c_compiler_flag(-mavxvnni EDGESOFTMAX_HAS_AVX_VNNI) # from gcc 11 and clang 12
  if(NOT EDGESOFTMAX_HAS_AVX_VNNI)
    list(REMOVE_ITEM instruction_sets avx_vnni)
  endif()

  set(avx512_features ES_CPU_AVX512)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  if(EDGESOFTMAX_ZIG) # where -mavx512f does not imply this
    list(APPEND avx512_flags -mevex512)
  endif()

  set(avx512_vnni_features ES_CPU_AVX512_VNNI)
  set(avx512_vnni_flags ${avx512_flags} -mavx512vnni -DES_BYTE_DOTS)
  set(avx512_vnni_simd avx512)

elseif(EDGESOFTMAX_AARCH64)
  list(PREPEND instruction_sets neon)
  set(neon_features ES_CPU_NEON)

  if(EDGESOFTMAX_ZIG AND APPLE) # Zig has its own names for CPUs, and may not go below a system's least
    set(with_dots -mcpu=apple_m1)
  elseif(EDGESOFTMAX_ZIG)
    set(with_dots -mcpu=generic+v8_2a+dotprod)
  else()
    set(with_dots -march=armv8.2-a+dotprod)
  endif()

  list(PREPEND instruction_sets neon_dot)
  set(neon_dot_features ES_CPU_NEON_DOT)
  set(neon_dot_flags -DES_BYTE_DOTS)
  set(neon_dot_simd neon)
  check_macros("__ARM_FEATURE_DOTPROD" EDGESOFTMAX_ALWAYS_DOTPROD)
  if(NOT EDGESOFTMAX_ALWAYS_DOTPROD)
    list(APPEND neon_dot_flags ${with_dots})
  endif()

  set(neon_i8mm_features "ES_CPU_NEON_DOT | ES_CPU_NEON_I8MM")
  set(neon_i8mm_flags -DES_BYTE_DOTS -DES_BYTE_MATRICES)
  set(neon_i8mm_simd neon)
  check_macros("__ARM_FEATURE_MATMUL_INT8" EDGESOFTMAX_ALWAYS_I8MM)
  if(NOT EDGESOFTMAX_ALWAYS_I8MM)
    list(APPEND neon_i8mm_flags ${with_dots}+i8mm)
    check_c_compiler_flag(${with_dots}+i8mm EDGESOFTMAX_HAS_I8MM) # from gcc 10 and clang 11
  endif()
  if(EDGESOFTMAX_ALWAYS_I8MM OR EDGESOFTMAX_HAS_I8MM)
    list(PREPEND instruction_sets neon_i8mm)
  endif()

elseif(EDGESOFTMAX_ARM32)
  list(PREPEND instruction_sets neon)
  set(neon_features ES_CPU_NEON)
  set(neon_precisions 32)
  # Raspberry Pi OS compiles for armv6 unless told otherwise.
  set(neon_flags -march=armv7-a -mfpu=neon-vfpv4)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    # This NEON flushes denormals, as our kernels do everywhere, so gcc gives it vector arithmetic
    # only under the "unsafe" flag. The flags after it take back what would change a rounding.
    list(APPEND neon_flags -mfp16-format=ieee -funsafe-math-optimizations -fno-associative-math
         -fno-reciprocal-math -fsigned-zeros -ftrapping-math)
    # Scheduling before registers are allocated makes the exp loops spill.
    list(APPEND neon_flags -fno-schedule-insns)
  endif()
endif()

build_kernels(FILES in_double.c FOR scalar avx2 avx512 neon IN 64 LIST conversion)
# Its rounding relies on a fused multiply-add, which a scalar one may not be.
build_kernels(FILES in_float.c FOR avx2 avx512 neon IN 32 LIST conversion)

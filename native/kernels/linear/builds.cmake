build_kernels(FILES packing.c FOR scalar IN 64)
build_kernels(FILES driver.c finishing.c rounding.c FOR scalar avx2 avx512 neon IN 32)
build_kernels(FILES products.c FOR scalar avx2 avx_vnni avx512 avx512_vnni neon neon_dot neon_i8mm IN 32 LIST linear)

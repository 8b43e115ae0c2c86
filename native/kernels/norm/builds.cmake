build_kernels(FILES *.c FOR scalar avx2 avx512 neon IN 32 LIST norm)

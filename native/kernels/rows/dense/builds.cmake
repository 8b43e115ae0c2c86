set(in_float_only byte_*.c channel_rows.c shifted_logits.c)
build_kernels(FILES *.c EXCEPT ${in_float_only} FOR scalar avx2 avx512 neon IN 32 64 LIST dense)
build_kernels(FILES ${in_float_only} FOR scalar avx2 avx512 neon IN 32)

build_kernels(FILES *.c FOR scalar avx2 avx512 neon IN 32 64 LIST attention)
build_kernels(FILES catalog.c integer_products.c rounded_*.c FOR avx_vnni avx512_vnni neon_dot IN 32
  LIST attention)
# Its loops that pack bytes are plain C, for the compiler to turn into vectors.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/integer_products.c PROPERTIES COMPILE_OPTIONS -O3)

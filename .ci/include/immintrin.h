/* The compiler's own <immintrin.h>, less the instruction sets that a kernel is not compiled for.
 * The machine code is the same, and reading the rest would take longer than compiling most files.
 * SIMDe and <windows.h> need it all. */
#if !defined ES_INSTRUCTION_SET || defined ES_TESTS_IMMINTRIN_H
#include_next <immintrin.h>

#elif defined __clang__
#define __SCE__ /* for which clang's header does just this */
#include_next <immintrin.h>
#undef __SCE__

#elif !defined _IMMINTRIN_H_INCLUDED
#define _IMMINTRIN_H_INCLUDED /* or gcc's parts refuse to be included one by one */
#include <x86gprintrin.h>
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <avxvnniintrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#ifdef __AVX512F__
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlbwintrin.h>
#include <avx512vldqintrin.h>
#include <avx512vnniintrin.h>
#include <avx512vnnivlintrin.h>
#endif
#endif

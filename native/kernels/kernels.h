/* A folder's files are compiled once for each instruction set and precision that its builds.cmake
 * names. ES_SIMD is the set's vector vocabulary, which a set shares with those that extend it.
 * ES_NAME gives what such files share a name of its own for each vocabulary and precision. */
#ifndef ES_KERNELS_H
#define ES_KERNELS_H

#include "runtime/plan.h"

#define ES_PASTE_NAME(name, isa, bits) es_##name##_##isa##_f##bits
#define ES_EXPAND_NAME(name, isa, bits) ES_PASTE_NAME(name, isa, bits)
#define ES_NAME(name) ES_EXPAND_NAME(name, ES_SIMD, ES_REAL_BITS)

/* The name of a folder's list of kernels, for its es_build. */
#define ES_KERNELS(folder) ES_EXPAND_NAME(folder##_kernels, ES_INSTRUCTION_SET, ES_REAL_BITS)

#endif

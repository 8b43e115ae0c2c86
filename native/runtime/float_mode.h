/* Kernels run in one floating-point mode, whatever the caller's: round to nearest, no traps, and
 * denormals flushed, since they are slow on many cores and lie below every bound. */
#ifndef ES_RUNTIME_FLOAT_MODE_H
#define ES_RUNTIME_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
typedef unsigned es_float_mode;
#define ES_KERNEL_FLOAT_MODE 0x9fc0u /* MXCSR: flush to zero, all masks, denormals are zero */
static inline es_float_mode es_get_float_mode(void) { return _mm_getcsr(); }
static inline void es_set_float_mode(es_float_mode mode) { _mm_setcsr(mode); }

#elif defined(__aarch64__)
typedef uint64_t es_float_mode;
#define ES_KERNEL_FLOAT_MODE (1u << 24) /* FPCR.FZ */
static inline es_float_mode es_get_float_mode(void) {
  es_float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void es_set_float_mode(es_float_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#elif defined(__arm__) && defined(__ARM_FP)
typedef uint32_t es_float_mode;
#if __ARM_ARCH_PROFILE == 'M'
#define ES_KERNEL_FLOAT_MODE (1u << 24 | 4u << 16) /* FPSCR.FZ; Helium's LTPSIZE must stay 4 */
#else
#define ES_KERNEL_FLOAT_MODE (1u << 24) /* here those bits are the vector length, and must be 0 */
#endif
static inline es_float_mode es_get_float_mode(void) {
  es_float_mode mode;
  __asm__ volatile("vmrs %0, fpscr" : "=r"(mode));
  return mode;
}
static inline void es_set_float_mode(es_float_mode mode) {
  __asm__ volatile("vmsr fpscr, %0" : : "r"(mode) : "memory");
}

#else /* no mode to set, or none that we know: the caller's must round to nearest */
typedef int es_float_mode;
#define ES_KERNEL_FLOAT_MODE 0
static inline es_float_mode es_get_float_mode(void) { return 0; }
static inline void es_set_float_mode(es_float_mode mode) { (void)mode; }
#endif

/* Returns the caller's mode, for es_set_float_mode to put back. */
static inline es_float_mode es_enter_kernel_float_mode(void) {
  es_float_mode callers = es_get_float_mode();
  es_set_float_mode(ES_KERNEL_FLOAT_MODE);
  return callers;
}

#endif

/* The size of the CPU's caches. It decides how work is divided, and never what a result is. */
#ifndef ES_RUNTIME_CACHES_H
#define ES_RUNTIME_CACHES_H

#include <stddef.h>

#ifdef __linux__
#include <unistd.h>
#endif

/* As the C library reports it, which glibc does on x86. Otherwise a usual size. */
static inline size_t es_second_level_bytes(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static _Atomic long reported = -2; /* read once, since an older glibc runs cpuid each time */
  if (reported == -2) reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (reported > 0) return (size_t)reported;
#endif
  return 512 * 1024;
}

#endif

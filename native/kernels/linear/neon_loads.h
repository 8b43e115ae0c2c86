/* What the inner loops for NEON share. They are written in the order in which an in-order core
 * should run them. Their loads and products are assembly, which a compiler must leave in that
 * order. Given intrinsics, gcc starts many loads early, and then copies sums or keeps them on the
 * stack. */
#define GRAIN 8
#define FLIP 0
#define TILE_PANELS(rows) 1

/* The grains in one turn of a loop, which every depth is a multiple of. */
#define TURN (ES_SMALLEST_BLOCK / GRAIN)

/* Each loads from `p`, and adds the constant `step` to it. */
#ifdef __aarch64__
#define READ_ONE(v, p, step)                                                                       \
  __asm__ volatile("ldr %q0, [%1], %2" : "=w"(v), "+r"(p) : "i"(step) : "memory")
#define READ_TWO(v, p, step)                                                                       \
  __asm__ volatile("ldp %q0, %q1, [%2], %3"                                                        \
                   : "=w"((v)[0]), "=w"((v)[1]), "+r"(p)                                           \
                   : "i"(step)                                                                     \
                   : "memory")
#else
#define READ_TWO(v, p, step)                                                                       \
  __asm__ volatile("vld1.8 {%e0, %f0}, [%2]!\n\tvld1.8 {%e1, %f1}, [%2], %3"                       \
                   : "=w"((v)[0]), "=w"((v)[1]), "+&r"(p)                                          \
                   : "r"((step) - 16)                                                              \
                   : "memory")
#endif

/* One of 2 or 4 equal parts of a panel's outputs. They take turns at prefetching a line. */
INLINE tile part_of(tile t, size_t part, size_t parts) {
  t.weights += part * STEP_BYTES / parts;
  t.sums += part * ES_PANEL_OUTPUTS / parts;
  t.ahead += part * STEP_BYTES;
  return t;
}

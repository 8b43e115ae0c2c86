/* Random calls of the drop-in for CMSIS-NN, for the sanitizers, in buffers of exact size. A row
 * must give the same integers alone as in a batch, which from int8 takes another path. */
#include <string.h>

#include "check.h"
#include "native/adapters/cmsis/cmsis_abi.h"

enum { CALLS = 20000, TABLE_ENTRIES = 513 };

typedef struct call {
  size_t input_size, output_size;
  int32_t length, mult, shift, diff_min;
  cmsis_nn_softmax_lut_s16 tables;
} call;

/* Of any size and either sign, and often at an end of the range. */
static int32_t any_number(void) {
  static const int32_t ends[] = {INT32_MIN, INT32_MAX, 0, -1, 1, 1 << 30};
  return lrand48() % 4 ? (int32_t)mrand48() >> lrand48() % 32 : ends[lrand48() % 6];
}

static void run(const call *c, const void *input, int32_t rows, void *output) {
  if (c->input_size == 2)
    CHECK(!arm_softmax_s16(input, rows, c->length, c->mult, c->shift, &c->tables, output));
  else if (c->output_size == 2)
    arm_softmax_s8_s16(input, rows, c->length, c->mult, c->shift, c->diff_min, output);
  else
    arm_softmax_s8(input, rows, c->length, c->mult, c->shift, c->diff_min, output);
}

static void check_call(const call *c, int32_t rows) {
  const size_t in_bytes = c->length * c->input_size, out_bytes = c->length * c->output_size;
  uint8_t *input = malloc(rows * in_bytes), *output = malloc(rows * out_bytes);
  const long span = 1 << lrand48() % 9;
  for (size_t i = 0; i < rows * in_bytes; i++) input[i] = (uint8_t)(lrand48() % span);
  run(c, input, rows, output);
  for (int32_t row = 0; row < rows; row++) {
    uint8_t *alone = memcpy(malloc(in_bytes), input + row * in_bytes, in_bytes);
    uint8_t *result = in_bytes == out_bytes ? alone : malloc(out_bytes);
    run(c, alone, 1, result);
    CHECK(!memcmp(result, output + row * out_bytes, out_bytes));
    if (result != alone) free(result);
    free(alone);
  }
  free(input);
  free(output);
}

int main(void) {
  static int16_t exps[TABLE_ENTRIES], inverses[TABLE_ENTRIES];
  srand48(1);
  for (int i = 0; i < CALLS; i++) {
    if (i % 100 == 0)
      for (size_t j = 0; j < TABLE_ENTRIES; j++) {
        exps[j] = (int16_t)(lrand48() % 32768 >> i / 100 % 16);
        inverses[j] = (int16_t)(lrand48() % 32768);
      }
    call c = {.input_size = i % 3 == 2 ? 2 : 1, .output_size = i % 3 ? 2 : 1};
    c.length = lrand48() % (2 << lrand48() % 10);
    c.mult = any_number();
    c.shift = lrand48() % 8 ? lrand48() % 64 - 32 : any_number();
    c.diff_min = any_number();
    c.tables = (cmsis_nn_softmax_lut_s16){exps, inverses};
    check_call(&c, lrand48() % 5);
  }
  return 0;
}

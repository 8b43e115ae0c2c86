#include "selftest_linear.h"

#include <stdio.h>

#include "runtime/types.h"
#include "timing.h"

#if !ES_SMALL

/* A layer of BERT-base, where there is room for one. One row shows the speed of memory, and many
 * show that of the products. */
#ifdef ES_BARE_METAL
enum { ROWS = 8, INPUTS = 96, OUTPUTS = 48, WORKSPACE_BYTES = 72 << 10 };
#else
enum { ROWS = 48, INPUTS = 768, OUTPUTS = 768, WORKSPACE_BYTES = 512 << 10 };
#endif

#define ERROR_BOUND 0.018
#define JUDGED_OUTPUTS 48 /* of each row, evenly apart */

/* Each output's weights start one further along `numbers`, so the matrix needs no memory. */
static float numbers[OUTPUTS + INPUTS], x[ROWS][INPUTS], y[ROWS][OUTPUTS];
static _Alignas(64) char packed[(OUTPUTS + 64) * (INPUTS + 8)];
static char plan_memory[2048 + sizeof *x], workspace[WORKSPACE_BYTES];

static void fill(float *floats, size_t count, uint32_t state) {
  for (size_t i = 0; i < count; i++) {
    state = state * 1664525 + 1013904223;
    floats[i] = (float)(state >> 16) / 32768 - 1;
  }
}

/* The root mean square, in units of |x| |w| over the root of the inputs. */
static double error_of(size_t rows) {
  double total = 0;
  for (size_t row = 0; row < rows; row++)
    for (size_t output = 0; output < OUTPUTS; output += OUTPUTS / JUDGED_OUTPUTS) {
      double error = y[row][output], x_squares = 0, w_squares = 0;
      for (size_t i = 0; i < INPUTS; i++) {
        const double input = x[row][i], weight = numbers[output + i];
        error -= input * weight;
        x_squares += input * input;
        w_squares += weight * weight;
      }
      total += error * error * INPUTS / (x_squares * w_squares);
    }
  return sqrt(total / (double)(rows * JUDGED_OUTPUTS));
}

static es_status make_plan(es_plan **plan) {
  const es_tensor_info floats = {.size = sizeof floats, .type = ES_FLOAT32};
  const es_operand matrix = {.size = sizeof matrix,
                             .info = &floats,
                             .data = numbers,
                             .rank = 2,
                             .shape = (size_t[]){OUTPUTS, INPUTS},
                             .strides = (ptrdiff_t[]){sizeof(float), sizeof(float)}};
  es_weights weights;
  es_status status = es_pack_weights(&matrix, packed, sizeof packed, &weights);
  if (status) return status;
  const es_descriptor descriptor = {
      .size = sizeof descriptor, .op = ES_LINEAR, .length = INPUTS, .inner = 1};
  const es_operand operands[] = {{sizeof *operands, ES_INPUT, .info = &floats},
                                 {sizeof *operands, ES_OUTPUT, .info = &floats},
                                 {sizeof *operands, ES_WEIGHTS, .data = &weights}};
  status = es_create_operands(&descriptor, operands, 3, plan_memory, sizeof plan_memory, plan);
  return !status && es_workspace_size(*plan) > sizeof workspace ? ES_ERROR_MEMORY : status;
}

static bool passes(const es_plan *plan, unsigned rows) {
  const es_status status = es_run(plan, rows, x, y, NULL, workspace);
  printf("%-8s %3u x %4u x %3u  ", "linear", rows, (unsigned)INPUTS, (unsigned)OUTPUTS);
  if (status) return printf("FAILED: %s\n", es_status_message(status)), false;
  const double error = error_of(rows) / ERROR_BOUND,
               nanoseconds = 1e9 * seconds_per_run(plan, rows, x, y, workspace);
  printf("%-34s %11.2f %11.2f%s\n", es_kernel_name(plan), error,
         (double)rows * INPUTS * OUTPUTS / nanoseconds, error <= 1 ? "" : "  FAILED");
  return error <= 1;
}

int check_linear(void) {
  fill(numbers, OUTPUTS + INPUTS, 1);
  for (uint32_t row = 0; row < ROWS; row++) fill(x[row], INPUTS, 0x9e3779b1u * (row + 1));
  printf("%-8s %-17s %-34s %11s %11s\n", "layer", "rows x in x out", "kernel", "error/bound",
         "products/ns");
  es_plan *plan;
  const es_status status = make_plan(&plan);
  if (status) return printf("FAILED: %s\n", es_status_message(status)), LINEAR_CHECKS;
  return !passes(plan, 1) + !passes(plan, ROWS);
}

#endif

/* A small build's es_run has checks of its own. They must answer as es_run_operands does. */
#include <stdint.h>
#include <stdio.h>

#include "edgesoftmax.h"

static char memory[4096], buffer[256];

/* Attention's own operands must not hide that the build lacks the operation. */
static es_status plan_attention(void) {
  const es_descriptor d = {
      .size = sizeof d, .op = ES_ATTENTION, .length = 4, .inner = 1, .value_depth = 4, .beta = 1};
  const es_tensor_info floats = {.size = sizeof floats, .type = ES_FLOAT32};
  const es_operand operands[] = {{.size = sizeof *operands, .role = ES_INPUT, .info = &floats},
                                 {.size = sizeof *operands, .role = ES_KEYS, .info = &floats},
                                 {.size = sizeof *operands, .role = ES_VALUES, .info = &floats},
                                 {.size = sizeof *operands, .role = ES_OUTPUT, .info = &floats}};
  es_plan *plan;
  return es_create_operands(&d, operands, 4, memory, sizeof memory, &plan);
}

int main(void) {
  if (plan_attention() != ES_ERROR_UNSUPPORTED) return 3;
  static const es_type types[] = {ES_INT8, ES_INT16, ES_FLOAT32};
  static const size_t outers[] = {0, 1, 2, PTRDIFF_MAX / 2, SIZE_MAX / 3, SIZE_MAX};
  unsigned seen = 0;
  for (int pair = 0; pair < 9; pair++)
    for (size_t length = 0; length <= 3; length += 3) {
      const es_descriptor d = {
          .size = sizeof d, .op = ES_SOFTMAX, .length = length, .inner = 1, .beta = 1};
      const es_tensor_info in = {.size = sizeof in, .type = types[pair / 3], .scale = 0.1};
      const es_tensor_info out = {.size = sizeof out, .type = types[pair % 3], .scale = 0.01};
      es_plan *plan;
      if (es_create(&d, &in, &out, memory, sizeof memory, &plan)) return 1;
      for (size_t i = 0; i < sizeof outers / sizeof *outers; i++)
        for (int apart = -30; apart <= 30; apart++) {
          char *input = apart == -30 ? NULL : buffer + 100,
               *output = apart == 30 ? NULL : buffer + 100 + apart;
          const es_operand operands[] = {
              {.size = sizeof *operands, .role = ES_INPUT, .data = input},
              {.size = sizeof *operands, .role = ES_OUTPUT, .data = output}};
          const es_status ours = es_run(plan, outers[i], input, output, NULL, NULL);
          const es_status general = es_run_operands(plan, outers[i], operands, 2, NULL);
          const int two_faults = i > 2 && (!input || !output); /* either may be named */
          if (two_faults ? !ours != !general : ours != general) return 2;
          seen |= 1u << ours;
        }
    }
  printf("%d statuses\n", __builtin_popcount(seen));
  return es_run(NULL, 1, buffer, buffer, NULL, NULL) != ES_ERROR_NULL;
}

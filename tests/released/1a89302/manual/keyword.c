/* Turns a keyword spotter's twelve int8 logits into probabilities, with no heap. */
#include <edgesoftmax.h>
#include <stdio.h>

enum { CLASSES = 12 };
static const char *const words[CLASSES] = {"down",  "go",   "left", "no",  "off",     "on",
                                           "right", "stop", "up",   "yes", "silence", "unknown"};

/* es_plan_size and es_workspace_size give the exact needs; a small build's are 1.5 KiB and 0. */
static char plan_memory[4096], workspace[65536];

int main(void) {
  const int8_t logits[CLASSES] = {-20, 3, -31, 9, -8, 41, -17, -25, -12, -40, -60, 28};
  int8_t probabilities[CLASSES];

  es_descriptor softmax = {
      .size = sizeof softmax, .op = ES_SOFTMAX, .length = CLASSES, .inner = 1, .beta = 1};
  es_tensor_info input = {.size = sizeof input, .type = ES_INT8, .scale = 0.14, .zero_point = 14};
  es_tensor_info output = {
      .size = sizeof output, .type = ES_INT8, .scale = 1.0 / 256, .zero_point = -128};

  es_plan *plan;
  es_status status = es_create(&softmax, &input, &output, plan_memory, sizeof plan_memory, &plan);
  if (!status && es_workspace_size(plan) > sizeof workspace) status = ES_ERROR_MEMORY;
  if (!status) status = es_run(plan, 1, logits, probabilities, NULL, workspace);
  if (status) {
    puts(es_status_message(status));
    return 1;
  }

  for (int i = 0; i < CLASSES; i++)
    if (probabilities[i] >= -128 + 16) printf("%s %d/256\n", words[i], probabilities[i] + 128);
  return 0;
}

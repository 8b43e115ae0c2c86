/* Runs the C blocks of the released manual, which test_programs.py writes out as PAGE-NUMBER.inc,
 * and uses the names that only its prose shows. It prints the first line that fails. */
#include <edgesoftmax.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))
#define NEAR(a, b) (fabs((a) - (b)) < 1e-5)
#define DESCRIBE(...)                                                                              \
  &(es_descriptor) {                                                                               \
    .size = sizeof(es_descriptor), .length = 4, .inner = 1, .beta = 1, __VA_ARGS__                 \
  }

/* What the blocks take as given, unless they declare their own. */
static const es_tensor_info floats = {.size = sizeof floats, .type = ES_FLOAT32};
static const size_t batch = 2;
static es_plan *plan;
static es_status status;
static char workspace[1 << 23];

static int plan_once(void) {
  const int8_t logits[2][12] = {{0}, {[3] = 127}};
  float probabilities[2][12];
#include "c-interface-1.inc"
  CHECK(!status && NEAR(probabilities[0][5], 1. / 12) && NEAR(probabilities[1][3], 1));
  return 0;
}

static void operands(void) {
  const float logits[2][12] = {{0}}, bias[12] = {[1] = logf(13)};
  const int32_t targets[] = {0, 1};
  float losses[2];
#include "c-interface-2.inc"
  CHECK(!status && NEAR(losses[0], log(24)) && NEAR(losses[1], log(24. / 13)));
  es_destroy(plan);

  size_t bytes;
  loss.has_ignore_index = 1, loss.ignore_index = 1;
  CHECK(!es_plan_size_operands(&loss, operands, 4, &bytes));
  void *memory = malloc(bytes);
  CHECK(!es_create_operands(&loss, operands, 4, memory, bytes, &plan));
  CHECK(!es_run_operands(plan, batch, operands, 4, workspace) && losses[1] == 0);
  free(memory);
}

static void quantizing(void) {
  float reals[] = {0.3f, -100};
  int8_t steps[2];
  const size_t count = 2;
#include "c-interface-3.inc"
  CHECK(!status && steps[0] == 16 && steps[1] == -128);
  CHECK(NEAR(reals[0], 0.28) && NEAR(reals[1], -19.88));
}

static void attention(void) {
  enum { queries = 2, keys = 3 };
  static float q[8][queries][64], k[2][keys][64], v[2][keys][64], y[8][queries][64];
  q[7][1][0] = 8, k[1][2][0] = logf(2); /* the last query weighs its keys as 1, 1 and 2 */
  v[1][0][9] = 4, v[1][2][9] = 6;
#include "attention-1.inc"
  CHECK(!status && y[0][0][9] == 0 && NEAR(y[7][0][9], 2) && NEAR(y[7][1][9], 4));
  CHECK(!attention.mask_keeps_bias);
  es_destroy(plan);
}

static void sampling(void) {
  static float logits[50257] = {[7] = 40, [9] = 39};
  const int64_t history[] = {7};
  const size_t history_length = 1;
  const double u = 0.5;
#include "sampling-1.inc"
  CHECK(!es_create_operands(&sample, operands, 4, NULL, 0, &plan));
  CHECK(es_workspace_size(plan) <= sizeof workspace);
  CHECK(!es_run_operands(plan, 1, operands, 4, workspace) && token == 9);
  logits[0] = NAN;
  CHECK(es_run_operands(plan, 1, operands, 4, workspace) == ES_ERROR_ROW);
  settings.top_p = 2;
  CHECK(es_run_operands(plan, 1, operands, 4, workspace) == ES_ERROR_SETTINGS);
  es_destroy(plan);
}

static void grouped(void) {
  const float x[] = {0, 5, logf(3), 5};
  float y[4];
#include "grouped-1.inc"
  CHECK(!es_create(&descriptor, &floats, &floats, NULL, 0, &plan));
  CHECK(!es_run(plan, 1, x, y, NULL, workspace) && NEAR(y[0], 0.25) && NEAR(y[3], 0.5));
  es_destroy(plan);
}

/* Leaves `plan` in memory of our own. */
static void create(const es_descriptor *descriptor, const es_tensor_info *input,
                   const es_tensor_info *output) {
  static char memory[1 << 16];
  size_t bytes;
  CHECK(!es_plan_size(descriptor, input, output, &bytes) && bytes <= sizeof memory);
  CHECK(!es_create(descriptor, input, output, memory, bytes, &plan) && *es_kernel_name(plan));
}

static void shorthands(void) {
  /* The exponentials of both inputs are 1, 1, 3 and 9. */
  const int8_t q[] = {5, 5, 6, 7};
  const float x[] = {0, 0, logf(3), logf(9)}, dy[] = {14, 0, 0, 0};
  const es_tensor_info in = {.size = sizeof in, .type = ES_INT8, .scale = log(3), .zero_point = 5};
  const es_tensor_info out = {
      .size = sizeof out, .type = ES_INT8, .scale = 1. / 256, .zero_point = -128};
  float y[4];
  int8_t steps[4];
  int64_t indices[2];

  create(DESCRIBE(.op = ES_LOG_SOFTMAX, .mode = ES_MODE_ACCURATE, .threads = 2), &in, &floats);
  CHECK(!es_run(plan, 1, q, y, NULL, workspace) && NEAR(y[3], log(9. / 14)));
  create(DESCRIBE(.op = ES_SOFTMAX, .mode = ES_MODE_TFLITE), &in, &out);
  CHECK(!es_run(plan, 1, q, steps, NULL, workspace) && steps[0] == -110 && steps[3] == 37);
  create(DESCRIBE(.op = ES_LOGSUMEXP, .isa = 0), &floats, &floats);
  CHECK(!es_run(plan, 1, x, y, NULL, workspace) && NEAR(y[0], log(14)));

  create(DESCRIBE(.op = ES_TOP_K, .k = 2), &in, &floats);
  CHECK(!es_run_top_k(plan, 1, q, y, indices, NULL, workspace));
  CHECK(indices[0] == 3 && indices[1] == 2 && NEAR(y[1], 3. / 14));
  create(DESCRIBE(.op = ES_LOG_TOP_K, .k = 1), &floats, &floats);
  CHECK(!es_run_top_k(plan, 1, x, y, indices, NULL, workspace) && NEAR(y[0], log(9. / 14)));

  create(DESCRIBE(.op = ES_SOFTMAX_GRAD), &floats, &floats);
  CHECK(!es_run_grad(plan, 1, dy, x, y, NULL, workspace) && NEAR(y[0], 13. / 14));
  create(DESCRIBE(.op = ES_LOG_SOFTMAX_GRAD), &floats, &floats);
  CHECK(!es_run_grad(plan, 1, dy, x, y, NULL, workspace) && NEAR(y[0], 13) && NEAR(y[3], -9));
}

const int other_roles[] = {ES_MASK, ES_INDICES, ES_GRADIENT};
const es_status other_errors[] = {ES_ERROR_GROUPS,  ES_ERROR_INDEX,       ES_ERROR_MASK,
                                  ES_ERROR_OVERLAP, ES_ERROR_STRUCT_SIZE, ES_ERROR_UNSUPPORTED};

int main(void) {
  CHECK(!plan_once());
  operands();
  quantizing();
  attention();
  sampling();
  grouped();
  shorthands();
  return 0;
}

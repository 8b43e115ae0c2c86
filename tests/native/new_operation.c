/* An operation that the runtime has never heard of: each row times a constant matrix. It has no
 * beta, no mask and a role of its own, and it links nothing of ops/ or kernels/. */
#include "check.h"
#include "runtime/isa.h"
#include "runtime/planning.h"
#include "runtime/running.h"

enum { WEIGHTS = ES_MAX_ROLE };

typedef struct parameters {
  const float *weights;
  size_t outputs;
} parameters;

static bool accepts(const es_plan *plan, es_needs *needs) { return (void)plan, (void)needs, true; }

static void run(const es_job *job) {
  const parameters *p = (const parameters *)&job->plan->parameters;
  const size_t inputs = job->plan->descriptor.length;
  const float *x = job->input;
  float *y = job->output;
  for (size_t row = 0; row < job->outer; row++, x += inputs)
    for (size_t output = 0; output < p->outputs; output++, y++) {
      *y = 0;
      for (size_t i = 0; i < inputs; i++) *y += x[i] * p->weights[output * inputs + i];
    }
}

static const es_kernel plain = {.family = "plain", .accepts = accepts, .run = run},
                       fancy = {.family = "fancy", .accepts = accepts};

/* No CPU has both of these features. */
static const es_build builds[] = {
    {(const es_kernel *const[]){&fancy, NULL}, ES_CPU_AVX_VNNI | ES_CPU_NEON_I8MM, false},
    {(const es_kernel *const[]){&fancy, NULL}, 0, true},
    {(const es_kernel *const[]){&plain, NULL}, 0, false},
    {0}};

static es_status check(es_plan *plan, const es_request *request, size_t lengths[ES_ROLES]) {
  const es_operand *weights = request->operands->of[WEIGHTS];
  *(parameters *)&plan->parameters = (parameters){weights->data, weights->shape[0]};
  lengths[ES_OUTPUT] = weights->shape[0];
  return ES_OK;
}

static bool choose_kernel(es_plan *plan, es_needs *needs) {
  return es_try_builds(plan, builds, false, needs);
}

static const es_operation product = {.name = "product",
                                     .reads = ES_ROLE(ES_INPUT),
                                     .writes = ES_ROLE(ES_OUTPUT),
                                     .constants = ES_ROLE(WEIGHTS),
                                     .check = check,
                                     .choose_kernel = choose_kernel,
                                     .read_operands = es_read_buffers};

int main(void) {
  float weights[2][3] = {{1, 0, 0}, {1, 1, 1}}, x[2][3] = {{1, 2, 3}, {4, 5, 6}}, y[2][2];
  const es_tensor_info floats = {.size = sizeof floats, .type = ES_FLOAT32};
  es_operands operands = {
      .roles = ES_INPUT_AND_OUTPUT | ES_ROLE(WEIGHTS),
      .of = {[ES_INPUT] = &(es_operand){.data = x},
             [ES_OUTPUT] = &(es_operand){.data = y},
             [WEIGHTS] = &(es_operand){.data = weights, .rank = 2, .shape = (size_t[]){2, 3}}}};
  es_request request = {&product,
                        &(es_descriptor){.length = 3, .inner = 1},
                        operands.roles,
                        {[ES_INPUT] = &floats, [ES_OUTPUT] = &floats, [WEIGHTS] = &floats},
                        &operands};
  es_plan *plan;
  CHECK(!es_create_plan(&request, NULL, 0, &plan));
  CHECK(!strncmp(es_kernel_name(plan), "product_f32_plain_", 18));
  CHECK(es_run_plan(plan, 2, &operands, NULL) == ES_ERROR_OPERAND); /* a run takes no constant */

  request.roles = operands.roles = ES_INPUT_AND_OUTPUT;
  CHECK(es_create_plan(&request, NULL, 0, &(es_plan *){0}) == ES_ERROR_OPERAND);
  weights[0][0] = 10; /* it is read where it lies */
  CHECK(!es_run_plan(plan, 2, &operands, NULL));
  CHECK(y[0][0] == 10 && y[0][1] == 6 && y[1][0] == 40 && y[1][1] == 15);

  operands.of[ES_OUTPUT] = &(es_operand){.data = x[1]};
  CHECK(es_run_plan(plan, 2, &operands, NULL) == ES_ERROR_OVERLAP);
  es_destroy(plan);
}

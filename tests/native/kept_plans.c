/* An adapter's node plans once for each shape. These stand-ins for the library count the plans. */
#include "adapters/common/plans.h"
#include "check.h"

static int created, destroyed;

es_status es_create_operands(const es_descriptor *descriptor, const es_operand *operands,
                             size_t count, void *memory, size_t memory_size, es_plan **plan) {
  (void)operands, (void)count, (void)memory, (void)memory_size;
  *plan = descriptor->length ? malloc(1) : NULL;
  created += *plan != NULL;
  return *plan ? ES_OK : ES_ERROR_DESCRIPTOR;
}

void es_destroy(es_plan *plan) { destroyed += plan != NULL, free(plan); }

static es_plans plans;

static es_borrowed_plan borrow(size_t length, double scale) {
  const es_operand operand = {.role = ES_INPUT, .info = &(es_tensor_info){.scale = scale}};
  es_borrowed_plan borrowed;
  CHECK(!es_borrow_plan(&plans, &(es_descriptor){.length = length}, &operand, 1, &borrowed) ==
        (length > 0));
  return borrowed;
}

static void run(size_t length, double scale) {
  es_borrowed_plan borrowed = borrow(length, scale);
  es_return_plan(&borrowed);
}

int main(void) {
  for (size_t turn = 0; turn < 80; turn++) run(32 + 7 * (turn % ES_PLAN_SLOTS), 1);
  CHECK(created == ES_PLAN_SLOTS && !destroyed);
  run(32, 2);
  run(0, 1);
  CHECK(created == ES_PLAN_SLOTS + 1);

  es_borrowed_plan one = borrow(32, 2), other = borrow(32, 2); /* as by two threads */
  CHECK(created == ES_PLAN_SLOTS + 2 && one.plan != other.plan);
  es_return_plan(&one);
  es_return_plan(&other);

  for (size_t length = 1; length < 1000; length++) run(length, 1);
  CHECK(created - destroyed <= ES_PLAN_SLOTS);
  es_release_plans(&plans);
  CHECK(created == destroyed);
}

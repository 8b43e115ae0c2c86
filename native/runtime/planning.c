#include "planning.h"

#include "float_mode.h"
#include "platform.h"
#include "request.h"

static bool is_in_small_build(const es_plan *plan) {
  return es_is_built(plan->input.type) && es_is_built(plan->output.type) && !plan->input.channels &&
         !plan->output.channels;
}

static es_status choose_kernel(es_plan *plan, es_needs *needs) {
  es_descriptor *d = &plan->descriptor;
  if (d->isa == ES_ISA_DEFAULT ? es_isa_default(&d->isa) : !es_isa_supported(d->isa))
    return ES_ERROR_ISA;
  if (ES_SMALL && !is_in_small_build(plan)) return ES_ERROR_UNSUPPORTED;
  if (!plan->outer_strides[ES_INPUT]) return ES_OK; /* an empty input needs no kernel */
  return plan->operation->choose_kernel(plan, needs) ? ES_OK : ES_ERROR_UNSUPPORTED;
}

#if !ES_SMALL
static void name_kernel(es_plan *plan) {
  static const char *const types[] = {"_f64_", "_f32_", "_f16_", "_bf16_", "_q8_", "_q8_", "_q16_"};
  const char *parts[] = {plan->operation->name, types[plan->input.type - ES_FLOAT64],
                         plan->kernel ? plan->kernel->family : "empty", "_",
                         es_isa_name(plan->descriptor.isa)};
  char *next = plan->name, *last = plan->name + sizeof plan->name - 1;
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
    for (const char *letter = parts[i]; *letter && next < last;) *next++ = *letter++;
  *next = '\0';
}
#endif

static size_t channel_bytes(const es_tensor_info *info) {
  return ES_SMALL ? 0
                  : es_round_up(info->channels * (sizeof(double) + sizeof(int32_t)), ES_ALIGNMENT);
}

/* Copies the caller's per-channel arrays to `memory`, and returns what follows them. */
static char *adopt_channels(es_tensor_info *info, char *memory) {
  if (!ES_SMALL && info->channels) {
    size_t scale_bytes = info->channels * sizeof(double);
    info->scales = memcpy(memory, info->scales, scale_bytes);
    info->zero_points =
        memcpy(memory + scale_bytes, info->zero_points, info->channels * sizeof(int32_t));
  }
  return memory + channel_bytes(info);
}

/* In memory, the plan comes first, then the per-channel arrays, then the kernel's state. */
static es_status draft(const es_request *request, es_plan *plan, size_t *bytes) {
  es_needs needs = {0};
  es_status status = es_read_request(request, plan);
  if (!status) status = choose_kernel(plan, &needs);
  if (status) return status;

  size_t all_threads, workspace;
  plan->shared_workspace = es_round_up(needs.shared, ES_ALIGNMENT);
  plan->thread_workspace = es_round_up(needs.thread, ES_ALIGNMENT);
  *bytes = ES_ALIGNMENT + es_round_up(sizeof *plan, ES_ALIGNMENT) + channel_bytes(&plan->input) +
           channel_bytes(&plan->output);
  if (__builtin_mul_overflow(plan->thread_workspace, plan->descriptor.threads, &all_threads) ||
      __builtin_add_overflow(all_threads, plan->shared_workspace, &workspace) ||
      __builtin_add_overflow(*bytes, needs.state, bytes) || es_max(workspace, *bytes) > PTRDIFF_MAX)
    return ES_ERROR_TOO_LARGE;
  plan->workspace_size = workspace ? workspace + ES_ALIGNMENT : 0;
  return ES_OK;
}

es_status es_draft_plan(const es_request *request, es_plan *plan, size_t *bytes) {
  const es_float_mode callers = es_enter_float_mode(false);
  const es_status status = draft(request, plan, bytes);
  es_set_float_mode(callers);
  return status;
}

es_status es_create_plan(const es_request *request, void *given, size_t memory_size,
                         es_plan **created) {
  es_plan drafted = {0};
  size_t bytes;
  es_status status = es_draft_plan(request, &drafted, &bytes);
  if (status) return status;
  char *memory = given;
  if (!memory) memory = drafted.allocation = es_allocate(memory_size = bytes);
  if (!memory || memory_size < bytes) return ES_ERROR_MEMORY;

  memory += -(uintptr_t)memory % ES_ALIGNMENT;
  es_plan *plan = memcpy(memory, &drafted, sizeof drafted);
  memory = adopt_channels(&plan->input, memory + es_round_up(sizeof *plan, ES_ALIGNMENT));
  plan->state = adopt_channels(&plan->output, memory);
#if !ES_SMALL
  name_kernel(plan);
#endif
  const es_float_mode callers = es_enter_float_mode(false);
  if (plan->kernel && plan->kernel->prepare) status = plan->kernel->prepare(plan);
  es_set_float_mode(callers);
  if (status)
    es_destroy(plan);
  else
    *created = plan;
  return status;
}

void es_destroy(es_plan *plan) {
  if (plan) es_release(plan->allocation);
}

size_t es_workspace_size(const es_plan *plan) { return plan ? plan->workspace_size : 0; }

const char *es_kernel_name(const es_plan *plan) {
#if ES_SMALL
  return plan && plan->kernel ? plan->kernel->family : "";
#else
  return plan ? plan->name : "";
#endif
}

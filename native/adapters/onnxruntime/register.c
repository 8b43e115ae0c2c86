/* The library's one entry point, and the table of its operators. */
#include <stdio.h>
#include <stdlib.h>

#include "adapters/common/export.h"
#include "operators.h"

#define DOMAIN_NAME "edgesoftmax.onnxruntime"

static ort_status *refuse(ort_api *api, const char *subject, const char *reason) {
  char message[512];
  snprintf(message, sizeof message, "edgesoftmax: %s: %s", subject, reason);
  return ORT(api, CreateStatus)(ORT_FAIL, message);
}

static const es_operator *ours(const ort_operator *op) { return (const es_operator *)op; }

static ort_status *create(const ort_operator *op, ort_api *api, const ort_node *source,
                          void **kernel) {
  es_node node = {.api = api, .of = ours(op)};
  const char *failure = es_read_attributes(&node, source);
  *kernel = failure ? NULL : malloc(sizeof node);
  if (!*kernel) return refuse(api, node.of->name, failure ? failure : "out of memory");
  *(es_node *)*kernel = node;
  return NULL;
}

static ort_status *compute(void *kernel, ort_context *context) {
  es_node_call call = {.node = kernel, .context = context};
  const char *failure = call.node->of->kind->run(&call);
  return failure && !call.status ? refuse(call.node->api, call.node->of->name, failure)
                                 : call.status;
}

static const char *name(const ort_operator *op) { return ours(op)->name; }
static const char *provider(const ort_operator *op) { return (void)op, "CPUExecutionProvider"; }
static int input_type(const ort_operator *op, size_t i) { return ours(op)->kind->input_types[i]; }
static size_t input_count(const ort_operator *op) { return ours(op)->kind->inputs; }
static int output_type(const ort_operator *op, size_t i) {
  return (void)i, ours(op)->kind->output_type;
}
static size_t output_count(const ort_operator *op) { return (void)op, 1; }
static int input_need(const ort_operator *op, size_t i) {
  return i < ours(op)->kind->required ? ORT_REQUIRED : ORT_OPTIONAL;
}
static int output_need(const ort_operator *op, size_t i) { return (void)op, (void)i, ORT_REQUIRED; }
static int default_memory(const ort_operator *op, size_t i) { return (void)op, (void)i, 0; }
static int one(const ort_operator *op) { return (void)op, 1; }

#define CALLBACKS                                                                                  \
  {.version = ORT_API_VERSION,                                                                     \
   .name = name,                                                                                   \
   .provider = provider,                                                                           \
   .input_type = input_type,                                                                       \
   .input_count = input_count,                                                                     \
   .output_type = output_type,                                                                     \
   .output_count = output_count,                                                                   \
   .destroy = free,                                                                                \
   .input_need = input_need,                                                                       \
   .output_need = output_need,                                                                     \
   .input_memory = default_memory,                                                                 \
   .variadic_inputs = one,                                                                         \
   .inputs_are_alike = one,                                                                        \
   .variadic_outputs = one,                                                                        \
   .outputs_are_alike = one,                                                                       \
   .create = create,                                                                               \
   .compute = compute,                                                                             \
   .first_opset = one,                                                                             \
   .last_opset = one}

/* An output of any type has that of the one input of any type. */
static const es_kind attention = {ES_ATTENTION,
                                  3,
                                  5,
                                  {"q", "k", "v", "bias", "mask"},
                                  {ORT_ANY_TYPE, ORT_ANY_TYPE, ORT_ANY_TYPE, ORT_FLOAT32, ORT_BOOL},
                                  ORT_FLOAT32,
                                  es_run_attention_node};
static const es_kind softmax = {ES_SOFTMAX,         1, 1, {"x"}, {ORT_ANY_TYPE}, ORT_ANY_TYPE,
                                es_run_softmax_node};
static const es_kind log_softmax = {ES_LOG_SOFTMAX,     1, 1, {"x"}, {ORT_ANY_TYPE}, ORT_ANY_TYPE,
                                    es_run_softmax_node};

/* Quantizers know a node by its name and overlook its domain, so they take those of version 1 for
 * their own. */
static const es_operator operators[] = {{CALLBACKS, "EdgeAttention", 2, &attention},
                                        {CALLBACKS, "EdgeSoftmax", 2, &softmax},
                                        {CALLBACKS, "EdgeLogSoftmax", 2, &log_softmax},
                                        {CALLBACKS, "Attention", 1, &attention},
                                        {CALLBACKS, "Softmax", 1, &softmax},
                                        {CALLBACKS, "LogSoftmax", 1, &log_softmax}};

/* A domain must outlive its sessions, and nothing tells when they end. So it is never released, at
 * a cost of about 100 bytes for each registration. */
static ort_status *make_domain(ort_api *api, ort_domain **domain) {
  ort_status *status = ORT(api, CreateCustomOpDomain)(DOMAIN_NAME, domain);
  for (size_t i = 0; !status && i < sizeof operators / sizeof *operators; i++)
    status = ORT(api, CustomOpDomain_Add)(*domain, &operators[i].host);
  return status;
}

ES_EXPORT ort_status *RegisterCustomOps(ort_options *options, const ort_api_base *base) {
  ort_api *api = base->get_api(ORT_API_VERSION);
  if (!api)
    return refuse(base->get_api(1), base->get_version(),
                  "this ONNX Runtime is too old; use 1.17 or later");
  es_isa isa;
  const es_status failure = es_isa_default(&isa);
  if (failure) return refuse(api, "EDGESOFTMAX_ISA", es_status_message(failure));
  ort_domain *domain;
  ort_status *status = make_domain(api, &domain);
  return status ? status : ORT(api, AddCustomOpDomain)(options, domain);
}

/* The library's one entry point, and the table of its operators. */
#include <stdio.h>
#include <stdlib.h>

#include "adapters/common/export.h"
#include "node.h"

#define DOMAIN_NAME "edgesoftmax.onnxruntime"

typedef struct es_operator {
  ort_operator host; /* first, so that the runtime's pointer leads to the rest */
  const char *name;
  int64_t oldest, newest; /* versions of the stored format */
  const es_kind *kind;
} es_operator;

static ort_status *refuse(ort_api *api, const char *subject, const char *reason) {
  char message[512];
  snprintf(message, sizeof message, "edgesoftmax: %s: %s", subject, reason);
  return ORT(api, CreateStatus)(ORT_FAIL, message);
}

static const es_operator *ours(const ort_operator *op) { return (const es_operator *)op; }

static void destroy(void *kernel) {
  es_node *node = kernel;
  if (!node) return;
  es_release_plans(&node->plans);
  free(node->attributes);
  free(node);
}

static const char *read_node(const es_operator *op, ort_api *api, const ort_node *from,
                             es_node *node) {
  node->api = api, node->name = op->name, node->kind = op->kind;
  if (!(node->attributes = calloc(1, op->kind->attributes_size))) return "out of memory";
  es_source source = {api, from, op->oldest};
  es_read_int(&source, "version", &source.version);
  if (source.version < op->oldest || source.version > op->newest)
    return "its version is not known; use a newer edgesoftmax";
  return op->kind->read_attributes(&source, node->attributes);
}

static ort_status *create(const ort_operator *op, ort_api *api, const ort_node *from,
                          void **kernel) {
  *kernel = calloc(1, sizeof(es_node));
  const char *failure = *kernel ? read_node(ours(op), api, from, *kernel) : "out of memory";
  if (!failure) return NULL;
  destroy(*kernel);
  *kernel = NULL;
  return refuse(api, ours(op)->name, failure);
}

static ort_status *compute(void *kernel, ort_context *context) {
  es_node_call call = {.node = kernel, .context = context};
  const char *failure = call.node->kind->run(&call);
  return failure && !call.status ? refuse(call.node->api, call.node->name, failure) : call.status;
}

static const es_ports *inputs(const ort_operator *op) { return &ours(op)->kind->inputs; }
static const es_ports *outputs(const ort_operator *op) { return &ours(op)->kind->outputs; }
static int need(es_port port) { return port.is_optional ? ORT_OPTIONAL : ORT_REQUIRED; }

static const char *name(const ort_operator *op) { return ours(op)->name; }
static const char *provider(const ort_operator *op) { return (void)op, "CPUExecutionProvider"; }
static size_t input_count(const ort_operator *op) { return inputs(op)->count; }
static int input_type(const ort_operator *op, size_t i) { return inputs(op)->list[i].type; }
static int input_need(const ort_operator *op, size_t i) { return need(inputs(op)->list[i]); }
static size_t output_count(const ort_operator *op) { return outputs(op)->count; }
static int output_type(const ort_operator *op, size_t i) { return outputs(op)->list[i].type; }
static int output_need(const ort_operator *op, size_t i) { return need(outputs(op)->list[i]); }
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
   .destroy = destroy,                                                                             \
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

/* Quantizers know a node by its name and overlook its domain, so they take those of version 1 for
 * their own. */
static const es_operator operators[] = {{CALLBACKS, "EdgeAttention", 2, 3, &es_attention_kind},
                                        {CALLBACKS, "EdgeSoftmax", 2, 3, &es_softmax_kind},
                                        {CALLBACKS, "EdgeLogSoftmax", 2, 3, &es_log_softmax_kind},
                                        {CALLBACKS, "EdgeLayerNorm", 3, 3, &es_layer_norm_kind},
                                        {CALLBACKS, "EdgeRmsNorm", 3, 3, &es_rms_norm_kind},
                                        {CALLBACKS, "EdgeLinear", 3, 3, &es_linear_kind},
                                        {CALLBACKS, "EdgeRotary", 3, 3, &es_rotary_kind},
                                        {CALLBACKS, "Attention", 1, 1, &es_attention_kind},
                                        {CALLBACKS, "Softmax", 1, 1, &es_softmax_kind},
                                        {CALLBACKS, "LogSoftmax", 1, 1, &es_log_softmax_kind}};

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

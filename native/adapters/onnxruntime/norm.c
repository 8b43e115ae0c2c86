/* The LayerNorm and RmsNorm operators, along the last axis. */
#include "node.h"

#define MOST_EPSILON 1e30f
#define NOT_A_ROW "its weight and its bias must each be one row, as long as those of x"

enum { X, WEIGHT, BIAS, INPUTS };

typedef struct attributes {
  float epsilon;
  es_strided constants[INPUTS]; /* found once, since that takes as long as a short row does */
} attributes;

static bool is_row(const es_strided *t, size_t length) {
  return es_size_from_end(&t->shape, 1) == length && es_elements(&t->shape) == length;
}

static const char *read_constants(const es_source *source, es_strided constants[INPUTS]) {
  size_t length = es_declared_length(source);
  for (size_t i = WEIGHT; i < INPUTS; i++) {
    const char *failure = es_read_constant(source, i, &constants[i]);
    if (failure) return failure;
    if (!constants[i].info.type) continue;
    if (!length) length = es_elements(&constants[i].shape);
    if (!is_row(&constants[i], length)) return NOT_A_ROW;
  }
  return NULL;
}

static const char *read_attributes(const es_source *source, void *into) {
  attributes *a = into;
  if (!es_read_float(source, "epsilon", &a->epsilon))
    return "it needs the attribute epsilon, as a float";
  if (!(a->epsilon >= 0 && a->epsilon < MOST_EPSILON))
    return "epsilon must be at least 0 and below 1e30";
  return read_constants(source, a->constants);
}

static const char *run(es_op op, es_node_call *call) {
  static const es_tensor_attributes plain[2];
  static const es_role roles[INPUTS] = {[WEIGHT] = ES_FACTORS, [BIAS] = ES_BIAS};
  const attributes *a = call->node->attributes;
  es_strided matrices[2], rows[INPUTS];
  const char *failure = es_read_matrices(call, plain, matrices);
  if (failure) return failure;
  const size_t length = es_size_from_end(&matrices[0].shape, 1);
  es_operand operands[INPUTS + 1] = {es_operand_of(ES_INPUT, &matrices[0]),
                                     es_operand_of(ES_OUTPUT, &matrices[1])};
  size_t count = 2;
  for (size_t i = WEIGHT; i < call->node->kind->inputs.count; i++) {
    const es_strided *row = a->constants[i].info.type ? &a->constants[i] : &rows[i];
    if (row == &rows[i] && (failure = es_read_input(call, i, plain, &rows[i]))) return failure;
    if (!row->info.type) continue;
    if (!is_row(row, length)) return NOT_A_ROW;
    operands[count++] = es_operand_of(roles[i], row);
  }
  return es_run_rows(call, (es_descriptor){.op = op, .epsilon = a->epsilon}, &matrices[0], operands,
                     count);
}

static const char *run_layer_norm(es_node_call *call) { return run(ES_LAYER_NORM, call); }

static const char *run_rms_norm(es_node_call *call) { return run(ES_RMS_NORM, call); }

static const es_port inputs[INPUTS] = {[X] = {.type = ORT_FLOAT32},
                                       [WEIGHT] = {.type = ORT_FLOAT32, .is_optional = true},
                                       [BIAS] = {.type = ORT_FLOAT32, .is_optional = true}};
static const es_port outputs[] = {{.type = ORT_FLOAT32}};

const es_kind es_layer_norm_kind = {.inputs = ES_PORTS(inputs),
                                    .outputs = ES_PORTS(outputs),
                                    .attributes_size = sizeof(attributes),
                                    .read_attributes = read_attributes,
                                    .run = run_layer_norm};
const es_kind es_rms_norm_kind = {.inputs = {inputs, BIAS},
                                  .outputs = ES_PORTS(outputs),
                                  .attributes_size = sizeof(attributes),
                                  .read_attributes = read_attributes,
                                  .run = run_rms_norm};

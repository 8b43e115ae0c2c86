/* The public function that runs several linear layers on one input. */
#include "ops/linear.h"
#include "runtime/running.h"
#include "sorting.h"

static es_status read_layer(const es_layer *layer, size_t outer, void *workspace, es_job *job) {
  if (!layer->plan) return ES_ERROR_NULL;
  if (layer->plan->descriptor.op != ES_LINEAR) return ES_ERROR_ENTRY;
  es_operands operands;
  const es_status status = es_sort_operands(layer->operands, layer->count, &operands);
  if (status) return status;
  if (operands.roles != layer->plan->roles) return ES_ERROR_OPERAND;
  es_start_job(job, layer->plan, outer, operands.of[ES_INPUT]->data,
               (void *)operands.of[ES_OUTPUT]->data, workspace);
  return es_read_float_rows(job, &operands);
}

/* Whether `writer` may run beside `other`. */
static es_status check_pair(const es_job *writer, const es_job *other) {
  const es_descriptor *a = &writer->plan->descriptor, *b = &other->plan->descriptor;
  if (a->length != b->length || a->threads != b->threads || a->isa != b->isa)
    return ES_ERROR_DESCRIPTOR;
  if (writer->input != other->input) return ES_ERROR_OPERAND;
  ES_FOR_EACH_ROLE (role, other->plan->roles & ~ES_ROLE(ES_INPUT))
    if (es_overlap(es_extent_of(writer, ES_OUTPUT), es_extent_beside_result(other, role)))
      return ES_ERROR_OVERLAP;
  return ES_OK;
}

es_status es_run_linear_layers(const es_layer *layers, size_t count, size_t outer, void *workspace,
                               const es_lent_threads *threads) {
  if (!layers) return ES_ERROR_NULL;
  if (!count || count > ES_MAX_JOINED_LAYERS) return ES_ERROR_OPERAND;
  if (threads && threads->size != sizeof *threads) return ES_ERROR_STRUCT_SIZE;
  if (threads && !threads->run) return ES_ERROR_NULL;
  es_job jobs[ES_MAX_JOINED_LAYERS], *first = NULL;
  for (size_t i = 0; i < count; i++) {
    es_status status = read_layer(layers + i, outer, workspace, jobs + i);
    for (size_t j = 0; !status && j < i; j++)
      if (!(status = check_pair(jobs + i, jobs + j))) status = check_pair(jobs + j, jobs + i);
    if (status) return status;
  }
  while (count--) {
    if (!jobs[count].plan->outer_strides[ES_OUTPUT]) continue;
    jobs[count].next = first, jobs[count].lent = threads;
    first = jobs + count;
  }
  return first ? es_run_job(first) : ES_OK;
}

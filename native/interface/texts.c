/* The library's version, and a sentence for each status. */
#include "edgesoftmax.h"

const char *es_version(void) { return ES_VERSION; }

const char *es_status_message(es_status status) {
  switch (status) {
  case ES_OK: return "no error";
  case ES_ERROR_NULL: return "a required pointer is NULL";
  case ES_ERROR_STRUCT_SIZE:
    return "a struct's size field must be its sizeof; after an upgrade, recompile";
  case ES_ERROR_DESCRIPTOR:
    return "the descriptor's op, mode, k, threads, epsilon, activation or depth is out of range";
  case ES_ERROR_TYPE: return "a tensor's type is unknown, or not one that this operation takes";
  case ES_ERROR_BETA:
    return "beta must be between 1e-30 and 1e30 in size, and is usually 1; for 0, set "
           "allows_zero_beta";
  case ES_ERROR_QUANTIZATION:
    return "a scale must be from 1e-100 to 1e100, a zero point within its type, and a channel "
           "stride above 0";
  case ES_ERROR_TOO_LARGE:
    return "the tensor is too large for this machine's addresses, a depth is above 512, or weights "
           "have more than 131072 inputs";
  case ES_ERROR_OVERLAP:
    return "an output partly overlaps another buffer; use the same one or a separate one";
  case ES_ERROR_MASK:
    return "the mask's shape does not cover the tensor, or this operation or mode takes no mask";
  case ES_ERROR_GROUPS: return "an index is out of range, or the offsets fall or overrun";
  case ES_ERROR_MEMORY:
    return "out of memory, or the memory given is less than es_plan_size or es_weights_size";
  case ES_ERROR_ISA: return "this CPU or build lacks the instruction set; check EDGESOFTMAX_ISA";
  case ES_ERROR_UNSUPPORTED:
    return "no kernel in this build or mode takes these types and attributes";
  case ES_ERROR_ENTRY: return "the plan's operands belong to another es_run function";
  case ES_ERROR_OPERAND:
    return "an operand is missing, repeated or not one that the plan takes, or its shape is wrong";
  case ES_ERROR_INDEX: return "an operand holds a position that is outside its row";
  case ES_ERROR_SETTINGS: return "a setting for sampling is out of range";
  case ES_ERROR_ROW: return "a row to draw from holds NaN or +inf, or all of it is excluded";
  case ES_ERROR_INNER:
    return "the descriptor's inner is 0; it is 1 for the last axis, and an empty tensor has an "
           "outer of 0";
  case ES_ERROR_RULES:
    return "rules need each low below its high, a softmax_beta from 1e-30 to 1e30 and a "
           "weight_high of 0 or from 0.5 to 1, and are for attention that excludes no key by "
           "causal or a mask";
  case ES_ERROR_WEIGHT: return "a weight is NaN, infinite or too large for float32";
  case ES_ERROR_PACKED:
    return "the bytes are not packed weights, are cut short or extended, or come from a later "
           "release";
  default: return "unknown status";
  }
}

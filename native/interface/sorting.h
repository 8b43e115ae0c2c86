/* From a caller's array of operands to a table by role. */
#ifndef ES_INTERFACE_SORTING_H
#define ES_INTERFACE_SORTING_H

#include "runtime/operation.h"

static inline es_status es_sort_operands(const es_operand *given, size_t count,
                                         es_operands *sorted) {
  if (!given) return ES_ERROR_NULL;
  if (!count || count > ES_MAX_ROLE) return ES_ERROR_OPERAND;
  es_role_set roles = 0;
  for (const es_operand *operand = given; operand < given + count; operand++) {
    if (operand->size != sizeof *operand) return ES_ERROR_STRUCT_SIZE;
    const es_role role = operand->role;
    if (role < 1 || role > ES_MAX_ROLE || roles & ES_ROLE(role)) return ES_ERROR_OPERAND;
    if (role >= ES_ROLES) return ES_ERROR_UNSUPPORTED; /* by a small build */
    roles |= ES_ROLE(role);
    sorted->of[role] = operand;
  }
  sorted->roles = roles;
  return ES_OK;
}

#endif

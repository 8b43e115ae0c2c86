/* Making a plan from a request. */
#ifndef ES_RUNTIME_PLANNING_H
#define ES_RUNTIME_PLANNING_H

#include "plan.h"

/* Fills a zeroed `plan`, but for its tables, and gives the bytes that it would take with them. It
 * still points into the request. If its kernel has no `prepare`, it can run as it is. */
es_status es_draft_plan(const es_request *request, es_plan *plan, size_t *bytes);

/* As es_create_operands, which has set *plan to NULL. */
es_status es_create_plan(const es_request *request, void *memory, size_t memory_size,
                         es_plan **plan);

#endif

/* The checks that every operation's arguments pass before a plan is made. */
#ifndef ES_RUNTIME_REQUEST_H
#define ES_RUNTIME_REQUEST_H

#include "plan.h"

/* Checks a request, and copies it into a zeroed `plan`. That has no kernel yet. */
es_status es_read_request(const es_request *request, es_plan *plan);

/* Checks and copies a caller's description of a tensor of reals. */
es_status es_read_tensor(const es_tensor_info *given, es_tensor_info *info);

#endif
